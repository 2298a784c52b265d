"""The autoencoder between pictures and latents. Tensors are [batch, height, width, channels]."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.runtime.layers import Attention, Conv, GroupNorm, Linear, UpsampleConv

EPS = 1e-6


@dataclass(frozen=True)
class VaeConfig:
    """The defaults are those of every Stable Diffusion family."""

    # SDXL's activations overflow float16, and no shape tells its VAE from the others.
    half_types: ClassVar[tuple[torch.dtype, ...]] = (torch.bfloat16,)

    widths: tuple[int, ...] = (128, 256, 512, 512)
    blocks: int = 2
    """Residual blocks at each level of the encoder. The decoder has one more."""
    latent_channels: int = 4
    groups: int = 32
    halves: tuple[Literal["encoder", "decoder"], ...] = field(
        default=("encoder", "decoder"), repr=False
    )
    """Which to build. Most workflows only decode. Training runs store the other fields' text."""

    @property
    def cell(self) -> int:
        """Pixels to a latent cell, along each side."""
        return 1 << (len(self.widths) - 1)

    def build(self) -> "Autoencoder":
        return Autoencoder(self)


class ResBlock(nn.Module):
    def __init__(self, in_width: int, width: int, groups: int) -> None:
        super().__init__()
        self.norm1 = GroupNorm(groups, in_width, EPS, silu=True)
        self.conv1 = Conv(in_width, width)
        self.norm2 = GroupNorm(groups, width, EPS, silu=True)
        self.conv2 = Conv(width, width)
        self.nin_shortcut = (
            Linear(in_width, width, pointwise=True) if in_width != width else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        h = self.norm2(self.conv1.pending(self.norm1(x)))
        return self.conv2.forward(h, residual=self.nin_shortcut(x))


class AttentionBlock(nn.Module):
    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.norm = GroupNorm(groups, width, EPS, silu=False)
        self.qkv = Linear(width, dict.fromkeys("qkv", width), pointwise=True)
        self.attend = Attention(heads=1)
        self.proj_out = Linear(width, width, pointwise=True)

    def forward(self, x: Tensor) -> Tensor:
        h = self.attend(*self.qkv(self.norm(x)).flatten(1, 2).chunk(3, dim=-1))
        return self.proj_out.forward(h.reshape(x.shape), residual=x)


class Middle(nn.Sequential):
    file_names: ClassVar = {"0": "block_1", "1": "attn_1", "2": "block_2"}

    def __init__(self, width: int, groups: int) -> None:
        super().__init__(
            ResBlock(width, width, groups),
            AttentionBlock(width, groups),
            ResBlock(width, width, groups),
        )


class Halving(Conv):
    """Pads on the right and at the bottom only."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, stride=2, padding=0)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return super().forward(functional.pad(x, (0, 0, 0, 1, 0, 1)), residual)


class Level(nn.Sequential):
    def __init__(
        self, in_width: int, width: int, blocks: int, groups: int, resample: Conv | None
    ) -> None:
        in_widths = [in_width] + [width] * (blocks - 1)
        super().__init__(nn.Sequential(*(ResBlock(each, width, groups) for each in in_widths)))
        if resample is not None:
            self.append(resample)
        way = "down" if isinstance(resample, Halving) else "up"
        self.file_names = {"0": "block", "1": f"{way}sample.conv"}


class Encoder(nn.Sequential):
    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        widths, groups = config.widths, config.groups
        self.conv_in = Conv(3, widths[0])
        self.down = nn.Sequential()
        for level, width in enumerate(widths):
            resample = Halving(width) if level + 1 < len(widths) else None
            in_width = widths[max(level - 1, 0)]
            self.down.append(Level(in_width, width, config.blocks, groups, resample))
        self.mid = Middle(widths[-1], groups)
        self.norm_out = GroupNorm(groups, widths[-1], EPS, silu=True)
        self.conv_out = Conv(widths[-1], 2 * config.latent_channels)


class Decoder(nn.Sequential):
    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        widths, groups = config.widths, config.groups
        self.conv_in = Conv(config.latent_channels, widths[-1])
        self.mid = Middle(widths[-1], groups)
        self.up = nn.Sequential()
        for level, width in reversed(list(enumerate(widths))):
            resample = UpsampleConv(width) if level else None
            in_width = widths[min(level + 1, len(widths) - 1)]
            self.up.add_module(
                str(level), Level(in_width, width, config.blocks + 1, groups, resample)
            )
        self.norm_out = GroupNorm(groups, widths[0], EPS, silu=True)
        self.conv_out = Conv(widths[0], 3)


class Autoencoder(nn.Module):
    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        channels = config.latent_channels
        if "encoder" in config.halves:
            self.encoder = Encoder(config)
            self.quant_conv = Linear(2 * channels, 2 * channels, pointwise=True)
        if "decoder" in config.halves:
            self.post_quant_conv = Linear(channels, channels, pointwise=True)
            self.decoder = Decoder(config)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log variance, for pixels from -1 to 1."""
        mean, log_variance = self.quant_conv(self.encoder(pixels)).chunk(2, dim=-1)
        return mean, log_variance.clamp(-30, 20)

    def decode(self, latent: Tensor) -> Tensor:
        pixels: Tensor = self.decoder(self.post_quant_conv(latent))
        return pixels
