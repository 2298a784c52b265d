"""What the annotators' networks share."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional


class FullPrecision:
    """A config's base. Hints are thresholded, so 16-bit rounding would move their lines."""

    half_types: ClassVar[tuple[torch.dtype, ...]] = ()


class Group(nn.Module):
    """Parts under the names that a file gives them. Calling it runs them in order."""

    def __init__(self, **parts: nn.Module) -> None:
        super().__init__()
        for name, part in parts.items():
            self.add_module(name, part)

    def __getitem__(self, name: str) -> nn.Module:
        return self.get_submodule(name)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.children():
            x = part(x)
        return x


def conv(inputs: int, outputs: int, kernel: int = 3, *, bias: bool = True) -> nn.Conv2d:
    """A convolution that keeps the size."""
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)


def double(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)


def imagenet_normalised(pixels: Tensor) -> Tensor:
    """From RGB between 0 and 255."""
    mean = pixels.new_tensor([0.485, 0.456, 0.406])
    deviation = pixels.new_tensor([0.229, 0.224, 0.225])
    return (pixels / 255 - mean[:, None, None]) / deviation[:, None, None]
