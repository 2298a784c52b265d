"""Line drawings from photographs (Chan et al., 2022) and from anime (Xiang et al., 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.annotators.networks.common import FullPrecision


@dataclass(frozen=True)
class LineArtConfig(FullPrecision):
    width: int = 64

    def build(self) -> "LineArt":
        return LineArt(self.width)


@dataclass(frozen=True)
class AnimeLineArtConfig(FullPrecision):
    width: int = 64

    def build(self) -> "AnimeLineArt":
        return AnimeLineArt(self.width)


class InstanceNorm(nn.Module):
    """Keeps the channels-last layout, which convolutions like and `InstanceNorm2d` undoes.

    `GroupNorm` would too, but in that layout its CPU kernel loses every digit on a flat picture.
    """

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean((2, 3), keepdim=True)
        return x.mul_((x.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt())


def mirrored(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    return [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel)]


def activation() -> list[nn.Module]:
    return [InstanceNorm(), nn.ReLU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_block = nn.Sequential(
            *mirrored(width, width, 3),
            *activation(),
            *mirrored(width, width, 3),
            InstanceNorm(),
        )

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.conv_block(x)
        return x + change


class LineArt(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.model0 = nn.Sequential(*mirrored(3, width, 7), *activation())
        self.model1 = nn.Sequential()
        self.model2 = nn.Sequential(*(Residual(4 * width) for _ in range(3)))
        self.model3 = nn.Sequential()
        self.model4 = nn.Sequential(*mirrored(width, 1, 7))
        for n in (width, 2 * width):
            self.model1.extend([nn.Conv2d(n, 2 * n, 3, 2, 1), *activation()])
        for n in (2 * width, width):
            self.model3.extend([nn.ConvTranspose2d(2 * n, n, 3, 2, 1, 1), *activation()])

    def forward(self, pixels: Tensor) -> Tensor:
        """A drawing, dark on white, from 0 to 1."""
        x = pixels / 255
        for part in self.children():
            x = part(x)
        return x.sigmoid()


class Level(nn.Module):
    """One level of pix2pix's U-Net, with the deeper ones inside it."""

    def __init__(self, outer: int, inner: int, *deeper: int) -> None:
        super().__init__()
        middle = [InstanceNorm(), Level(inner, *deeper)] if deeper else []
        self.model = nn.Sequential(
            nn.Identity(),  # The activation's place in the file's numbering.
            nn.Conv2d(outer, inner, 4, 2, 1),
            *middle,
            nn.ReLU(),
            nn.ConvTranspose2d(inner * (2 if deeper else 1), outer, 4, 2, 1),
            InstanceNorm(),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = functional.leaky_relu(x, 0.2)
        return torch.cat([x, self.model(x)], 1)


class AnimeLineArt(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = nn.Sequential(
            nn.Conv2d(3, width, 4, 2, 1),
            Level(*(width * n for n in (1, 2, 4, 8, 8, 8, 8, 8))),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * width, 1, 4, 2, 1),
        )
        self.model = nn.ModuleDict({"model": layers})

    def forward(self, pixels: Tensor) -> Tensor:
        """A drawing, dark on white, from 0 to 1. The sides must be multiples of 256."""
        drawing: Tensor = self.model["model"](pixels / 127.5 - 1)
        return (drawing.tanh() + 1) / 2
