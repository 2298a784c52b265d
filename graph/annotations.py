"""What a node's signature can say inside `Annotated`. A bare string there is the help text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

Value_co = TypeVar("Value_co", covariant=True)


@dataclass(frozen=True)
class Port:
    """Names a port type. Without one the class does: `ControlNet` gives `CONTROL_NET`."""

    name: str


@dataclass(frozen=True)
class Range:
    """Inclusive bounds of a number. `step` only guides the editor."""

    low: float | None = None
    high: float | None = None
    step: float | None = None


@dataclass(frozen=True)
class Choices:
    """Allowed values that a `Literal` cannot list. The function is asked afresh each time."""

    options: Callable[[], Iterable[str]]


@dataclass(frozen=True)
class File:
    """On a `Path`: workflows name a file in this kind of folder, and the node gets its path.

    The file's size and time are part of the node's cache key.
    """

    kind: str


@dataclass(frozen=True)
class Widget:
    """How the editor should offer a value. In a `filename`, `%node.input%` is filled in."""

    style: Literal["multiline", "seed", "color", "filename"]


class Lazy(Protocol[Value_co]):
    """An input that is computed only if the node calls it.

    The first call abandons the node, which starts again once the value is there. So call
    lazy inputs before doing real work.
    """

    def __call__(self) -> Value_co: ...
