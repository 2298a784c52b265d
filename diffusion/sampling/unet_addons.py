"""FreeU (Si et al., 2023) and Kohya's deep shrink."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from diffusion.networks.variations import Variation, resized, resized_like
from diffusion.resize import Method
from diffusion.sampling.addons import Addon


@dataclass(frozen=True, eq=False)
class FreeU(Addon):
    widths: tuple[int, int]
    """It acts wherever the decoder's running value has one of these."""
    backbones: tuple[float, float]
    """For each width, the factor of the first half of the running value's channels."""
    skips: tuple[float, float]
    """For each width, the factor of the skip's lowest frequencies."""
    adaptive: bool
    """The backbone's factor is reached only where its mean is highest."""

    def variation(self, sides: list[int]) -> Variation:
        gains = torch.tensor([self.backbones, self.skips]).T.repeat(len(sides), 1, 1) - 1
        return _Rebalancing(self.widths, self.adaptive, tensors={"gains": gains})


@dataclass(frozen=True)
class _Rebalancing(Variation):
    widths: tuple[int, int]
    adaptive: bool

    def join(self, h: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        if h.shape[-1] not in self.widths:
            return h, skip
        gains = self.tensors["gains"][:, self.widths.index(h.shape[-1]), :, None, None, None]
        gain, skip_gain = gains.unbind(1)
        if self.adaptive:
            mean = h.mean(-1, keepdim=True, dtype=torch.float32)
            rise = mean - mean.amin((1, 2), keepdim=True)
            gain = (gain * rise / rise.amax((1, 2), keepdim=True).clamp_min(1e-12)).to(h.dtype)
        first, second = h.tensor_split([h.shape[-1] // 2], dim=-1)
        h = torch.cat([first.addcmul(first, gain), second], dim=-1)
        return h, skip.addcmul(_lowest_frequencies(skip), skip_gain)


def _lowest_frequencies(x: Tensor) -> Tensor:
    """The part made of at most one cycle each way. So few waves need no Fourier transform."""
    down, across = (
        torch.arange(min(side, 2), device=x.device)[:, None]
        * torch.arange(side, device=x.device)
        * (math.tau / side)
        for side in x.shape[1:3]
    )
    phases = (down[:, None, :, None] + across[:, None]).flatten(2).flatten(0, 1)
    waves = torch.cat([phases.cos(), phases.sin()])
    amplitudes = waves @ x.flatten(1, 2).float() / waves.shape[1]
    return (waves.T @ amplitudes).view(x.shape).to(x.dtype)


@dataclass(frozen=True, eq=False)
class Downscale(Addon):
    """The UNet's inner blocks see a smaller picture, nearer the size that they were trained at."""

    block: int
    factor: float
    after_skip: bool
    down: Method
    up: Method

    def variation(self, sides: list[int]) -> Variation:
        return _Shrinking(self.block, self.factor, self.after_skip, self.down, self.up)


@dataclass(frozen=True)
class _Shrinking(Variation):
    block: int
    factor: float
    after_skip: bool
    down: Method
    up: Method

    def enter(self, number: int, h: Tensor) -> Tensor:
        return self._shrunk(h) if self.after_skip and number == self.block + 1 else h

    def leave(self, number: int, h: Tensor) -> Tensor:
        return self._shrunk(h) if not self.after_skip and number == self.block else h

    def join(self, h: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        return resized_like(h, skip, self.up), skip

    def _shrunk(self, h: Tensor) -> Tensor:
        height, width = (max(round(side * (1 / self.factor)), 1) for side in h.shape[1:3])
        return resized(h, height, width, self.down)
