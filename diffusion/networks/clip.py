"""CLIP's text encoder, with the key names of transformers less `text_model.`."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.runtime.layers import Attention, LayerNorm, Linear, Table


@dataclass(frozen=True)
class ClipConfig:
    """The defaults are those of CLIP-L, SD1's encoder."""

    # A few channels are far larger than the rest, and bfloat16 has too few digits for them.
    half_types: ClassVar[tuple[torch.dtype, ...]] = (torch.float16,)

    width: int = 768
    layers: int = 12
    heads: int = 12
    hidden_width: int = 3072
    quick_gelu: bool = True
    pooled_width: int = 0
    """At 0 there is no pooled output."""
    vocabulary: int = 49408
    length: int = 77

    def build(self) -> "TextEncoder":
        return TextEncoder(self)


class TextLayer(nn.Module):
    file_names: ClassVar = {"out": "self_attn.out_proj", "expand": "mlp.fc1", "contract": "mlp.fc2"}

    def __init__(self, config: ClipConfig) -> None:
        super().__init__()
        width = config.width
        self.quick_gelu = config.quick_gelu
        self.layer_norm1 = LayerNorm(width)
        self.qkv = Linear(width, {f"self_attn.{part}_proj": width for part in "qkv"})
        self.attend = Attention(config.heads, causal=True)
        self.out = Linear(width, width)
        self.layer_norm2 = LayerNorm(width)
        self.expand = Linear(width, config.hidden_width)
        self.contract = Linear(config.hidden_width, width)

    def forward(self, x: Tensor) -> Tensor:
        h = self.attend(*self.qkv(self.layer_norm1(x)).chunk(3, dim=-1))
        x, h = self.layer_norm2.after_adding(x, self.out(h))
        h = self.expand(h)
        h = h * torch.sigmoid(1.702 * h) if self.quick_gelu else functional.gelu(h)
        return self.contract.forward(h, residual=x)


class TextEncoder(nn.Module):
    file_names: ClassVar = {
        "tokens": "embeddings.token_embedding",
        "positions": "embeddings.position_embedding",
        "layers": "encoder.layers",
    }

    def __init__(self, config: ClipConfig) -> None:
        super().__init__()
        self.tokens = Table(config.vocabulary, config.width)
        self.positions = Table(config.length, config.width)
        self.layers = nn.ModuleList(TextLayer(config) for _ in range(config.layers))
        self.final_layer_norm = LayerNorm(config.width)
        self.text_projection = (
            Linear(config.width, config.pooled_width, bias=False) if config.pooled_width else None
        )

    def forward(
        self,
        ids: Tensor,
        vectors: Tensor | None = None,
        *,
        depth: int | None = None,
        normalise: bool = True,
        pool_at: int | None = None,
    ) -> tuple[Tensor, ...]:
        """Encodes [rows, tokens]. Negative ids stand for the rows of `vectors`, in order.

        Returns the output of the first `depth` layers. With `pool_at`, it also returns the last
        layer's output at that token of the first row, projected. No other layer runs.
        """
        x = self.tokens(ids.clamp_min(0)).to(self.final_layer_norm.weight.dtype)
        if vectors is not None:
            x = x.masked_scatter(ids[..., None] < 0, vectors.to(x.dtype))
        x = x + self.positions.weight[: ids.shape[1]]
        layers = list(self.layers)
        depth = depth or len(layers)
        for layer in layers[:depth]:
            x = layer(x)
        context = self.final_layer_norm(x) if normalise else x
        if pool_at is None or self.text_projection is None:
            return (context,)
        x = x[:1]
        for layer in layers[depth:]:
            x = layer(x)
        return context, self.text_projection(self.final_layer_norm(x)[:, pool_at].contiguous())
