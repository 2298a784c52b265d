"""Holistically-nested edge detection (Xie and Tu, 2015), as retrained for ControlNet."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.annotators.networks.common import FullPrecision, conv

DEPTHS = (2, 2, 3, 3, 3)


@dataclass(frozen=True)
class HedConfig(FullPrecision):
    widths: tuple[int, ...] = (64, 128, 256, 512, 512)

    def build(self) -> "Hed":
        return Hed(self)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(width if i else inputs, width) for i in range(depth))
        self.projection = conv(width, 1, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.convs:
            x = layer(x).relu_()
        return x, self.projection(x)


class Hed(nn.Module):
    def __init__(self, config: HedConfig) -> None:
        super().__init__()
        self.norm = nn.Parameter(torch.zeros(1, 3, 1, 1))
        sizes = zip((3, *config.widths), config.widths, DEPTHS, strict=False)
        for number, size in enumerate(sizes, 1):
            self.add_module(f"block{number}", Block(*size))

    def side_outputs(self, pixels: Tensor) -> list[Tensor]:
        """Edge logits at five scales, from RGB between 0 and 255."""
        x = pixels - self.norm
        sides: list[Tensor] = []
        for block in self.children():
            x, side = block(functional.max_pool2d(x, 2) if sides else x)
            sides.append(side)
        return sides

    def forward(self, pixels: Tensor) -> Tensor:
        """The chance of an edge at each pixel."""
        sides = [
            functional.interpolate(side, pixels.shape[2:], mode="bilinear")
            for side in self.side_outputs(pixels)
        ]
        return torch.stack(sides).mean(0).sigmoid()
