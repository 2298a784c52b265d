"""ComfyUI's API format: `{id: {"class_type": ..., "inputs": ...}}`, with links by position."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from graph.catalogue import prepared
from graph.comfy.aliases import ALIASES, Alias
from graph.definition import NodeDefinition, Registry
from graph.modes import active_nodes
from graph.ports import LITERAL_TYPES, Input, Output
from graph.problems import brief, malformed
from graph.workflow import Link, Node, Workflow

_COERCIONS = {name: kind for kind, name in LITERAL_TYPES.items()}


class ComfyClass:
    """One of our nodes as ComfyUI's files and clients see it."""

    def __init__(self, alias: Alias, definition: NodeDefinition) -> None:
        self.alias = alias
        self.definition = definition
        theirs = {ours: theirs for theirs, ours in alias.renamed.items()}
        inputs = {
            theirs.get(name, name): port
            for name, port in definition.inputs.items()
            if name not in alias.fixed and name not in alias.absent
        }
        widgets = {name: inputs[name] for name in alias.widgets or () if name in inputs}
        self.inputs: dict[str, Input] = {**widgets, **inputs}
        names = definition.slots if alias.outputs is None else alias.outputs
        self.outputs: list[Output] = [definition.outputs[definition.slots[name]] for name in names]


def comfy_class(name: str, registry: Registry) -> ComfyClass | None:
    alias = ALIASES.get(name) or Alias(name)
    return ComfyClass(alias, registry[alias.type]) if alias.type in registry else None


def comfy_classes(names: Collection[str], registry: Registry) -> dict[str, ComfyClass | None]:
    """Plugins that have any of the classes are loaded first."""
    prepared(registry, {name for name in names if name not in ALIASES})
    return {name: comfy_class(name, registry) for name in names}


def to_prompt(workflow: Workflow, registry: Registry) -> dict[str, Any]:
    """The API format's shape, with our own names for types and inputs."""
    nodes = active_nodes(workflow, registry)

    def written(value: Any) -> Any:
        if not isinstance(value, Link):
            return {"__value__": value} if isinstance(value, list) else value
        origin = registry.get(nodes[value.node].type) if value.node in nodes else None
        return [value.node, origin.slots.get(value.output, 0) if origin else 0]

    return {
        key: {"class_type": node.type, "inputs": {n: written(v) for n, v in node.inputs.items()}}
        for key, node in nodes.items()
    }


def from_prompt(prompt: Mapping[str, Any], registry: Registry) -> Workflow:
    """Nodes of unknown classes are kept as they are, for validation to report."""
    for node_id, entry in prompt.items():
        if not (isinstance(entry, dict) and isinstance(entry.get("class_type"), str)):
            raise malformed('Expected an object with "class_type". Is this a workflow?', node_id)
        if not isinstance(entry.get("inputs", {}), dict):
            raise malformed('"inputs" must be an object.', node_id)
    by_name = comfy_classes({entry["class_type"] for entry in prompt.values()}, registry)
    classes = {node_id: by_name[entry["class_type"]] for node_id, entry in prompt.items()}
    return Workflow({key: _read_node(key, entry, classes) for key, entry in prompt.items()})


def _read_node(
    node_id: str, entry: Mapping[str, Any], classes: Mapping[str, ComfyClass | None]
) -> Node:
    known = classes[node_id]
    inputs = {}
    for name, value in entry.get("inputs", {}).items():
        # Files are full of leftovers from the editor, such as "upload".
        if known and name not in known.inputs:
            if known.definition.adapt and isinstance(value, list):
                inputs[name] = _read_link(value, classes, node_id, name)
            continue
        ours = known.inputs[name].name if known else name
        if isinstance(value, list):
            inputs[ours] = _read_link(value, classes, node_id, name)
        else:
            value = value.get("__value__", value) if isinstance(value, dict) else value
            inputs[ours] = _coerce(value, known.inputs[name], known.alias) if known else value
    meta = entry.get("_meta")
    title = meta["title"] if isinstance(meta, dict) and isinstance(meta.get("title"), str) else None
    if known is None:
        return Node(entry["class_type"], inputs, title)
    return Node(known.alias.type, {**known.alias.defaults, **known.alias.fixed, **inputs}, title)


def _read_link(
    value: list[Any], classes: Mapping[str, ComfyClass | None], node_id: str, name: str
) -> Link:
    match value:
        case [str() | int() as source, int(slot)] if slot >= 0:
            known = classes.get(str(source))
            if known and slot < len(known.outputs):
                return Link(str(source), known.outputs[slot].name)
            return Link(str(source), str(slot))
    raise malformed(f"A link is [node id, output index], not {brief(value)}.", node_id, name)


def _coerce(value: Any, port: Input, alias: Alias) -> Any:
    """ComfyUI passes literals through Python's own conversions, so "20" and 20.7 are both 20."""
    if not isinstance(value, str | int | float):
        return value
    if port.name in alias.values:
        return alias.values[port.name].get(str(value), value)
    with suppress(KeyError, ValueError, OverflowError):
        coerced = _COERCIONS[port.type](value)
        # JSON cannot hold what "nan" and "inf" would become.
        if not isinstance(coerced, float) or math.isfinite(coerced):
            return coerced
    return value
