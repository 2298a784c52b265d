"""The node reference, as Markdown made from the nodes' own signatures."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from graph import NodeDefinition, Registry
from graph.comfy.aliases import ALIASES
from graph.ports import Input, Output

_INTRODUCTION = """\
# Nodes

Every built-in node type. `sfumato nodes reference` writes this page from the nodes' signatures,
and `sfumato nodes reference TYPE` shows one type, a [plugin's](plugins.md) too.

`INT`, `FLOAT`, `STRING` and `BOOLEAN` inputs take a value or a [link](workflows.md#the-file), a
file only its name, and other types a link. An arrow marks an output. A workflow runs for the sake
of its output nodes.
"""
_PORTS_HEADER = "| Port | Type | Default | Meaning |\n|---|---|---|---|"


def page(registry: Registry) -> str:
    ordered = sorted(registry.values(), key=lambda each: (each.category, each.name.lower()))
    index, sections = ["| Category | Nodes |", "|---|---|"], []
    for category, group in groupby(ordered, lambda each: each.category):
        title, members = category.replace("_", " "), list(group)
        links = ", ".join(f"[{each.name}](#{each.name.lower()})" for each in members)
        index.append(f"| {title} | {links} |")
        sections += [f"## Category: {title}", *map(entry, members)]
    return "\n\n".join([_INTRODUCTION.rstrip(), "\n".join(index), *sections])


def entry(definition: NodeDefinition) -> str:
    """One node type."""
    inputs = [_input_row(port) for port in definition.inputs.values()]
    outputs = [(f"→ `{port.name}`", _type(port), "", port.help) for port in definition.outputs]
    others = [
        f"`{name}`"
        for name, alias in ALIASES.items()
        if alias.type == definition.name and name != definition.name
    ]
    parts = [
        f"### {definition.name}",
        definition.description + " An output node." * definition.is_output,
        "\n".join([_PORTS_HEADER, *map(_row, [*inputs, *outputs])]),
        f"ComfyUI's {', '.join(others)} open{'s' * (len(others) == 1)} as this." * bool(others),
    ]
    return "\n\n".join(filter(None, parts))


def _input_row(port: Input) -> tuple[str, ...]:
    if port.required:
        default = "required"
    elif port.default is None or not port.takes_literal:
        default = ""
    else:
        default = f"`{json.dumps(port.default, ensure_ascii=False, default=str)}`"
    kind = f"File in `{port.folder}`" if port.folder else _type(port)
    return f"`{port.name}`", kind, default, " ".join(filter(None, [port.help, *_allowed(port)]))


def _type(port: Input | Output) -> str:
    return "List of " * port.is_list + f"`{port.type}`"


def _allowed(port: Input) -> Iterator[str]:
    if port.choices:
        yield f"One of {', '.join(f'`{choice}`' for choice in port.choices())}."
    match port.range and (port.range.low, port.range.high):
        case None | (None, None):
            pass
        case (low, None):
            yield f"At least {low}."
        case (None, high):
            yield f"At most {high}."
        case (low, high):
            yield f"From {low} to {high}."


def _row(cells: Iterable[str]) -> str:
    escaped = (re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"
