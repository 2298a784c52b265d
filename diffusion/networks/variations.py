"""The one way in which anything changes what a UNet computes, short of changing its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from torch import Tensor

from diffusion.networks.denoising import Prepared


class Call(NamedTuple):
    """What the UNet is about to be given."""

    x: Tensor
    timestep: Tensor
    depth: int | None = None
    """How many of the encoder's outputs it will compute, if not all."""


@dataclass(frozen=True)
class Variation:
    """Pure functions on the paths between a UNet's blocks. This class changes none.

    Fields are structure: equal variations launch the same kernels. Whatever a user may tune is in
    `tensors`, so that unlike jobs share a batch and a captured graph.
    """

    tensors: Prepared = field(default_factory=dict, compare=False, kw_only=True)

    def bound(self, tensors: Prepared, call: Call) -> Self:
        """The variation as it acts on one call."""
        return replace(self, tensors=tensors)

    def prompts(self, name: str) -> list[Tensor]:
        """Further prompts to attend to, projected as the UNet's prepared tensor of this name."""
        return []

    def enter(self, number: int, h: Tensor) -> Tensor:
        """The input of an encoder block. They count from 1, and the middle block is the last."""
        return h

    def leave(self, number: int, h: Tensor) -> Tensor:
        """The output of an encoder block, which is also its skip."""
        return h

    def steer(self, skips: list[Tensor]) -> list[Tensor]:
        """The encoder's outputs, as the decoder is to receive them."""
        return skips

    def join(self, h: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        """The two halves of a decoder block's input."""
        return h, skip


PLAIN = Variation()


@dataclass(frozen=True)
class Chain(Variation):
    """Several variations, each acting on the result of those before it."""

    links: Sequence[Variation]

    def prompts(self, name: str) -> list[Tensor]:
        return [prompt for link in self.links for prompt in link.prompts(name)]

    def enter(self, number: int, h: Tensor) -> Tensor:
        for link in self.links:
            h = link.enter(number, h)
        return h

    def leave(self, number: int, h: Tensor) -> Tensor:
        for link in self.links:
            h = link.leave(number, h)
        return h

    def steer(self, skips: list[Tensor]) -> list[Tensor]:
        for link in self.links:
            skips = link.steer(skips)
        return skips

    def join(self, h: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        for link in self.links:
            h, skip = link.join(h, skip)
        return h, skip
