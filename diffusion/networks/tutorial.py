"""Diffusion at its simplest: a network that makes a picture one sixteenth less noisy.

Pictures are [batch, 32, 32, RGB], from -1 to 1. Step 0 is pure noise and step 16 the picture.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, relu

from diffusion.runtime.kernels.plain import channels_first, channels_last
from diffusion.runtime.layers import Conv, LayerNorm, Linear

STEPS = 16
SIZE = 32
_WIDTH, _TIME_WIDTH = 128, 192


def mix(picture: Tensor, noise: Tensor, step: Tensor) -> Tensor:
    """The forward process: each row of `picture`, as it looks at its step."""
    return noise.lerp(picture, (step / STEPS).view(-1, 1, 1, 1))


@dataclass(frozen=True)
class TutorialConfig:
    # Each output is the next input, so rounding would build up.
    half_types: ClassVar[tuple[torch.dtype, ...]] = ()

    def build(self) -> "TutorialDenoiser":
        return TutorialDenoiser()


def _dense(in_width: int, width: int) -> nn.Sequential:
    return nn.Sequential(Linear(in_width, width), LayerNorm(width, eps=1e-3), nn.ReLU())


class Block(nn.Module):
    """Two convolutions, of which the step turns the second up or down."""

    def __init__(self, in_width: int) -> None:
        super().__init__()
        self.plain = Conv(in_width, _WIDTH)
        self.gated = Conv(in_width, _WIDTH)
        self.gate = Linear(_TIME_WIDTH, _WIDTH)
        self.norm = LayerNorm(_WIDTH, eps=1e-3)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        gate = self.gate(time)[:, None, None]
        return relu(self.norm(relu(self.plain(x)) + relu(self.gated(x)) * gate))


class TutorialDenoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = _dense(1, _TIME_WIDTH)
        self.down = nn.ModuleList(Block(width) for width in (3, _WIDTH, _WIDTH, _WIDTH))
        self.middle = nn.Sequential(_dense(16 * _WIDTH + _TIME_WIDTH, 128), _dense(128, 16 * 32))
        self.up = nn.ModuleList(Block(width + _WIDTH) for width in (32, _WIDTH, _WIDTH, _WIDTH))
        self.out = Linear(_WIDTH, 3, pointwise=True)
        for module in self.modules():
            if isinstance(module, Linear | Conv):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor, step: Tensor) -> Tensor:
        """From the pictures at `step` to the same pictures one step later."""
        time = self.time(step.to(x.dtype)[:, None])
        skips: list[Tensor] = []
        for block in self.down:
            if skips:
                x = channels_last(max_pool2d(channels_first(x), 2))
            skips.append(x := block(x, time))
        x = self.middle(torch.cat([x.flatten(1), time], dim=1)).view(-1, 4, 4, 32)
        for block in self.up:
            x = block(torch.cat([x, skips.pop()], dim=-1), time)
            if skips:
                x = channels_last(interpolate(channels_first(x), scale_factor=2))
        return self.out.forward(x)

    @torch.no_grad()
    def sample(self, noise: Tensor) -> Tensor:
        """All 17 stages of each picture: [batch, step, height, width, RGB]."""
        stages = [noise]
        for step in range(STEPS):
            stages.append(self(stages[-1], noise.new_full((len(noise),), step)))
        return torch.stack(stages, dim=1)


def stretched(pictures: Tensor) -> Tensor:
    """Each picture from its own minimum (0) to its maximum (1), so that noise is not clipped."""
    pictures = pictures.float() - pictures.amin((-3, -2, -1), keepdim=True)
    return pictures / pictures.amax((-3, -2, -1), keepdim=True).clamp_min(1e-6)
