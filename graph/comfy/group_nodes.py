"""Group nodes: several nodes that ComfyUI's editor draws as one.

The file does not say which inner input or output each of the outer ones is. That follows from
their order and from the rule by which the editor names them.
"""

import itertools
from collections import Counter
from collections.abc import Iterator

from graph.comfy.canvas import ENTRANCE, Box, Canvas, Classes, Entry, Outlet, read_box, socket_name
from graph.comfy.widgets import UNNAMED, Widget


def open_group(instance: Box, definition: Entry, classes: Classes) -> Canvas:
    boxes = [read_box(entry, classes) for entry in definition["nodes"]]
    canvas = Canvas({str(index): box for index, box in enumerate(boxes)})
    carried: dict[str, str] = {}
    for origin, origin_slot, target, target_slot, *rest in definition.get("links") or ():
        box = canvas.boxes[str(target)]
        if origin is not None:
            box.links[socket_name(box.sockets[target_slot])] = Outlet(str(origin), int(origin_slot))
        if len(rest) > 1:
            carried.setdefault(str(target), rest[1])
            carried[str(origin)] = rest[1]

    names, outer = _Names(definition), dict(instance.links)
    saved = iter(instance.entry.get("widgets_values") or ())
    for key, name, is_widget in _outer_inputs(canvas):
        box = canvas.boxes[key]
        if is_widget:
            _take_value(box, name, saved)
        outer_name = names.next(key, box, carried.get(key, "*") if box.type == "Reroute" else name)
        if outer_name in outer:
            slot = len(canvas.entrances)
            canvas.entrances[slot] = outer.pop(outer_name)
            box.links[name] = Outlet(ENTRANCE, slot)
    if outer and all(UNNAMED not in box.widgets for box in boxes if box.type != "PrimitiveNode"):
        raise ValueError(f"the input {next(iter(outer))!r} of {instance.type} leads nowhere")
    canvas.exits = dict(enumerate(_outer_outputs(canvas, definition)))
    return canvas


def _outer_inputs(canvas: Canvas) -> list[tuple[str, str, bool]]:
    """Node by node, widgets before sockets. Widgets that were made into sockets come last."""
    inputs, last = [], []
    for key, box in canvas.boxes.items():
        sockets = [socket_name(socket) for socket in box.sockets]
        unlinked = [name for name in sockets if name not in box.links]
        inputs += [(key, name, True) for name in box.widgets if name not in sockets]
        inputs += [(key, name, False) for name in unlinked if name not in box.widgets]
        last += [(key, name, True) for name in unlinked if name in box.widgets]
    return inputs + last


def _take_value(box: Box, name: str, saved: Iterator[object]) -> None:
    widget = box.widgets[name]
    if name == UNNAMED:
        values = list(itertools.islice(saved, len(widget.value))) or widget.value
        box.entry, box.widgets[name] = {**box.entry, "widgets_values": values}, Widget(name, values)
    elif values := list(itertools.islice(saved, 1 + len(widget.extras))):
        box.widgets[name] = Widget(name, values[0], values[1:])


def _outer_outputs(canvas: Canvas, definition: Entry) -> Iterator[Outlet]:
    used_inside = {outlet for box in canvas.boxes.values() for outlet in box.links.values()}
    # Some editors saved the node itself in place of its index, and then hid the output.
    used_outside = {(str(key), slot) for key, slot, *_ in definition.get("external") or ()}
    for key, box in canvas.boxes.items():
        for slot in range(len(box.entry.get("outputs") or ())):
            outlet = Outlet(key, slot)
            is_free = outlet not in used_inside or outlet in used_outside
            if _setting(definition, key, "output", str(slot)).get("visible", is_free):
                yield outlet


class _Names:
    """An input keeps its name unless that is taken. Then it gets its node's title, and a count."""

    def __init__(self, definition: Entry) -> None:
        self._definition = definition
        self._seen: Counter[str] = Counter()

    def next(self, key: str, box: Box, own: str) -> str:
        own = "value" if own == UNNAMED else own
        labels = (socket.get("label") for socket in box.sockets if socket.get("name") == own)
        name = _setting(self._definition, key, "input", own).get("name") or next(labels, 0) or own
        title = box.title or box.type
        if name in self._seen or (box.type == "PrimitiveNode" and box.title):
            name = f"{title} {own}"
        self._seen[str(name)] += 1
        count = self._seen[str(name)]
        return str(name) if count == 1 else f"{title} {count} {own}"


def _setting(definition: Entry, *path: str) -> Entry:
    level = definition.get("config") or {}
    for key in path:
        level = level.get(key) or {}
    return dict(level)
