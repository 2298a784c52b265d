"""IP-Adapter (Ye et al., 2023): from CLIP's view of a picture to keys and values for a UNet."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from diffusion.networks.unet import UNetConfig
from diffusion.runtime.layers import Attention, LayerNorm, Linear

HEAD_WIDTH = 64


@dataclass(frozen=True)
class ResamplerConfig:
    width: int
    attention_width: int
    hidden_width: int
    layers: int


@dataclass(frozen=True)
class IpAdapterConfig:
    half_types: ClassVar[tuple[torch.dtype, ...]] = UNetConfig.half_types

    vision_width: int
    context_width: int
    tokens: int
    layer_widths: tuple[int, ...]
    """Of the UNet's transformer layers: the input blocks', the output blocks', the middle's."""
    resampler: ResamplerConfig | None = None
    """Plus models have one, and read CLIP's patches. The others read its pooled output."""

    def build(self) -> "PictureProjector":
        return PictureProjector(self)


class _Expander(nn.Module):
    def __init__(self, config: IpAdapterConfig) -> None:
        super().__init__()
        self.tokens = config.tokens
        self.proj = Linear(config.vision_width, config.tokens * config.context_width)
        self.norm = LayerNorm(config.context_width)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.norm.forward(self.proj(pooled).unflatten(-1, (self.tokens, -1)))


class _ResamplerLayer(nn.Module):
    file_names: ClassVar = {
        "patch_norm": "0.norm1",
        "latent_norm": "0.norm2",
        "query": "0.to_q",
        "key_value": "0.to_kv",
        "out": "0.to_out",
        "feed_forward": "1",
    }

    def __init__(self, config: ResamplerConfig) -> None:
        super().__init__()
        width, inner = config.width, config.attention_width
        self.patch_norm, self.latent_norm = LayerNorm(width), LayerNorm(width)
        self.query = Linear(width, inner, bias=False)
        self.key_value = Linear(width, 2 * inner, bias=False)
        self.attend = Attention(inner // HEAD_WIDTH)
        self.out = Linear(inner, width, bias=False)
        self.feed_forward = nn.Sequential(
            LayerNorm(width),
            Linear(width, config.hidden_width, bias=False),
            nn.GELU(),
            Linear(config.hidden_width, width, bias=False),
        )

    def forward(self, latents: Tensor, patches: Tensor) -> Tensor:
        h = self.latent_norm(latents)
        key, value = self.key_value(torch.cat([self.patch_norm(patches), h], 1)).chunk(2, dim=-1)
        latents = self.out.forward(self.attend(self.query(h), key, value), residual=latents)
        update: Tensor = self.feed_forward(latents)
        return latents + update


class _Resampler(nn.Module):
    def __init__(self, config: IpAdapterConfig, sizes: ResamplerConfig) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.zeros(1, config.tokens, sizes.width))
        self.proj_in = Linear(config.vision_width, sizes.width)
        self.layers = nn.ModuleList(_ResamplerLayer(sizes) for _ in range(sizes.layers))
        self.proj_out = Linear(sizes.width, config.context_width)
        self.norm_out = LayerNorm(config.context_width)

    def forward(self, patches: Tensor) -> Tensor:
        latents, patches = self.latents.repeat(len(patches), 1, 1), self.proj_in(patches)
        for layer in self.layers:
            latents = layer(latents, patches)
        return self.norm_out.forward(self.proj_out(latents))


class PictureProjector(nn.Module):
    def __init__(self, config: IpAdapterConfig) -> None:
        super().__init__()
        sizes = config.resampler
        self.image_proj = _Resampler(config, sizes) if sizes else _Expander(config)
        # Files count self-attention too, which has no weights here.
        parts = {
            f"ip_adapter.{2 * number + 1}.to_{part}_ip": width
            for number, width in enumerate(config.layer_widths)
            for part in "kv"
        }
        self.layers = Linear(config.context_width, parts, bias=False)

    def forward(self, seen: Tensor) -> Tensor:
        """[pictures, tokens, columns]: each layer's keys, then its values."""
        return self.layers.forward(self.image_proj(seen))
