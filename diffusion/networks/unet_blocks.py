"""The blocks of the UNet. Tensors are [rows, height, width, channels]."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from diffusion.networks.denoising import widen
from diffusion.networks.variations import Prompt, masked
from diffusion.runtime.kernels.plain import Pending
from diffusion.runtime.layers import (
    Attention,
    Conv,
    GatedLinear,
    GroupNorm,
    Layer,
    LayerNorm,
    Linear,
)
from diffusion.runtime.loading import file_paths


class AttentionFeatures(NamedTuple):
    """What one transformer layer saw, as [rows, tokens, channels] with the heads unsplit."""

    keys: Tensor
    cross_queries: Tensor
    cross_keys: Tensor
    heads: int
    grid: tuple[int, int]


@dataclass(frozen=True)
class Signals:
    """The time and the text, projected for all blocks of a stack. Each reads its `columns`."""

    time: Tensor
    text: Tensor | None
    prompts: Sequence[Prompt] = ()
    features: list[AttentionFeatures] | None = None
    """If given, each transformer layer appends to it."""


class ResBlock(nn.Module):
    file_names: ClassVar = {
        "norm1": "in_layers.0",
        "conv1": "in_layers.2",
        "norm2": "out_layers.0",
        "conv2": "out_layers.3",
    }
    columns: slice

    def __init__(self, in_width: int, width: int, groups: int) -> None:
        super().__init__()
        self.width = width
        self.norm1 = GroupNorm(groups, in_width, 1e-5, silu=True)
        self.conv1 = Conv(in_width, width)
        self.norm2 = GroupNorm(groups, width, 1e-5, silu=True)
        self.conv2 = Conv(width, width)
        self.skip_connection = (
            Linear(in_width, width, pointwise=True) if in_width != width else nn.Identity()
        )

    def forward(self, x: Tensor, signals: Signals) -> Tensor:
        shift = signals.time[:: len(signals.time) // len(x), self.columns]
        h = self.norm2(self.conv1.pending(self.norm1(x)), shift)
        return self.conv2.forward(h, residual=self.skip_connection(x))


class TransformerLayer(nn.Module):
    file_names: ClassVar = {
        "self_out": "attn1.to_out.0",
        "cross_query": "attn2.to_q",
        "cross_out": "attn2.to_out.0",
        "expand": "ff.net.0.proj",
        "contract": "ff.net.2",
    }
    columns: slice

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width = width
        self.attend = Attention(heads)
        self.norm1 = LayerNorm(width)
        self.self_qkv = Linear(width, {f"attn1.to_{part}": width for part in "qkv"}, bias=False)
        self.self_out = Linear(width, width)
        self.norm2 = LayerNorm(width)
        self.cross_query = Linear(width, width, bias=False)
        self.cross_out = Linear(width, width)
        self.norm3 = LayerNorm(width)
        self.expand = GatedLinear(width, 4 * width)
        self.contract = Linear(4 * width, width)

    def forward(
        self, x: Tensor, update: Pending | None, signals: Signals, grid: tuple[int, int]
    ) -> tuple[Tensor, Pending]:
        """The stream is `x + update`, coming and going: the next norm does the addition."""
        assert signals.text is not None
        x, h = self.norm1.after_adding(x, update)
        query, key, value = self.self_qkv(h).chunk(3, dim=-1)
        x, h = self.norm2.after_adding(x, self.self_out.pending(self.attend(query, key, value)))

        # Up to the first layer that reads the text, a picture's conditions share one row.
        rows = len(signals.text)
        x, query = widen(x, rows), widen(self.cross_query(h), rows)
        text_key, text_value = signals.text[..., self.columns].chunk(2, dim=-1)
        h = self.attend(query, text_key, text_value)
        for prompt, mask in signals.prompts:
            more = self.attend(query, *prompt[..., self.columns].chunk(2, dim=-1))
            h = h + (more if mask is None else masked(more.unflatten(1, grid), mask).flatten(1, 2))
        update = self.cross_out.pending(h)
        if signals.features is not None:
            signals.features.append(
                AttentionFeatures(widen(key, rows), query, text_key, self.attend.heads, grid)
            )

        x, h = self.norm3.after_adding(x, update)
        return x, self.contract.pending(self.expand(h))


class SpatialTransformer(Layer):
    def __init__(self, width: int, heads: int, depth: int, groups: int, pointwise: bool) -> None:
        super().__init__()
        self.norm = GroupNorm(groups, width, 1e-6, silu=False)
        self.proj_in = Linear(width, width, pointwise=pointwise)
        self.transformer_blocks = nn.ModuleList(
            TransformerLayer(width, heads) for _ in range(depth)
        )
        self.proj_out = Linear(width, width, pointwise=pointwise)

    def forward(self, x: Tensor, signals: Signals) -> Tensor:
        grid = (x.shape[1], x.shape[2])
        h, update = self.proj_in(self.norm(x)).flatten(1, 2), None
        for layer in self.transformer_blocks:
            h, update = layer(h, update, signals, grid)
        assert update is not None
        h = self.kernels.add(h, update).unflatten(1, grid)
        return self.proj_out.forward(h, residual=widen(x, len(h)))


class Block(nn.Module):
    """Parts that files number from 0, of which the last may change the size."""

    def __init__(self, parts: Iterable[nn.Module], resample: tuple[str, Conv] | None = None):
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.file_names = {"parts": ""}
        self.resample = None
        if resample:
            name, self.resample = resample
            self.file_names["resample"] = f"{len(self.parts)}.{name}".rstrip(".")

    def forward(self, x: Tensor, signals: Signals, size: tuple[int, ...] | None = None) -> Tensor:
        for part in self.parts:
            x = part(x, signals)
        if self.resample is not None:
            x = self.resample(x, size)
        return x


class Stack(nn.Module):
    """Half of a UNet. One product projects the time for all of its blocks, and one the text."""

    def __init__(self, blocks: Mapping[str, Block], time_width: int, context_width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks.values())
        self.file_names = {"blocks": ""}
        self.blocks.file_names = {str(index): name for index, name in enumerate(blocks)}  # type: ignore[assignment]
        time_parts: dict[str, int] = {}
        text_parts: dict[str, int] = {}
        for module, _, path in file_paths(self.blocks):
            if isinstance(module, ResBlock):
                module.columns = _claim(time_parts, [f"{path}.emb_layers.1"], module.width)
            elif isinstance(module, TransformerLayer):
                names = [f"{path}.attn2.to_k", f"{path}.attn2.to_v"]
                module.columns = _claim(text_parts, names, module.width)
        self.time = Linear(time_width, time_parts)
        self.text = Linear(context_width, text_parts, bias=False) if text_parts else None


def _claim(parts: dict[str, int], names: list[str], width: int) -> slice:
    start = sum(parts.values())
    parts.update(dict.fromkeys(names, width))
    return slice(start, start + width * len(names))
