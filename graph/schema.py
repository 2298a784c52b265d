"""Node definitions as JSON: descriptions for the editor, and a JSON Schema for workflow files."""

import json
from dataclasses import asdict
from importlib import resources
from typing import Any

from graph.definition import NodeDefinition, Registry
from graph.folders import Folders
from graph.ports import ANY, Input

_JSON_TYPES = {"INT": "integer", "FLOAT": "number", "STRING": "string", "BOOLEAN": "boolean"}


def describe(definition: NodeDefinition, folders: Folders) -> dict[str, Any]:
    return {
        "description": definition.description,
        "category": definition.category,
        "is_output": definition.is_output,
        "inputs": [_describe_input(port, folders) for port in definition.inputs.values()],
        "outputs": [asdict(output) for output in definition.outputs],
    }


def choices_of(port: Input, folders: Folders) -> list[Any] | None:
    """The values on offer now, files included."""
    if port.folder is not None:
        return list(folders.names(port.folder))
    return list(port.choices()) if port.choices else None


def workflow_schema(registry: Registry) -> dict[str, Any]:
    """The published schema of the format, narrowed to these node types and their inputs."""
    published = resources.files("graph").joinpath("workflow.schema.json").read_bytes()
    schema: dict[str, Any] = json.loads(published)
    schema["$defs"]["node"]["properties"]["type"] = {"enum": sorted(registry)}
    schema["$defs"]["node"]["allOf"] = [
        {"if": {"properties": {"type": {"const": name}}}, "then": _node_schema(definition)}
        for name, definition in registry.items()
    ]
    return schema


def _describe_input(port: Input, folders: Folders) -> dict[str, Any]:
    return {
        **vars(port),
        "default": port.default if port.takes_literal else None,
        "range": port.range and asdict(port.range),
        "choices": choices_of(port, folders),
        "takes_literal": port.takes_literal,
    }


def _node_schema(definition: NodeDefinition) -> dict[str, Any]:
    required = [name for name, port in definition.inputs.items() if port.required]
    inputs = {
        "properties": {name: _input_schema(port) for name, port in definition.inputs.items()},
        "required": required,
        "additionalProperties": False,
    }
    return {"properties": {"inputs": inputs}, "required": ["inputs"] if required else []}


def _input_schema(port: Input) -> dict[str, Any]:
    forms: list[Any] = [] if port.folder else [{"$ref": "#/$defs/link"}]
    if port.type == ANY:
        forms.append(True)
    elif port.takes_literal:
        keywords = {
            "type": _JSON_TYPES[port.type],
            "minimum": port.range and port.range.low,
            "maximum": port.range and port.range.high,
            "enum": port.choices and list(port.choices()),
        }
        literal = {keyword: value for keyword, value in keywords.items() if value is not None}
        forms += [literal, {"type": "array", "items": literal}] if port.is_list else [literal]
    if not port.required and port.default is None:
        forms.append({"type": "null"})
    return {"description": port.help, "anyOf": forms}
