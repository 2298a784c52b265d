"""The one way in which anything changes what a UNet computes, short of changing its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from torch import Tensor

from diffusion.networks.denoising import Prepared, widen
from diffusion.resize import Method, resize
from diffusion.runtime.kernels.plain import channels_first, channels_last


class Call(NamedTuple):
    """What the UNet is about to be given."""

    x: Tensor
    timestep: Tensor
    depth: int | None = None
    """How many of the encoder's outputs it will compute, if not all."""


class Prompt(NamedTuple):
    """Attended to beside the text. The results are summed."""

    projected: Tensor
    """Keys and values, laid out as the text's."""
    mask: Tensor | None = None
    """[rows, height, width, 1] at any size: its weight at each place."""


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

    def prompts(self, name: str) -> list[Prompt]:
        """Further prompts, beside the UNet's prepared text of this name."""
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

    def prompts(self, name: str) -> list[Prompt]:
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


def masked(x: Tensor, mask: Tensor) -> Tensor:
    return x * widen(resized_like(mask, x, "area"), len(x))


def resized_like(x: Tensor, other: Tensor, method: Method = "bilinear") -> Tensor:
    return resized(x, other.shape[1], other.shape[2], method)


def resized(x: Tensor, height: int, width: int, method: Method) -> Tensor:
    """For [rows, height, width, channels]. At the same size it costs nothing."""
    if x.shape[1:3] == (height, width):
        return x
    result = resize(channels_first(x).float(), height, width, method)
    return channels_last(result).to(x.dtype).contiguous()
