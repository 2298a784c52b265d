"""Carrying facts along links during validation."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from graph.definition import Hook
from graph.facts import Fact, Facts
from graph.files import Stamp, stamp
from graph.plan import Step
from graph.ports import ANY
from graph.problems import BadValue

FactsHook = Hook[Mapping[str, Facts]]


def infer_facts(step: Step, known: Mapping[str, Mapping[int, Facts]]) -> dict[int, Facts]:
    """The facts of a step's outputs, by slot. Raises `BadValue` if those of its inputs clash."""
    definition = step.definition
    arriving = {
        name: facts
        for name, source in step.links.items()
        # An input of any type, such as a switch's, promises nothing about its neighbours.
        if (facts := known.get(source.node, {}).get(source.slot))
        and definition.inputs[name].type != ANY
        and not definition.inputs[name].unchecked
    }
    if not arriving and not definition.facts:
        return {}
    _agreed(fact for facts in arriving.values() for fact in facts)
    stated = _ask(definition.facts, step, arriving) if definition.facts else {}
    result = {}
    for slot, output in enumerate(definition.outputs):
        inherited = [
            fact
            for name, facts in arriving.items()
            if definition.inputs[name].type == output.type
            for fact in facts
        ]
        result[slot] = _agreed([*inherited, *stated.get(output.name, ())])
    return result


def _agreed(facts: Iterable[Fact]) -> Facts:
    by_name: dict[str, Fact] = {}
    for fact in facts:
        first = by_name.setdefault(fact.name, fact)
        if first.value != fact.value:
            raise BadValue(
                "mismatch",
                f"{first.source} is {first.value}, but {fact.source} is {fact.value}. "
                f"Choose files of the same {fact.name}.",
            )
    return tuple(by_name.values())


def _ask(hook: FactsHook, step: Step, arriving: Mapping[str, Facts]) -> Mapping[str, Facts]:
    """A hook is skipped when an input that it needs is faulty, or is a file not looked for."""
    arguments: dict[str, Any] = {}
    for name in hook.parameters:
        is_unsought = step.definition.inputs[name].folder and isinstance(step.values.get(name), str)
        if name in step.links:
            arguments[name] = arriving.get(name, ())
        elif name not in step.values or is_unsought:
            return {}
        else:
            arguments[name] = step.values[name]
    stamps = tuple(stamp(value) for value in arguments.values() if isinstance(value, Path))
    hashable = not any(isinstance(value, list | dict) for value in arguments.values())
    try:
        if stamps and hashable:
            return _remembered(hook, tuple(arguments.items()), stamps)
        return hook.function(**arguments)
    except (ValueError, OSError) as error:
        raise BadValue("refused", str(error)) from error
    except Exception as error:
        raise BadValue("refused", f"The node's own check failed: {error!r}") from error


@lru_cache(maxsize=1024)
def _remembered(
    hook: FactsHook, arguments: tuple[tuple[str, Any], ...], stamps: tuple[Stamp, ...]
) -> Mapping[str, Facts]:
    """A file's header is read once, not for every job."""
    return hook.function(**dict(arguments))
