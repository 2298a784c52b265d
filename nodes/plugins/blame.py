"""Laying a plugin's mistakes at its own door, and not at that of the node after it."""

import traceback
from collections.abc import Collection
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import torch

from graph import NodeDefinition
from graph.ports import Output

_AXES = {"IMAGE": ("batch", "height", "width", "channels"), "MASK": ("batch", "height", "width")}


def place_in(files: Collection[Path], error: BaseException) -> str:
    """The last line of these files that the error passed through. It may be empty."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    frame = next((each for each in frames if Path(each.filename) in files), None)
    return f"({Path(frame.filename).name}, line {frame.lineno})" if frame else ""


def answerable(definition: NodeDefinition, files: Collection[Path]) -> NodeDefinition:
    """The node's errors name their line in `files`, and its pictures and masks are checked."""

    @wraps(definition.function)
    def function(**arguments: Any) -> Any:
        try:
            returned = definition.function(**arguments)
        except Exception as error:
            if place := place_in(files, error):
                error.add_note(place)
            raise
        # The executor refuses a wrong number of outputs.
        values = returned if definition.returns_tuple else (returned,)
        if isinstance(values, tuple):
            for port, value in zip(definition.outputs, values, strict=False):
                for item in value if port.is_list and isinstance(value, list) else [value]:
                    _check(port, item)
        return returned

    return replace(definition, function=function)


def _check(port: Output, value: object) -> None:
    if (axes := _AXES.get(port.type)) is None or (value is None and port.may_be_none):
        return
    if not isinstance(value, torch.Tensor):
        found = "None" if value is None else f"a {type(value).__name__}"
    elif value.ndim != len(axes) or not value.is_floating_point():
        found = f"{value.dtype} {list(value.shape)}"
    else:
        return
    wanted = f"a float tensor of [{', '.join(axes)}]"
    raise ValueError(f"Its output {port.name} must be {wanted}, not {found}.")
