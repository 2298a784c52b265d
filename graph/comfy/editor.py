"""The files that ComfyUI's editor saves. They become its API format first, and then ours."""

import random
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from graph.comfy.api import from_prompt
from graph.comfy.canvas import Box, Constant, Entry, Outlet, pair
from graph.comfy.flattening import NOTES, FlatGraph, is_drawing
from graph.comfy.texts import DYNAMIC_PROMPTS, pick_alternatives, translate_prefix, without_comments
from graph.definition import Registry
from graph.modes import active_nodes
from graph.naming import name_part
from graph.problems import WorkflowError, brief, malformed
from graph.workflow import Link, Workflow

TITLE_BAR = 30
"""ComfyUI's positions are those of a node's body, which lies this far below its top."""


def is_editor_file(document: Entry) -> bool:
    return isinstance(document.get("nodes"), list) and "sfumato" not in document


class EditorFile:
    """`sent` is the API prompt that the editor once made of the file, if a picture has kept it."""

    def __init__(self, document: Entry, registry: Registry, sent: Entry | None = None) -> None:
        self._registry = registry
        self._sent = sent or {}
        self._notes: dict[str, str] = {}
        try:
            self._graph = FlatGraph(document, registry)
            self._classes = self._graph.classes.get
            boxes = self._graph.boxes
            self._boxes = {key: box for key, box in boxes.items() if not is_drawing(box.type)}
            # The same file always gives the same picture, and another seed picks anew.
            self._chance = random.Random(repr([box.widgets for box in self._boxes.values()]))
            self._entries = {key: self._entry(key, box) for key, box in self._boxes.items()}
            annex = self._annex(document)
        except WorkflowError:
            raise
        except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise malformed(
                f"This ComfyUI workflow is damaged: {cause}. Save it again there, or use its "
                "Export (API)."
            ) from None
        read = from_prompt(self._entries, registry)
        nodes = {key: replace(node, mode=boxes[key].mode) for key, node in read.nodes.items()}
        self.workflow = Workflow(nodes, annex, self._notes)

    def prompt(self) -> dict[str, Any]:
        """The API format, which has no muted or bypassed nodes."""
        prompt = {}
        for key, node in active_nodes(self.workflow, self._registry).items():
            known, inputs = self._classes(self._boxes[key].type), {}
            for name, value in self._entries[key]["inputs"].items():
                ours = known.inputs[name].name if known and name in known.inputs else name
                if not isinstance(value, list):
                    inputs[name] = value
                elif isinstance(link := node.inputs.get(ours), Link):
                    inputs[name] = [link.node, self._slot(link)]
            prompt[key] = {**self._entries[key], "inputs": inputs}
        return prompt

    def _slot(self, link: Link) -> int:
        known = self._classes(self._boxes[link.node].type)
        names = [output.name for output in known.outputs] if known else []
        return names.index(link.output) if link.output in names else int(link.output)

    def _entry(self, key: str, box: Box) -> dict[str, Any]:
        values = {name: widget.value for name, widget in box.widgets.items()}
        links = {}
        for name, outlet in box.links.items():
            match self._graph.source(outlet):
                case Constant(value):
                    values[name] = value
                case Outlet(node, slot):
                    links[name] = [node, slot]
        for name in DYNAMIC_PROMPTS.get(box.type, ()):
            if isinstance(values.get(name), str) and name not in links:
                values[name] = self._prompt_text(key, name, values[name])
        if isinstance(prefix := values.get("filename_prefix"), str):
            values["filename_prefix"] = translate_prefix(prefix, partial(self._refer, box))
        pack = box.properties.get("cnr_id") or box.properties.get("aux_id")
        if pack and not self._classes(box.type):
            owner = "ComfyUI" if pack == "comfy-core" else f"The pack {brief(pack)}"
            self._notes[key] = f"{owner} has this class, and it is missing here."
        inputs = {
            name: {"__value__": value} if isinstance(value, list | dict) else value
            for name, value in values.items()
            if value is not None
        }
        meta = {"_meta": {"title": box.title}} if box.title else {}
        return {"class_type": box.type, "inputs": inputs | links, **meta}

    def _prompt_text(self, key: str, name: str, written: str) -> str:
        text, has_choice = pick_alternatives(without_comments(written), self._chance)
        match self._sent.get(key):
            case {"inputs": {**inputs}} if has_choice and isinstance(inputs.get(name), str):
                return str(inputs[name])
        if has_choice:
            self._notes[key] = f"The prompt has {{a|b}} choices, and became {brief(text)}."
        return text

    @cached_property
    def _by_name(self) -> Mapping[str, str]:
        boxes = list(self._graph.boxes.items())[::-1]
        titles = {box.title: key for key, box in boxes if box.title}
        return titles | {str(box.properties.get("Node name for S&R")): key for key, box in boxes}

    def _refer(self, saver: Box, node: str, widget: str) -> str | None:
        """A reference that follows later changes where the saver allows it, or else the value."""
        if (key := self._by_name.get(node)) is None:
            return None
        box = self._graph.boxes[key]
        if box.type == "PrimitiveNode":
            return name_part(box.first_value)
        if widget not in box.widgets:
            return None
        known = self._classes(box.type) if key in self._boxes else None
        if saver.type == "SaveImage" and known and widget in known.inputs.keys() - box.links.keys():
            return f"%{key}.{known.inputs[widget].name}%"
        return name_part(box.widgets[widget].value)

    def _annex(self, document: Entry) -> dict[str, Any]:
        annex = {
            "layout": {key: _placement(box) for key, box in self._boxes.items()},
            "notes": [_note(box) for box in self._graph.boxes.values() if box.type in NOTES],
            "groups": [_frame(group) for group in document.get("groups") or ()],
        }
        return {key: value for key, value in annex.items() if value}


def _corner(box: Box) -> dict[str, Any]:
    return {"x": round(box.position[0]), "y": round(box.position[1]) - TITLE_BAR}


def _placement(box: Box) -> dict[str, Any]:
    fields = {
        "collapsed": bool((box.entry.get("flags") or {}).get("collapsed")),
        "seeds": {name: each.seed_mode for name, each in box.widgets.items() if each.seed_mode},
    }
    return _corner(box) | {key: value for key, value in fields.items() if value}


def _note(box: Box) -> dict[str, Any]:
    width, height = pair(box.entry.get("size"))
    size = {"width": round(width), "height": round(height) + TITLE_BAR}
    title = {"title": box.title} if box.title else {}
    return {"text": str(box.first_value or ""), **title, **_corner(box), **size}


def _frame(group: Entry) -> dict[str, Any]:
    bounds = group.get("bounding") or ()
    numbers = map(round, bounds.values() if isinstance(bounds, dict) else bounds)
    frame: dict[str, Any] = dict(zip(("x", "y", "width", "height"), numbers, strict=False))
    colour = re.sub(r"^#(.)(.)(.)$", r"#\1\1\2\2\3\3", str(group.get("color")))
    if re.fullmatch("#[0-9a-fA-F]{6}", colour):
        frame["color"] = colour
    return {"title": str(group.get("title", "")), **frame}
