"""ControlNet: a copy of the UNet's encoder that also sees a hint."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from diffusion.networks.denoising import Prepared
from diffusion.networks.unet import Encoder, UNetConfig
from diffusion.runtime.layers import Conv, Linear


class ControlNetwork(nn.Module, ABC):
    """Computes a residual for each of a UNet's skips, and one for its middle block."""

    @abstractmethod
    def prepare(self, hint: Tensor, context: Tensor, label: Tensor | None = None) -> Prepared:
        """`hint` is [pictures, height, width, channels] in pixels; the rest is as for the UNet."""

    @abstractmethod
    def forward(self, x: Tensor, timestep: Tensor, prepared: Prepared) -> list[Tensor]:
        """A residual that no condition affects may have one row a picture."""


@dataclass(frozen=True)
class ControlNetConfig:
    half_types: ClassVar[tuple[torch.dtype, ...]] = UNetConfig.half_types

    unet: UNetConfig = field(default_factory=UNetConfig)
    """Only its encoder and middle matter."""
    hint_channels: int = 3
    hint_widths: tuple[int, ...] = (16, 32, 96, 256)
    """The hint is halved between each two."""

    def build(self) -> "ControlledEncoder":
        return ControlledEncoder(self)


def _hint_layers(config: ControlNetConfig) -> Iterator[nn.Module]:
    yield from (Conv(config.hint_channels, config.hint_widths[0]), nn.SiLU())
    for width, wider in pairwise(config.hint_widths):
        yield from (Conv(width, width), nn.SiLU(), Conv(width, wider, stride=2), nn.SiLU())
    yield Conv(config.hint_widths[-1], config.unet.widths[0])


class ControlledEncoder(ControlNetwork):
    file_names: ClassVar = {"encoder": "", "middle_block_out": "middle_block_out.0"}

    def __init__(self, config: ControlNetConfig) -> None:
        super().__init__()
        self.encoder = Encoder(config.unet)
        self.input_hint_block = nn.Sequential(*_hint_layers(config))
        widths = config.unet.skip_widths
        self.zero_convs = nn.ModuleList(
            nn.Sequential(Linear(width, width, pointwise=True)) for width in widths
        )
        self.middle_block_out = Linear(widths[-1], widths[-1], pointwise=True)

    def prepare(self, hint: Tensor, context: Tensor, label: Tensor | None = None) -> Prepared:
        return self.encoder.prepare(context, label) | {"hint": self.input_hint_block(hint)}

    def forward(self, x: Tensor, timestep: Tensor, prepared: Prepared) -> list[Tensor]:
        outputs, _ = self.encoder(x, timestep, prepared, prepared["hint"])
        layers = (*self.zero_convs, self.middle_block_out)
        return [layer(output) for layer, output in zip(layers, outputs, strict=True)]
