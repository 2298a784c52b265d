"""A workflow as written, right or wrong, and our file format for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

from graph.problems import Problem, WorkflowError, brief, malformed, suggest

FORMAT_VERSION = 1
MAX_NODES = 50_000

Mode = Literal["mute", "bypass"]


@dataclass(frozen=True, slots=True)
class Link:
    node: str
    output: str
    """Its name, or its position in digits where the node's type is unknown."""

    def __str__(self) -> str:
        return f"{self.node}.{self.output}"


@dataclass(frozen=True, slots=True)
class Node:
    type: str
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """`Link`s and JSON values."""
    title: str | None = None
    mode: Mode | None = None
    """Set if the node is switched off. `graph.modes` says what becomes of its links."""


@dataclass(frozen=True)
class Workflow:
    nodes: Mapping[str, Node]
    annex: Mapping[str, Any] = field(default_factory=dict)
    """The fields in `ANNEX`, which are kept as they are and never affect a result."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Warnings by node id, from translating another format. Files do not keep them."""

    def __post_init__(self) -> None:
        if len(self.nodes) > MAX_NODES:
            raise malformed(f"The workflow has over {MAX_NODES:,} nodes. Split it up.")

    def with_inputs(self, values: Mapping[str, Any]) -> Self:
        """A copy with the inputs at "node.input" replaced. A link may be written as in a file."""
        nodes = dict(self.nodes)
        for address, value in values.items():
            node_id, name = self.locate(address)
            inputs = {**nodes[node_id].inputs, name: _link(value) or value}
            nodes[node_id] = replace(nodes[node_id], inputs=inputs)
        return replace(self, nodes=nodes)

    def locate(self, address: str) -> tuple[str, str]:
        """Split "node.input", making sure of the node."""
        node_id, _, name = address.rpartition(".")
        if node_id not in self.nodes:
            advice = suggest(node_id or name, self.nodes)
            raise malformed(f"{brief(address)} is not NODE.INPUT of this workflow.{advice}")
        return node_id, name


ANNEX: Mapping[str, type] = {
    "$schema": str,
    "title": str,
    "description": str,
    "layout": dict,
    "notes": list,
    "groups": list,
}
_WORKFLOW_FIELDS = {"sfumato": object, "nodes": dict, **ANNEX}
_NODE_FIELDS = {"type": str, "inputs": dict, "title": str, "mode": str}
_JSON_NAMES: Mapping[type, str] = {str: "text", dict: "an object", list: "a list"}


def from_document(document: Mapping[str, Any]) -> Workflow:
    """Read our format. Only its shape is checked here; `validate` checks the meaning."""
    if (version := document.get("sfumato")) != FORMAT_VERSION:
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        cure = "Update Sfumato." if is_newer else f'Write "sfumato": {FORMAT_VERSION}.'
        raise malformed(
            f"The workflow has format version {brief(version)}, and this Sfumato reads "
            f"{FORMAT_VERSION}. {cure}"
        )
    _check_fields(document, _WORKFLOW_FIELDS, required="nodes")
    nodes: dict[str, Node] = {}
    errors: list[Problem] = []
    for node_id, entry in document["nodes"].items():
        try:
            nodes[node_id] = _read_node(node_id, entry)
        except WorkflowError as error:
            errors += error.problems
            if len(errors) >= 100:
                break
    if errors:
        raise WorkflowError(*errors)
    return Workflow(nodes, {key: document[key] for key in ANNEX if key in document})


def to_document(workflow: Workflow) -> dict[str, Any]:
    nodes = {node_id: _write_node(node) for node_id, node in workflow.nodes.items()}
    return {"sfumato": FORMAT_VERSION, "nodes": nodes, **workflow.annex}


def _check_fields(
    entry: Any, fields: Mapping[str, type], required: str, node_id: str | None = None
) -> None:
    if not isinstance(entry, dict) or required not in entry:
        raise malformed(f'Expected an object with "{required}".', node_id)
    for key, value in entry.items():
        if key not in fields:
            raise malformed(f"Unknown field {brief(key)}.{suggest(key, fields)}", node_id)
        if not isinstance(value, fields[key]):
            expected = _JSON_NAMES[fields[key]]
            raise malformed(f'"{key}" must be {expected}, not {brief(value)}.', node_id)


def _read_node(node_id: str, entry: Any) -> Node:
    _check_fields(entry, _NODE_FIELDS, "type", node_id)
    if (mode := entry.get("mode")) not in (None, *get_args(Mode)):
        raise malformed(f'"mode" must be "mute" or "bypass", not {brief(mode)}.', node_id)
    inputs = dict(entry.get("inputs", ()))
    for name, value in inputs.items():
        if not isinstance(value, dict):
            continue
        if value.keys() == {"value"}:
            inputs[name] = value["value"]
        elif link := _link(value):
            inputs[name] = link
        else:
            message = f'Write a link as {{"from": "node.output"}}, not {brief(value)}.'
            raise malformed(message, node_id, name)
    return Node(entry["type"], inputs, entry.get("title"), mode)


def _link(value: Any) -> Link | None:
    source = value.get("from") if isinstance(value, dict) and len(value) == 1 else None
    return Link(*source.rsplit(".", 1)) if isinstance(source, str) and "." in source else None


def _write_node(node: Node) -> dict[str, Any]:
    inputs = {name: _write_input(value) for name, value in node.inputs.items()}
    fields = {"type": node.type, "title": node.title, "mode": node.mode, "inputs": inputs}
    return {key: value for key, value in fields.items() if value is not None}


def _write_input(value: Any) -> Any:
    if isinstance(value, Link):
        return {"from": str(value)}
    return {"value": value} if isinstance(value, dict) else value
