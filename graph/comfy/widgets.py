"""Giving names to the values that ComfyUI's editor saves by position."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from graph.comfy.api import ComfyClass
from graph.ports import LITERAL_TYPES, Input

UNNAMED = "widgets_values"
"""The input in which a node of an unknown class keeps its values."""

_SEED_NAMES = ("seed", "noise_seed")
_SEED_MODES = ("fixed", "increment", "decrement", "randomize")


class Widget(NamedTuple):
    name: str
    value: Any
    extras: Sequence[Any] = ()
    """What the editor saves after the value: how a seed changes, or an upload button."""

    @property
    def seed_mode(self) -> str | None:
        mode = self.extras[0] if self.extras else None
        return "randomize" if mode is True else mode if mode in _SEED_MODES[1:] else None


def read_widgets(entry: Mapping[str, Any], known: ComfyClass | None) -> dict[str, Widget]:
    """Missing values are left out, and so are surplus ones."""
    saved = entry.get("widgets_values") or []
    if isinstance(saved, dict):
        widgets = [Widget(*pair) for pair in saved.items()]
    elif known:
        widgets = _by_position(saved, known)
    else:
        widgets = [Widget(UNNAMED, saved)] if saved and "widgets_values_named" not in entry else []
    by_name = {widget.name: widget for widget in widgets}
    for name, value in (entry.get("widgets_values_named") or {}).items():
        by_name[name] = by_name.get(name, Widget(name, value))._replace(value=value)
    return by_name


def _by_position(saved: Sequence[Any], known: ComfyClass) -> list[Widget]:
    if known.alias.widgets is not None:
        return _paired(saved, known.alias.widgets, known.inputs)[0]
    plain = {
        name: port
        for name, port in known.inputs.items()
        if port.choices or port.type in LITERAL_TYPES.values()
    }
    shown = [name for name, port in plain.items() if port.widget != "socket"]
    # Older editors also kept a place for each input that only takes a link.
    widgets, used = _paired(saved, list(plain), plain)
    if (len(widgets), used) == (len(plain), len(saved)):
        return [widget for widget in widgets if widget.name in shown]
    return _paired(saved, shown, plain)[0]


def _paired(
    saved: Sequence[Any], names: Sequence[str], ports: Mapping[str, Input]
) -> tuple[list[Widget], int]:
    widgets, place = [], 0
    for name in names:
        if place >= len(saved):
            break
        extras = saved[place + 1 : place + 2]
        if extras and not _is_extra(extras[0], name, ports.get(name)):
            extras = ()
        widgets.append(Widget(name, saved[place], extras))
        place += 1 + len(extras)
    return widgets, place


def _is_extra(value: Any, name: str, port: Input | None) -> bool:
    if port is None:
        return False
    if port.type == "INT" and (name in _SEED_NAMES or port.widget == "seed"):
        return value in _SEED_MODES or isinstance(value, bool | None)
    return value == "image" and (port.folder == "input" or port.widget == "upload")
