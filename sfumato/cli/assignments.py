"""`--set` and `--sweep`: from text on the command line to variants of a workflow."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from executor.queue import MAX_WAITING
from graph import Registry
from graph.catalogue import prepared
from graph.ports import ANY
from graph.reading import parse_json
from graph.workflow import Workflow
from nodes.sweeps import split_values


def variants(
    workflow: Workflow, registry: Registry, sets: Sequence[str], sweeps: Sequence[str]
) -> list[tuple[list[str], Workflow]]:
    """Each combination of the swept values, as text and as a workflow; one if there is none."""
    prepared(registry, {node.type for node in workflow.nodes.values()})

    def value_of(address: str, text: str) -> Any:
        node_id, name = workflow.locate(address)
        definition = registry.get(workflow.nodes[node_id].type)
        port = definition.inputs.get(name) if definition else None
        return _parse(text, port.type if port else ANY)

    workflow = workflow.with_inputs({at: value_of(at, text) for at, text in map(_split, sets)})
    axes = [
        [(address, text) for text in split_values(texts)] for address, texts in map(_split, sweeps)
    ]
    if (count := math.prod(map(len, axes))) > MAX_WAITING:
        raise ValueError(f"The sweep has {count:,} runs. The limit is {MAX_WAITING:,}.")
    return [
        (
            [f"{address}={text}" for address, text in combination],
            workflow.with_inputs({at: value_of(at, text) for at, text in combination}),
        )
        for combination in itertools.product(*axes)
    ]


def count_values(sweep: str) -> int:
    return len(split_values(_split(sweep)[1]))


def _split(assignment: str) -> tuple[str, str]:
    address, equals, text = assignment.partition("=")
    if not equals:
        raise ValueError(f"Expected NODE.INPUT=VALUE, not {assignment!r}.")
    return address, text


def _parse(text: str, port_type: str) -> Any:
    """What cannot be read stays text, and validation says what was expected."""
    try:
        match port_type:
            case "STRING":
                return text
            case "INT":
                return int(text, 16 if text.startswith("0x") else 10)
            case "FLOAT":
                return float(text)
            case "BOOLEAN":
                return parse_json(text.lower())
        return parse_json(text)
    except ValueError:
        return text
