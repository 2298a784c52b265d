"""A recipe describes a network without holding a tensor, so it is cheap to hash and to send.

Every part of a recipe is frozen, hashable and picklable. An `Engine` owns the real weights.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import torch
from torch import Tensor, nn

Network_co = TypeVar("Network_co", bound=nn.Module, covariant=True)

Edit = Callable[[Tensor], Tensor]
"""Takes a float32 weight in its file's shape, on any device, and returns a new one."""


class Config(Protocol[Network_co]):
    """The sizes of a network."""

    half_types: ClassVar[tuple[torch.dtype, ...]]
    """The 16-bit types that the network tolerates. Without a fast one it runs in float32."""

    def __hash__(self) -> int: ...

    def build(self) -> Network_co: ...


class Source(Protocol):
    """Where pristine weights come from."""

    @property
    def name(self) -> str:
        """What messages call it: usually a file name."""

    def __hash__(self) -> int: ...

    def open(self) -> Mapping[str, Tensor]:
        """Tensors under the network's key names, read on access, in any type."""


class Patch(Protocol):
    """A change to some weights, such as a LoRA at a strength."""

    def edits(self) -> Mapping[str, Edit]:
        """What to do to each affected tensor, under the network's key names."""


def editor(patches: Sequence[Patch]) -> Callable[[str, Tensor], Tensor]:
    """A function from a key and its weight to that weight after each of the patches."""
    tables = [patch.edits() for patch in patches]

    def edited(key: str, weight: Tensor) -> Tensor:
        for edits in tables:
            weight = edits[key](weight.float()) if key in edits else weight
        return weight

    return edited


@dataclass(frozen=True)
class _Copy:
    """A `Source` with the tensors of another, kept apart for one set of patches."""

    original: Source
    patches: tuple[Patch, ...]

    @property
    def name(self) -> str:
        return self.original.name

    def open(self) -> Mapping[str, Tensor]:
        return self.original.open()


@dataclass(frozen=True)
class Recipe(Generic[Network_co]):
    config: Config[Network_co]
    source: Source
    patches: tuple[Patch, ...] = ()

    def patched(self, patch: Patch) -> Self:
        return replace(self, patches=(*self.patches, patch))

    def unshared(self) -> Self:
        """Loaded as a network of its own, instead of taking turns with the source's other users."""
        return replace(self, source=_Copy(self.source, self.patches))
