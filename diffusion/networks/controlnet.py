"""ControlNet: a copy of the UNet's encoder that also sees a hint."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from diffusion.networks.denoising import Prepared
from diffusion.networks.unet import Encoder, UNetConfig
from diffusion.runtime.layers import Conv, Linear


@dataclass(frozen=True, eq=False)
class Task:
    """Which kind of hint a UniControl network is given."""

    number: int
    embedding: Tensor
    """[1, width]: the text encoder's output for the start token."""
    version: Literal["1.0", "1.1"] = "1.1"
    """The two versions' files have the same keys and shapes."""


class ControlNetwork(nn.Module, ABC):
    """Computes a residual for each of a UNet's skips, and one for its middle block."""

    file_names: ClassVar = {"encoder": "", "middle_block_out": "middle_block_out.0"}

    def __init__(self, unet: UNetConfig) -> None:
        super().__init__()
        self.encoder = Encoder(unet)
        self.zero_convs = nn.ModuleList(
            nn.Sequential(Linear(width, width, pointwise=True)) for width in unet.skip_widths
        )
        self.middle_block_out = Linear(unet.widths[-1], unet.widths[-1], pointwise=True)

    @abstractmethod
    def prepare(
        self, hint: Tensor, context: Tensor, label: Tensor | None = None, task: Task | None = None
    ) -> Prepared:
        """`hint` is [pictures, height, width, channels] in pixels; the rest is as for the UNet."""

    def forward(
        self, x: Tensor, timestep: Tensor, prepared: Prepared, depth: int | None = None
    ) -> list[Tensor]:
        """All residuals or the first `depth`. One that no condition affects has a row a picture."""
        outputs, _ = self.encoder(x, timestep, prepared, depth=depth)
        layers = (*self.zero_convs, self.middle_block_out)
        return [layers[n](output) for n, output in enumerate(self.modulated(outputs, prepared))]

    def modulated(self, outputs: list[Tensor], prepared: Prepared) -> list[Tensor]:
        return outputs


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
    def __init__(self, config: ControlNetConfig) -> None:
        super().__init__(config.unet)
        self.input_hint_block = nn.Sequential(*_hint_layers(config))

    def prepare(
        self, hint: Tensor, context: Tensor, label: Tensor | None = None, task: Task | None = None
    ) -> Prepared:
        return self.encoder.prepare(context, label) | {"hint": self.input_hint_block(hint)}
