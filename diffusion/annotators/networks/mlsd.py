"""Mobile line segment detection (Gu et al., 2022), the large model."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.annotators.networks.common import FullPrecision, Group, conv, double

# MobileNetV2's expansion, width, repeats and first stride.
STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1))
TAPS = (1, 3, 6, 10, 13)
WIDTH = 64


@dataclass(frozen=True)
class MlsdConfig(FullPrecision):
    def build(self) -> "Mlsd":
        return Mlsd()


class MobileConv(nn.Sequential):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> None:
        padding = kernel // 2 if stride == 1 else 0
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU6(inplace=True),
        )
        self.strided = stride > 1

    def forward(self, x: Tensor) -> Tensor:
        # The weights come from TensorFlow, which pads a strided convolution on two sides only.
        x = functional.pad(x, (0, 1, 0, 1)) if self.strided else x
        for layer in self:
            x = layer(x)
        return x


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        self.conv = nn.Sequential(
            *([MobileConv(inputs, hidden, 1)] if expansion > 1 else []),
            MobileConv(hidden, hidden, 3, stride, groups=hidden),
            conv(hidden, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.adds_input = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return x + y if self.adds_input else y


def unit(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Join(nn.Module):
    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.conv1 = unit(coarse, WIDTH, 1)
        self.conv2 = unit(fine, WIDTH, 1)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        coarse = self.conv1(coarse)
        same_size = coarse.shape[2:] == fine.shape[2:]
        return torch.cat([self.conv2(fine), coarse if same_size else double(coarse)], 1)


class Blend(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = unit(2 * WIDTH, 2 * WIDTH, 3)
        self.conv2 = unit(2 * WIDTH, WIDTH, 3)

    def forward(self, x: Tensor) -> Tensor:
        blended: Tensor = self.conv2(self.conv1(x) + x)
        return blended


class Mlsd(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = 32
        features = nn.ModuleList([MobileConv(4, width, 3, stride=2)])
        for expansion, outputs, repeats, stride in STAGES:
            for i in range(repeats):
                features.append(InvertedResidual(width, outputs, expansion, 1 if i else stride))
                width = outputs
        self.backbone = Group(features=features)
        for number, (_, fine, _, _) in zip(range(15, 23, 2), STAGES[-2::-1], strict=True):
            self.add_module(f"block{number}", Join(fine, width))
            self.add_module(f"block{number + 1}", Blend())
            width = WIDTH
        self.block23 = Group(
            conv1=unit(WIDTH, WIDTH, 3, dilation=5),
            conv2=unit(WIDTH, WIDTH, 3),
            conv3=conv(WIDTH, 16, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """At half size: the logit of a segment's centre, the offsets of its ends, four more."""
        x = functional.pad(pixels, (0, 0, 0, 0, 0, 1), value=1) / 127.5 - 1
        x = x.contiguous(memory_format=torch.channels_last)
        taps = []
        for index, layer in enumerate(self.backbone["features"].children()):
            x = layer(x)
            if index in TAPS[:-1]:
                taps.append(x)
        for number in range(15, 23, 2):
            x = self.get_submodule(f"block{number}")(taps.pop(), x)
            x = self.get_submodule(f"block{number + 1}")(x)
        return self.block23(x)[:, 7:]
