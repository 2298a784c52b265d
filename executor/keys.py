"""Cache keys: digests of what a node computes, made before anything runs.

A key covers its sources' keys and not their ancestry, so the time is linear in the graph. It
leaves out node ids, so equal work has an equal key in any workflow.
"""

from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path

from executor.environment import Environment
from graph.files import stamp
from graph.plan import Step

Key = bytes


def key_of(step: Step, keys: Mapping[str, Key], environment: Environment) -> Key:
    definition = step.definition
    parts: list[object] = [definition.name, definition.revision, environment.conditions]
    parts += [(name, keys[source.node], source.slot) for name, source in step.links.items()]
    for name, value in step.values.items():
        parts.append((name, value))
        if definition.inputs[name].folder:
            paths = value if isinstance(value, list) else [value]
            parts += [stamp(path) for path in paths if isinstance(path, Path)]
    if hook := definition.fingerprint:
        known = {"folders": environment.folders, **step.values}
        parts.append(hook.function(**{name: known.get(name) for name in hook.parameters}))
    return blake2b(repr(parts).encode(errors="surrogatepass"), digest_size=20).digest()
