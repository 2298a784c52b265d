"""T2I-Adapter (Mou et al., 2023): features of the hint alone, for the UNet's encoder."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.networks.unet import UNetConfig
from diffusion.runtime.kernels.plain import channels_first, channels_last
from diffusion.runtime.layers import Conv, Linear


@dataclass(frozen=True)
class AdapterConfig:
    half_types: ClassVar[tuple[torch.dtype, ...]] = UNetConfig.half_types

    hint_channels: int = 3
    widths: tuple[int, ...] = (320, 640, 1280, 1280)
    blocks: int = 2
    """Residual blocks for each of the widths."""
    kernel: int = 1
    """The size of a block's second convolution, and of one that changes the width."""
    xl: bool = False
    learned_halving: bool = False
    light: bool = False
    """Blocks work at a quarter of the width."""

    @property
    def patch(self) -> int:
        """The side of the squares of pixels that the first layer takes as channels."""
        return 16 if self.xl else 8

    @property
    def places(self) -> tuple[int, ...]:
        """The encoder blocks whose outputs get the features."""
        return (3, 5, 8, 9) if self.xl else (2, 5, 8, 11)

    def build(self) -> "Adapter":
        return Adapter(self)


class _Pool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        odd = (x.shape[1] % 2, x.shape[2] % 2)  # The UNet's halving rounds up.
        padded = functional.pad(x, (0, 0, odd[1], 0, odd[0], 0))
        return channels_last(functional.avg_pool2d(channels_first(padded), 2)).contiguous()


def _conv(in_width: int, width: int, kernel: int) -> Conv:
    return Conv(in_width, width, kernel, padding=kernel // 2)


class _Block(nn.Module):
    file_names: ClassVar = {"halve": "down_opt.op"}

    def __init__(self, in_width: int, width: int, kernel: int, halve: nn.Module | None = None):
        super().__init__()
        self.halve = halve or nn.Identity()
        self.in_conv = _conv(in_width, width, kernel) if in_width != width else nn.Identity()
        self.block1 = Conv(width, width)
        self.block2 = _conv(width, width, kernel)

    def forward(self, x: Tensor) -> Tensor:
        x = self.in_conv(self.halve(x))
        return self.block2.forward(self.block1(x).relu(), residual=x)


class _LightLevel(nn.Sequential):
    def __init__(self, in_width: int, width: int, config: AdapterConfig, halve: nn.Module | None):
        super().__init__()
        inner = width // 4
        self.halve = halve or nn.Identity()
        self.in_conv = Linear(in_width, inner, pointwise=True)
        self.body = nn.Sequential(
            *(_Block(inner, inner, config.kernel) for _ in range(config.blocks))
        )
        self.out_conv = Linear(inner, width, pointwise=True)


class Adapter(nn.Module):
    def __init__(self, config: AdapterConfig) -> None:
        super().__init__()
        self.patch = config.patch
        in_width = config.hint_channels * config.patch**2
        self.conv_in: nn.Module = nn.Identity()
        if not config.light:
            self.conv_in, in_width = Conv(in_width, config.widths[0]), config.widths[0]
        self.body = nn.ModuleList()
        for level, width in enumerate(config.widths):
            halve: nn.Module | None = None
            if level == 2 if config.xl else level > 0:
                halve = Conv(in_width, in_width, stride=2) if config.learned_halving else _Pool()
            if config.light:
                self.body.append(_LightLevel(in_width, width, config, halve))
            else:
                self.body.append(_Block(in_width, width, config.kernel, halve))
                self.body.extend(
                    _Block(width, width, config.kernel) for _ in range(config.blocks - 1)
                )
            in_width = width
        self.period = len(self.body) // len(config.widths)

    def forward(self, hint: Tensor) -> list[Tensor]:
        """A feature for each level, from [pictures, height, width, channels] in pixels."""
        patches = functional.pixel_unshuffle(channels_first(hint), self.patch)
        outputs = [self.conv_in(channels_last(patches).contiguous())]
        for part in self.body:
            outputs.append(part(outputs[-1]))
        return outputs[self.period :: self.period]
