"""A classic node's `INPUT_TYPES` and `RETURN_TYPES` as our inputs and outputs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from graph import Range
from graph.ports import ANY, LITERAL_TYPES, Input, Output

_WIDGETS = {
    "forceInput": "socket",
    "control_after_generate": "seed",
    "image_upload": "upload",
    "multiline": "multiline",
}


def options_of(declared: Sequence[Any]) -> Mapping[str, Any]:
    return declared[1] if len(declared) > 1 and isinstance(declared[1], dict) else {}


def read_input(name: str, declared: Sequence[Any], required: bool) -> Input:
    """A required widget has a default, as it would have a value in ComfyUI's editor."""
    options, kind = options_of(declared), declared[0]
    choices = None
    if not isinstance(kind, str) or str(kind) == "COMBO":
        choices = list(options.get("options", ()) if isinstance(kind, str) else kind)
        kinds = {LITERAL_TYPES.get(type(choice), ANY) for choice in choices} or {"STRING"}
        kind = kinds.pop() if len(kinds) == 1 else ANY
    # A wildcard is a subclass of `str` that equals everything. A plain copy is safe to compare.
    kind = "".join(kind)
    default = None
    if choices is not None or kind in LITERAL_TYPES.values():
        default = options.get("default", choices[0] if choices else None)
    bounds = [options.get(key) for key in ("min", "max", "step")]
    is_number = kind in ("INT", "FLOAT") and choices is None
    widget = next((ours for theirs, ours in _WIDGETS.items() if options.get(theirs)), None)
    return Input(
        name,
        kind,
        required=required and default is None,
        default=default if isinstance(default, str | int | float) else None,
        help=str(options.get("tooltip") or ""),
        range=Range(*map(_bound, bounds)) if is_number else None,
        choices=None if choices is None else lambda: choices,
        widget=widget or ("seed" if is_number and name in ("seed", "noise_seed") else None),
        lazy=bool(options.get("lazy")),
    )


def read_outputs(node_class: type) -> tuple[Output, ...]:
    kinds = getattr(node_class, "RETURN_TYPES", ())
    names = itertools.chain(getattr(node_class, "RETURN_NAMES", None) or (), itertools.repeat(""))
    lists = itertools.chain(getattr(node_class, "OUTPUT_IS_LIST", ()), itertools.repeat(False))
    outputs: dict[str, Output] = {}
    for slot, (kind, name, is_list) in enumerate(zip(kinds, names, lists, strict=False)):
        kind = "".join(kind) if isinstance(kind, str) else ANY
        # In a link, a dot ends the node's id.
        name = str(name).replace(".", "_") or ("value" if kind == ANY else kind.lower())
        while name in outputs:
            name = f"{name}_{slot}"
        outputs[name] = Output(name, kind, is_list=bool(is_list))
    return tuple(outputs.values())


def _bound(number: Any) -> float | None:
    """JSON has no infinities."""
    return number if isinstance(number, int | float) and abs(number) < float("inf") else None
