"""MiDaS with the DPT-Hybrid network (Ranftl et al., 2021).

transformers has this network too, but its version only takes pictures of 384 by 384.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.annotators.networks.common import FullPrecision, Group, conv, double

GRID = 24
"""The side of the grid of learned positions."""


@dataclass(frozen=True)
class MidasConfig(FullPrecision):
    stem: int = 64
    stages: tuple[int, int, int] = (3, 4, 9)
    width: int = 768
    heads: int = 12
    taps: tuple[int, int] = (8, 11)
    features: int = 256

    def build(self) -> "Midas":
        return Midas(self)


def pad_same(x: Tensor, kernel: int, stride: int, value: float = 0.0) -> Tensor:
    """Pad as TensorFlow does: an odd pixel goes to the right and the bottom."""
    down, across = (max(kernel - (side % stride or stride), 0) for side in x.shape[2:])
    sides = (across // 2, across - across // 2, down // 2, down - down // 2)
    return functional.pad(x, sides, value=value)


class StandardisedConv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        weight = functional.layer_norm(self.weight, self.weight.shape[1:], eps=1e-8)
        kernel, stride = self.kernel_size[0], self.stride[0]
        if stride == 1:
            return functional.conv2d(x, weight, padding=kernel // 2)
        return functional.conv2d(pad_same(x, kernel, stride), weight, stride=stride)


def normed_conv(inputs: int, outputs: int, kernel: int, stride: int) -> Group:
    layer = StandardisedConv(inputs, outputs, kernel, stride)
    return Group(conv=layer, norm=nn.GroupNorm(32, outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        hidden = outputs // 4
        self.downsample = normed_conv(inputs, outputs, 1, stride) if inputs != outputs else Group()
        self.conv1 = StandardisedConv(inputs, hidden, 1)
        self.norm1 = nn.GroupNorm(32, hidden)
        self.conv2 = StandardisedConv(hidden, hidden, 3, stride)
        self.norm2 = nn.GroupNorm(32, hidden)
        self.conv3 = StandardisedConv(hidden, outputs, 1)
        self.norm3 = nn.GroupNorm(32, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(self.conv1(x)).relu_()
        y = self.norm2(self.conv2(y)).relu_()
        return torch.add(self.norm3(self.conv3(y)), self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, config: MidasConfig) -> None:
        super().__init__()
        self.stem = normed_conv(3, config.stem, 7, 2)
        self.stages = nn.ModuleList()
        inputs = config.stem
        for index, depth in enumerate(config.stages):
            outputs = config.stem * 4 * 2**index
            first = Bottleneck(inputs, outputs, 2 if index else 1)
            others = (Bottleneck(outputs, outputs, 1) for _ in range(depth - 1))
            self.stages.append(Group(blocks=nn.Sequential(first, *others)))
            inputs = outputs

    def forward(self, x: Tensor) -> list[Tensor]:
        x = functional.max_pool2d(pad_same(self.stem(x).relu_(), 3, 2, -math.inf), 3, 2)
        return [x := stage(x) for stage in self.stages]


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = Group(qkv=nn.Linear(width, 3 * width), proj=nn.Linear(width, width))
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = Group(
            fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        packed = self.attn["qkv"](self.norm1(x)).unflatten(2, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(*packed.permute(2, 0, 3, 1, 4))
        x = x + self.attn["proj"](attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(self.norm2(x)))


class Encoder(nn.Module):
    def __init__(self, config: MidasConfig) -> None:
        super().__init__()
        self.taps = config.taps
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + GRID**2, config.width))
        self.patch_embed = Group(
            backbone=ResNet(config), proj=conv(config.stem * 16, config.width, 1)
        )
        self.blocks = nn.ModuleList(
            TransformerBlock(config.width, config.heads) for _ in range(config.taps[-1] + 1)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Two convolutional maps, then two grids of tokens, each joined to the class token."""
        *maps, deepest = self.patch_embed["backbone"](x)
        grid = deepest.shape[2:]
        positions = self.pos_embed[:, 1:].mT.unflatten(2, (GRID, GRID))
        positions = functional.interpolate(positions, grid, mode="bilinear")
        patches = (self.patch_embed["proj"](deepest) + positions).flatten(2).mT
        first = (self.cls_token + self.pos_embed[:, :1]).expand(len(x), -1, -1)
        tokens = torch.cat([first, patches], 1)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.taps:
                joined = torch.cat([tokens[:, 1:], tokens[:, :1].expand_as(patches)], 2)
                maps.append(joined.unflatten(1, grid))
        return list(maps)


class Readout(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())

    def forward(self, tokens: Tensor) -> Tensor:
        projected: Tensor = self.project(tokens)
        return projected.movedim(3, 1)


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = conv(width, width)
        self.conv2 = conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv2(self.conv1(x.relu()).relu_())
        return y.add_(x)


class Fusion(nn.Module):
    def __init__(self, width: int, *, deepest: bool) -> None:
        super().__init__()
        if not deepest:
            self.resConfUnit1 = ResidualUnit(width)
        self.resConfUnit2 = ResidualUnit(width)
        self.out_conv = conv(width, width, 1)

    def forward(self, tap: Tensor, path: Tensor | None) -> Tensor:
        x = tap if path is None else path + self.resConfUnit1(tap)
        # A 1x1 convolution commutes with interpolation, and costs a quarter before it.
        return double(self.out_conv(self.resConfUnit2(x)))


class Midas(nn.Module):
    def __init__(self, config: MidasConfig) -> None:
        super().__init__()
        width, features = config.width, config.features
        halve = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.pretrained = Group(
            model=Encoder(config),
            act_postprocess3=Group(**{"0": Readout(width), "3": conv(width, width, 1)}),
            act_postprocess4=Group(**{"0": Readout(width), "3": conv(width, width, 1), "4": halve}),
        )
        self.scratch = Group(
            output_conv=nn.Sequential(
                conv(features, features // 2),
                nn.UpsamplingBilinear2d(scale_factor=2),
                conv(features // 2, 32),
                nn.ReLU(inplace=True),
                conv(32, 1, 1),
                nn.ReLU(inplace=True),
            )
        )
        for n, inputs in enumerate((config.stem * 4, config.stem * 8, width, width), 1):
            self.scratch.add_module(f"layer{n}_rn", conv(inputs, features, bias=False))
            self.scratch.add_module(f"refinenet{n}", Fusion(features, deepest=n == 4))

    def forward(self, pixels: Tensor) -> Tensor:
        """Inverse depth, up to a scale and a shift. The sides must be multiples of 32."""
        # On a CPU, group norms are precise only with channels first.
        taps = self.pretrained["model"](pixels.contiguous() / 127.5 - 1)
        path = None
        for n in (4, 3, 2, 1):
            tap = self.pretrained[f"act_postprocess{n}"](taps.pop()) if n > 2 else taps.pop()
            tap = tap.contiguous(memory_format=torch.channels_last)
            path = self.scratch[f"refinenet{n}"](self.scratch[f"layer{n}_rn"](tap), path)
        nearness: Tensor = self.scratch["output_conv"](path)
        return nearness
