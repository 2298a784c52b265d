"""Opening subgraphs and group nodes, and following links past the nodes that only pass them on."""

import re
from collections import deque
from collections.abc import Iterator

from graph.comfy.api import comfy_classes
from graph.comfy.canvas import (
    ENTRANCE,
    Box,
    Canvas,
    Classes,
    Constant,
    Entry,
    Feed,
    Outlet,
    class_name,
    open_subgraph,
    read_canvas,
    socket_name,
)
from graph.comfy.group_nodes import open_group
from graph.definition import Registry
from graph.problems import malformed
from graph.workflow import MAX_NODES

MAX_NESTING = 32
MAX_REPEATED = 50 * 2**20
"""Characters, over all the copies of subgraphs and of primitives' values."""

NOTES = ("Note", "MarkdownNote")
_RELAYS = ("Reroute", "Reroute (rgthree)", "SetNode")
_RGTHREE_CONTROLS = re.compile(r"(Label|Bookmark|Fast (Groups )?(Muter|Bypasser)) \(rgthree\)")
_GROUP_PREFIXES = ("workflow>", "workflow/")


def is_drawing(name: str) -> bool:
    """Whether a class exists only in the editor, and never reaches a server."""
    known = (*NOTES, *_RELAYS, "GetNode", "PrimitiveNode")
    return name in known or _RGTHREE_CONTROLS.fullmatch(name) is not None


class FlatGraph:
    """All of a file's boxes on one level. A node inside another has the id `outer:inner`."""

    def __init__(self, document: Entry, registry: Registry) -> None:
        subgraphs = (document.get("definitions") or {}).get("subgraphs") or ()
        groups = (document.get("extra") or {}).get("groupNodes") or {}
        self._definitions = {each["id"]: (open_subgraph, each) for each in subgraphs} | {
            prefix + name: (open_group, each)
            for name, each in groups.items()
            for prefix in _GROUP_PREFIXES
        }
        self._sizes = {name: len(repr(each)) for name, (_, each) in self._definitions.items()}
        self._repeated = 0
        self.boxes: dict[str, Box] = {}
        self._forwards: dict[Outlet, Feed | None] = {}
        levels = document, *subgraphs, *groups.values()
        names = {class_name(entry) for level in levels for entry in level["nodes"]}
        real = [name for name in names - self._definitions.keys() if not is_drawing(name)]
        self.classes = comfy_classes(real, registry)
        self._flatten(document, self.classes.get)

    def source(self, outlet: Outlet) -> Feed | None:
        """Where a link really starts. None if it leads to nothing, or round in a ring."""
        feed: Feed | None = outlet
        passed = []
        while isinstance(feed, Outlet) and feed in self._forwards:
            passed.append(feed)
            following, self._forwards[feed] = self._forwards[feed], None
            feed = following
        if isinstance(feed, Outlet):
            box = self.boxes.get(feed.node)
            feed = feed if box and not is_drawing(box.type) else None
        elif feed:
            self._repeat(len(str(feed.value)))
        self._forwards.update(dict.fromkeys(passed, feed))
        return feed

    def _repeat(self, size: int) -> None:
        self._repeated += size
        if self._repeated > MAX_REPEATED:
            raise malformed(f"The workflow unfolds to over {MAX_REPEATED >> 20} MB. Split it up.")

    def _flatten(self, document: Entry, classes: Classes) -> None:
        waiting = deque([("", 0, read_canvas(document, classes))])
        boxes = 0
        while waiting:
            prefix, depth, canvas = waiting.popleft()
            for key, box in self._place(prefix, canvas):
                opener, definition = self._definitions[box.type]
                inner = opener(box, definition, classes)
                boxes += len(inner.boxes) + 1
                self._repeat(self._sizes[box.type])
                if depth >= MAX_NESTING or boxes > MAX_NODES:
                    raise malformed(
                        f"Subgraphs nest over {MAX_NESTING} deep, or unfold to over "
                        f"{MAX_NODES:,} nodes. Does one contain itself?"
                    )
                self._join(key, box, inner)
                waiting.append((f"{key}:", depth + 1, inner))

    def _place(self, prefix: str, canvas: Canvas) -> Iterator[tuple[str, Box]]:
        """Adds a canvas's boxes, but for those with an inside, which it yields."""
        setters = {
            str(box.first_value): Outlet(prefix + key, 0)
            for key, box in canvas.boxes.items()
            if box.type == "SetNode"
        }
        for key, box in canvas.boxes.items():
            key = prefix + key
            box.links = {name: _within(prefix, outlet) for name, outlet in box.links.items()}
            if box.type in self._definitions:
                yield key, box
                continue
            if self.boxes.setdefault(key, box) is not box:
                raise ValueError(f"two nodes have the id {key}")
            if box.type in _RELAYS:
                self._forwards[Outlet(key, 0)] = next(iter(box.links.values()), None)
            elif box.type == "GetNode":
                self._forwards[Outlet(key, 0)] = setters.get(str(box.first_value))
            elif box.type == "PrimitiveNode" and box.first_value is not None:
                self._forwards[Outlet(key, 0)] = Constant(box.first_value)

    def _join(self, key: str, instance: Box, inner: Canvas) -> None:
        for slot, feed in inner.entrances.items():
            self._forwards[Outlet(f"{key}:{ENTRANCE}", slot)] = feed
        for slot, outlet in inner.exits.items():
            is_bypassed = instance.mode == "bypass"
            self._forwards[Outlet(key, slot)] = (
                _passed_through(instance, slot) if is_bypassed else _within(f"{key}:", outlet)
            )
        left = min((box.position[0] for box in inner.boxes.values()), default=0)
        top = min((box.position[1] for box in inner.boxes.values()), default=0)
        for box in inner.boxes.values():
            x, y = box.position
            box.position = instance.position[0] + x - left, instance.position[1] + y - top
            box.mode = "mute" if instance.mode else box.mode


def _within(prefix: str, outlet: Outlet) -> Outlet:
    return Outlet(prefix + outlet.node, outlet.slot)


def _passed_through(box: Box, slot: int) -> Outlet | None:
    """The link of the input opposite an output if their types agree, or else of the first such."""
    for output in (box.entry.get("outputs") or [])[slot : slot + 1]:
        for socket in (*box.sockets[slot : slot + 1], *box.sockets):
            if socket.get("type") == output.get("type"):
                return box.links.get(socket_name(socket))
    return None
