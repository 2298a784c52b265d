"""One level of a file from ComfyUI's editor: a whole workflow, or the inside of one node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graph.comfy.api import ComfyClass
from graph.comfy.widgets import Widget, read_widgets
from graph.workflow import Mode

ENTRANCE, EXIT = "-10", "-20"
"""The ids that stand for the outside, inside a subgraph."""

_MODES: Mapping[object, Mode] = {2: "mute", 4: "bypass"}
_OLD_NAMES = {
    "T2IAdapterLoader": "ControlNetLoader",
    "ConditioningAverage ": "ConditioningAverage",
    "SDV_img2vid_Conditioning": "SVD_img2vid_Conditioning",
}
_LINK_FIELDS = ("id", "origin_id", "origin_slot", "target_id", "target_slot")

Entry = Mapping[str, Any]
Classes = Callable[[str], ComfyClass | None]


class Outlet(NamedTuple):
    node: str
    slot: int


class Constant(NamedTuple):
    value: Any


Feed = Outlet | Constant


@dataclass
class Box:
    """A node as it was drawn."""

    entry: Entry
    type: str
    mode: Mode | None
    widgets: dict[str, Widget]
    position: tuple[float, float]
    links: dict[str, Outlet] = field(default_factory=dict)

    @property
    def title(self) -> str | None:
        return title if isinstance(title := self.entry.get("title"), str) else None

    @property
    def properties(self) -> Entry:
        return self.entry.get("properties") or {}

    @property
    def sockets(self) -> list[Entry]:
        return self.entry.get("inputs") or []

    @property
    def first_value(self) -> Any:
        return next(iter(self.entry.get("widgets_values") or ()), None)


@dataclass
class Canvas:
    boxes: dict[str, Box]
    entrances: dict[int, Feed] = field(default_factory=dict)
    """What the outside gives to each of `ENTRANCE`'s slots, in the outside's own ids."""
    exits: dict[int, Outlet] = field(default_factory=dict)


def class_name(entry: Entry) -> str:
    return _OLD_NAMES.get(entry["type"], str(entry["type"]))


def read_box(entry: Entry, classes: Classes) -> Box:
    name = class_name(entry)
    widgets = read_widgets(entry, classes(name))
    if name in ("KSampler", "KSamplerAdvanced") and (sampler := widgets.get("sampler_name")):
        widgets[sampler.name] = sampler._replace(value=str(sampler.value).removeprefix("sample_"))
    return Box(entry, name, _MODES.get(entry.get("mode")), widgets, pair(entry.get("pos")))


def read_canvas(document: Entry, classes: Classes) -> Canvas:
    canvas = Canvas({str(entry["id"]): read_box(entry, classes) for entry in document["nodes"]})
    if len(canvas.boxes) < len(document["nodes"]):
        raise ValueError("two nodes have the same id")
    origins = {}
    for link in filter(None, document.get("links") or ()):
        fields = [link[name] for name in _LINK_FIELDS] if isinstance(link, dict) else link[:5]
        link_id, origin, origin_slot, target, target_slot = fields
        origins[link_id] = Outlet(str(origin), int(origin_slot))
        if str(target) == EXIT:
            canvas.exits[target_slot] = origins[link_id]
    for box in canvas.boxes.values():
        for socket in box.sockets:
            if outlet := origins.get(socket.get("link")):
                box.links[socket_name(socket)] = outlet
    return canvas


def open_subgraph(instance: Box, definition: Entry, classes: Classes) -> Canvas:
    canvas = read_canvas(definition, classes)
    names = [str(port["name"]) for port in definition.get("inputs") or ()]
    if proxies := instance.properties.get("proxyWidgets"):
        # The values of the other proxies are saved in the inner nodes.
        places = [name if str(owner) == "-1" else None for owner, name, *_ in proxies]
    else:
        feeds_widget = {
            box.links.get(socket_name(socket))
            for box in canvas.boxes.values()
            for socket in box.sockets
            if socket.get("widget")
        }
        places = [name for slot, name in enumerate(names) if (ENTRANCE, slot) in feeds_widget]
    values = dict(zip(places, instance.entry.get("widgets_values") or (), strict=False))
    values |= {name: widget.value for name, widget in instance.widgets.items()}
    for slot, name in enumerate(names):
        if name in instance.links:
            canvas.entrances[slot] = instance.links[name]
        elif values.get(name) is not None:
            canvas.entrances[slot] = Constant(values[name])
    return canvas


def socket_name(socket: Entry) -> str:
    return str((socket.get("widget") or {}).get("name") or socket.get("name", ""))


def pair(saved: Any) -> tuple[float, float]:
    """A position or a size, saved as a list or as `{"0": x, "1": y}`."""
    match saved:
        case [int() | float() as x, int() | float() as y, *_]:
            return x, y
        case {"0": int() | float() as x, "1": int() | float() as y}:
            return x, y
    return 0, 0
