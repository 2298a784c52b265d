"""A class written for ComfyUI as one of our nodes."""

import asyncio
import inspect
import itertools
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

from graph import Facts, NodeDefinition
from graph.definition import Hook, Result
from graph.ports import ANY, Input

from ..copies import copied
from . import ports
from .guard import guarded
from .host import Host
from .stand_ins import Unsupported, unsupported
from .values import ExecutionBlocker, from_pack, shown_items, to_pack

MAX_INSTANCES = 256

_CONTEXT = "sfumato context"
_NEEDS_LINK = {"IMAGE", "MASK", "LATENT", "CONDITIONING", "MODEL", "CLIP", "VAE", "CONTROL_NET"}
_LOOKS_INSIDE = re.compile(r"'(Model|Clip|Vae|ControlNet|Conditioning)' object")

Given = Mapping[str, str | None]
"""The inputs that a node has, each with its link's type if it is linked."""


@dataclass(frozen=True)
class _Hook(Hook[Result]):
    """Takes all the inputs."""

    names: tuple[str, ...]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return self.names


class ClassicNode:
    def __init__(self, name: str, node_class: Any, host: Host, revision: str) -> None:
        if isinstance(node_class, Unsupported):
            node_class()  # It builds on a class of ComfyUI's, and this says which.
        self.name = name
        self.node_class = node_class
        self.host = host
        self.revision = revision
        self.outputs = ports.read_outputs(node_class)
        self.takes_lists = bool(getattr(node_class, "INPUT_IS_LIST", False))
        self.instance = lru_cache(MAX_INSTANCES)(lambda node_id: node_class())

    def describe(self) -> NodeDefinition:
        """The type as it is listed. `adapt` gives what runs."""
        inputs = self.read_inputs(self.node_class.INPUT_TYPES())
        for name, port in inputs.items():
            if port.choices:
                inputs[name] = replace(port, choices=partial(self._choices, port))
        return NodeDefinition(
            self.name,
            self.node_class,
            inputs,
            self.outputs,
            returns_tuple=True,
            context_parameter=_CONTEXT,
            description=inspect.cleandoc(str(getattr(self.node_class, "DESCRIPTION", ""))),
            category=str(getattr(self.node_class, "CATEGORY", "plugins")),
            is_output=getattr(self.node_class, "OUTPUT_NODE", False) is True,
            adapt=self._adapt,
        )

    def read_inputs(self, declared: Mapping[str, Any]) -> dict[str, Input]:
        parameters = _parameters(getattr(self.node_class, self.node_class.FUNCTION))
        inputs = {}
        for group in ("required", "optional"):
            for name, entry in (declared.get(group) or {}).items():
                port = ports.read_input(name, entry, group == "required")
                own = parameters[name].default if name in parameters else None
                # An absent optional input is left out, so the method's own default counts.
                if group == "optional" and own not in (port.default, inspect.Parameter.empty):
                    port = replace(port, default=None)
                inputs[name] = replace(port, is_list=self.takes_lists)
        return inputs

    def _choices(self, port: Input) -> list[Any]:
        """Asked afresh, since they are often the files in a folder."""
        try:
            options = self.read_inputs(self.node_class.INPUT_TYPES())[port.name].choices
        except Exception:
            options = port.choices
        return list(options()) if options else []

    def _adapt(self, node_id: str, given: Given) -> NodeDefinition:
        try:
            return _Use(self, node_id, given).definition()
        except ValueError:
            raise
        except Exception as error:
            raise ValueError(f"The node's INPUT_TYPES failed: {error!r}") from error


class _Use:
    """One node of a workflow."""

    def __init__(self, kind: ClassicNode, node_id: str, given: Given) -> None:
        self.kind = kind
        self.node_id = node_id
        self.links = {name: link for name, link in given.items() if link}
        declared = kind.node_class.INPUT_TYPES()
        self.hidden = {name: str(role) for name, role in (declared.get("hidden") or {}).items()}
        for group in ("required", "optional"):
            for name, entry in (declared.get(group) or {}).items():
                if name in self.links and ports.options_of(entry).get("rawLink"):
                    raise ValueError(f"Its input {name} is a rawLink, which is not supported.")
        undeclared = {name: Input(name, ANY, is_list=kind.takes_lists) for name in self.links}
        self.inputs = undeclared | kind.read_inputs(declared)
        self.validator = getattr(kind.node_class, "VALIDATE_INPUTS", None)
        self.judged = _parameters(self.validator) if self.validator else {}
        self.judges_all = any(each.kind is each.VAR_KEYWORD for each in self.judged.values())
        for name, port in self.inputs.items():
            if name in self.links:
                port_type = ANY if "input_types" in self.judged else port.type
            else:
                # A pack's scripts can give a type of its own a widget.
                is_own = name in given and not port.takes_literal and port.type not in _NEEDS_LINK
                port_type = ANY if is_own else port.type
            unchecked = name in self.links or name in self.judged or self.judges_all
            self.inputs[name] = replace(port, type=port_type, unchecked=unchecked)

    def definition(self) -> NodeDefinition:
        node_class, names = self.kind.node_class, tuple(self.inputs)
        is_unique = getattr(node_class, "NOT_IDEMPOTENT", False)
        knows_id = is_unique or "UNIQUE_ID" in self.hidden.values()
        return NodeDefinition(
            self.kind.name,
            self.run,
            self.inputs,
            # As lists, since an output that is blocked is an empty one.
            tuple(replace(output, is_list=True) for output in self.kind.outputs),
            returns_tuple=True,
            context_parameter=_CONTEXT,
            revision=f"{self.kind.revision}-{self.node_id if knows_id else ''}",
            fingerprint=_Hook(self.fingerprint, names)
            if hasattr(node_class, "IS_CHANGED")
            else None,
            facts=_Hook(self.validate, names) if self.validator else None,
        )

    def fingerprint(self, /, **values: Any) -> object:
        """NaN or an error means that the node always runs."""
        try:
            arguments = self._constants(values) | self._hidden(None)
            mark = _awaited(self.kind.node_class.IS_CHANGED(**arguments))
            return uuid.uuid4() if mark != mark else mark
        except Exception:
            return uuid.uuid4()

    def validate(self, /, **values: Any) -> dict[str, Facts]:
        assert self.validator
        constants = self._constants(values).items()
        arguments = {
            name: value for name, value in constants if name in self.judged or self.judges_all
        }
        if "input_types" in self.judged:
            arguments["input_types"] = [self.links] if self.kind.takes_lists else self.links
        if (verdict := _awaited(self.validator(**arguments))) is not True:
            raise ValueError(str(verdict or "The node refuses its inputs."))
        return {}

    def run(self, /, **arguments: Any) -> tuple[list[Any], ...]:
        context = arguments.pop(_CONTEXT)
        with self.kind.host.running(context), guarded():
            try:
                result = self._call(context, arguments)
            except ModuleNotFoundError as error:
                raise ValueError(f"It needs the library {error.name}. Install that.") from error
            except (TypeError, AttributeError) as error:
                if inside := _LOOKS_INSIDE.search(str(error)):
                    message = f"It looks inside a {inside[1]}, which packs can only pass on here."
                    raise ValueError(message) from error
                raise
        if isinstance(result, dict):
            if "expand" in result:
                raise ValueError("It expands into other nodes, which is not supported.")
            for kind, items in (result.get("ui") or {}).items():
                context.show(kind, shown_items(items))
            result = result.get("result", ())
        return self._outputs(result, context.warn)

    def _call(self, context: Any, arguments: Mapping[str, Any]) -> Any:
        instance = self.kind.instance(self.node_id)
        values, waiting = self._hidden(context), {}
        for name, value in arguments.items():
            if self.inputs[name].lazy and name in self.links:
                values[name], waiting[name] = [None] if self.kind.takes_lists else None, value
                continue
            value = value() if self.inputs[name].lazy else value
            if value is not None or name in self.links:
                values[name] = to_pack(value)
        ask = getattr(instance, "check_lazy_status", lambda **_: list(waiting))
        while waiting and (needed := waiting.keys() & set(_awaited(ask(**values)) or ())):
            values.update({name: to_pack(waiting.pop(name)()) for name in sorted(needed)})
        return _awaited(getattr(instance, self.kind.node_class.FUNCTION)(**values))

    def _outputs(self, result: Any, warn: Callable[[str], None]) -> tuple[list[Any], ...]:
        outputs = self.kind.outputs
        if isinstance(result, ExecutionBlocker):
            result = [result] * len(outputs)
        if outputs and (result is None or len(result) == 0):
            raise ValueError(f"It returned none of its {len(outputs)} outputs.")
        lists: list[list[Any]] = [[] for _ in outputs]
        # As in ComfyUI, an output that the method leaves out is None.
        values: Iterator[Any] = itertools.chain(result if outputs else (), itertools.repeat(None))
        for output, items, value in zip(outputs, lists, values, strict=False):
            is_many = output.is_list and not isinstance(value, ExecutionBlocker)
            for item in value if is_many else [value]:
                if not isinstance(item, ExecutionBlocker):
                    items.append(from_pack(item, output.type))
                elif item.message:
                    warn(f"What follows was skipped: {item.message}")
        return tuple(lists)

    def _constants(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Before anything runs, a linked input is None."""
        known = {name: copied(value) for name, value in values.items() if value is not None}
        return known | dict.fromkeys(self.links, [None] if self.kind.takes_lists else None)

    def _hidden(self, context: Any) -> dict[str, Any]:
        roles: Mapping[str, Callable[[], object]] = {
            "UNIQUE_ID": lambda: self.node_id,
            "PROMPT": lambda: self.kind.host.prompt(context) if context else {},
            "EXTRA_PNGINFO": lambda: _png_info(context.metadata) if context else None,
            "DYNPROMPT": lambda: unsupported("DYNPROMPT"),
        }
        values = {name: roles[role]() for name, role in self.hidden.items() if role in roles}
        return {name: [value] if self.kind.takes_lists else value for name, value in values.items()}


def _png_info(metadata: Mapping[str, str]) -> dict[str, Any] | None:
    if "workflow" not in metadata:
        return None
    return {key: json.loads(text) for key, text in metadata.items() if key != "prompt"}


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _awaited(result: Any) -> Any:
    return asyncio.run(result) if inspect.iscoroutine(result) else result
