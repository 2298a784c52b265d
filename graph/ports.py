"""A node's inputs and outputs, and how they are read from type annotations."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from graph.annotations import Choices, File, Lazy, Port, Range, Widget

ANY = "*"
LITERAL_TYPES = {int: "INT", float: "FLOAT", str: "STRING", bool: "BOOLEAN"}

Mark = TypeVar("Mark")


@dataclass(frozen=True)
class Input:
    name: str
    type: str
    required: bool = True
    default: Any = None
    help: str = ""
    range: Range | None = None
    choices: Callable[[], Iterable[Any]] | None = None
    folder: str | None = None
    """The kind of folder, if the value names a file."""
    widget: str | None = None
    lazy: bool = False
    is_list: bool = False
    """The node takes the whole list, instead of running once for each item."""
    unchecked: bool = False
    """The node judges the value itself, so only a link's type is checked."""

    @property
    def takes_literal(self) -> bool:
        """Whether a workflow may give the value itself. Other inputs need a link."""
        return self.type == ANY or self.type in LITERAL_TYPES.values()


@dataclass(frozen=True)
class Output:
    name: str
    type: str
    help: str = ""
    is_list: bool = False
    may_be_none: bool = False


def fits(given: str, wanted: str) -> bool:
    """Whether an output of one type may feed an input of another. "A,B" means either."""
    if given == wanted or ANY in (given, wanted) or (given, wanted) == ("INT", "FLOAT"):
        return True
    return not set(given.split(",")).isdisjoint(wanted.split(","))


def read_input(name: str, annotation: Any, required: bool, default: Any) -> Input:
    hint = _Hint(annotation)
    choices, file, widget = hint.mark(Choices), hint.mark(File), hint.mark(Widget)
    if (hint.core is Path) != (file is not None):
        raise TypeError(f"Input {name!r}: write a file as Annotated[Path, File(kind)].")
    return Input(
        name,
        hint.port_type(),
        required,
        default,
        help=hint.mark(str) or "",
        range=hint.mark(Range),
        choices=choices.options if choices else (lambda: hint.options) if hint.options else None,
        folder=file.kind if file else None,
        widget=widget.style if widget else None,
        lazy=Lazy in hint.wrappers,
        is_list=list in hint.wrappers,
    )


def read_output(name: str | None, annotation: Any) -> Output:
    """An output without a name is called after its type."""
    hint = _Hint(annotation)
    port_type = hint.port_type()
    if port_type == "TUPLE" and not hint.mark(Port):
        raise TypeError("Return a NamedTuple for several outputs, or give the tuple a Port.")
    name = name or ("value" if port_type == ANY else port_type.lower())
    help_text = hint.mark(str) or ""
    return Output(name, port_type, help_text, list in hint.wrappers, NoneType in hint.wrappers)


class _Hint:
    """An annotation with `Annotated`, `| None`, `list` and `Lazy` peeled off."""

    def __init__(self, annotation: Any) -> None:
        self.marks: list[object] = []
        self.wrappers: set[object] = set()
        while True:
            origin, arguments = get_origin(annotation), get_args(annotation)
            if origin is Annotated:
                annotation = arguments[0]
                self.marks += reversed(arguments[1:])
            elif origin in (list, Lazy):
                annotation = arguments[0]
                self.wrappers.add(origin)
            elif origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
                (annotation,) = (part for part in arguments if part is not NoneType)
                self.wrappers.add(NoneType)
            else:
                break
        self.options = arguments if origin is Literal else ()
        self.core = type(arguments[0]) if self.options else annotation

    def mark(self, kind: type[Mark]) -> Mark | None:
        """The outermost mark of a kind, so that a use can refine an alias."""
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    def port_type(self) -> str:
        if port := self.mark(Port):
            return port.name
        if self.core in (Any, object) or isinstance(self.core, TypeVar):
            return ANY
        if get_origin(self.core) in (Union, UnionType):
            return ",".join(_Hint(part).port_type() for part in get_args(self.core))
        core = str if self.core is Path else get_origin(self.core) or self.core
        return LITERAL_TYPES.get(core) or re.sub("(?<=[a-z])(?=[A-Z])", "_", core.__name__).upper()
