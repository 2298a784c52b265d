"""What is known about a value before it is computed, such as a model's family."""

from typing import NamedTuple


class Fact(NamedTuple):
    """Facts of one name that meet at a node must agree, or the workflow is refused."""

    name: str
    value: str
    source: str
    """Where it was learned, usually a file name."""


Facts = tuple[Fact, ...]
