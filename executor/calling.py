"""Calling one node: mapping it over lists, and handing it lazy inputs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from executor.cache import Result
from executor.context import NodeContext
from graph.plan import Step
from graph.ports import Input
from graph.problems import BadValue
from graph.values import checked


class InputNeeded(BaseException):
    """A node called a lazy input that is not computed yet."""

    def __init__(self, node_id: str) -> None:
        self.node_id = node_id


def call(step: Step, results: Mapping[str, Result], context: NodeContext) -> list[list[Any]]:
    """Run a node once for each item of its longest input. Shorter ones repeat their last.

    An empty list means that it does not run at all, and gives empty lists.
    """
    definition = step.definition
    lengths = [
        len(results[source.node].outputs[source.slot])
        for name, source in step.links.items()
        if not (definition.inputs[name].is_list or definition.inputs[name].lazy)
    ]
    outputs: list[list[Any]] = [[] for _ in definition.outputs]
    index, count = 0, 0 if 0 in lengths else max(lengths, default=1)

    def fetch(port: Input) -> Any:
        nonlocal count
        if (source := step.links.get(port.name)) is None:
            return step.values[port.name]
        if source.node not in results:
            raise InputNeeded(source.node)
        items = results[source.node].outputs[source.slot]
        if port.is_list:
            return [_checked(port, item) for item in items]
        if not items:
            raise ValueError(f"Input {port.name} received an empty list.")
        # The length of a lazy input is known only now.
        count = max(count, len(items))
        return _checked(port, items[min(index, len(items) - 1)])

    while index < count:
        context.check_cancelled()
        arguments = {
            name: partial(fetch, port) if port.lazy else fetch(port)
            for name, port in definition.inputs.items()
            if port.lazy or name in step.links
        }
        if definition.context_parameter:
            arguments[definition.context_parameter] = context
        _collect(step, definition.function(**{**step.values, **arguments}), outputs)
        index += 1
    return outputs


def _checked(port: Input, value: Any) -> Any:
    """A number that comes by a link has the same bounds as one that is typed in."""
    if value is None and not port.required and port.default is None:
        return None
    try:
        return checked(port, value)
    except BadValue as error:
        raise ValueError(f"Input {port.name}: {error}") from None


def _collect(step: Step, returned: Any, outputs: Sequence[list[Any]]) -> None:
    definition = step.definition
    values = returned if definition.returns_tuple else (returned,) * len(outputs)
    if not isinstance(values, tuple) or len(values) != len(outputs):
        raise TypeError(f"The node must return a tuple of its {len(outputs)} outputs.")
    for port, items, value in zip(definition.outputs, outputs, values, strict=True):
        items += value if port.is_list else [value]
