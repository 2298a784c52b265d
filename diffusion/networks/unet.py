"""The UNet of SD1, SD2 and SDXL, which differ only in their configuration."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.networks.denoising import DenoisingNetwork, Prepared, widen
from diffusion.networks.unet_blocks import (
    AttentionFeatures,
    Block,
    ResBlock,
    Signals,
    SpatialTransformer,
    Stack,
)
from diffusion.runtime.layers import Conv, GroupNorm, Linear, UpsampleConv, sinusoids

Steer = Callable[[list[Tensor]], list[Tensor]]
"""Changes the encoder's outputs: the skips in order, then the middle block's."""


@dataclass(frozen=True)
class UNetConfig:
    """The defaults are SD1's. A depth counts the transformer layers after a residual block."""

    half_types: ClassVar[tuple[torch.dtype, ...]] = (torch.float16, torch.bfloat16)

    in_channels: int = 4
    out_channels: int = 4
    widths: tuple[int, ...] = (320, 640, 1280, 1280)
    encoder_depths: tuple[tuple[int, ...], ...] = ((1, 1), (1, 1), (1, 1), (0, 0))
    middle_depth: int = 1
    """At 0, the middle is one residual block."""
    decoder_depths: tuple[tuple[int, ...], ...] = ((0, 0, 0), (1, 1, 1), (1, 1, 1), (1, 1, 1))
    """From the deepest level outwards."""
    context_width: int = 768
    label_width: int = 0
    heads: int | None = 8
    """Without a count, each head has `head_width` channels."""
    head_width: int = 64
    linear_projections: bool = False
    """Files hold the transformers' outer projections as matrices, not as 1x1 convolutions."""
    groups: int = 32

    @property
    def time_width(self) -> int:
        return 4 * self.widths[0]

    @property
    def skip_widths(self) -> list[int]:
        widths = [self.widths[0]]
        for width, depths in zip(self.widths, self.encoder_depths, strict=True):
            widths += [width] * (len(depths) + 1)
        return widths[:-1]

    def build(self) -> "UNet":
        return UNet(self)


def _parts(config: UNetConfig, in_width: int, width: int, depth: int) -> list[nn.Module]:
    parts: list[nn.Module] = [ResBlock(in_width, width, config.groups)]
    if depth:
        heads = config.heads or width // config.head_width
        pointwise = not config.linear_projections
        parts.append(SpatialTransformer(width, heads, depth, config.groups, pointwise))
    return parts


def _encoder_blocks(config: UNetConfig) -> Iterator[Block]:
    in_width = config.widths[0]
    for level, (width, depths) in enumerate(zip(config.widths, config.encoder_depths, strict=True)):
        if level:
            yield Block([], ("op", Conv(in_width, in_width, stride=2)))
        for depth in depths:
            yield Block(_parts(config, in_width, width, depth))
            in_width = width


def _middle_block(config: UNetConfig) -> Block:
    width = config.widths[-1]
    parts = _parts(config, width, width, config.middle_depth)
    return Block(parts + _parts(config, width, width, 0) if config.middle_depth else parts)


def _decoder_blocks(config: UNetConfig) -> Iterator[Block]:
    in_width, skip_widths = config.widths[-1], config.skip_widths
    for width, depths in zip(reversed(config.widths), config.decoder_depths, strict=True):
        for count, depth in enumerate(depths, 1):
            parts = _parts(config, in_width + skip_widths.pop(), width, depth)
            enlarges = count == len(depths) and skip_widths
            yield Block(parts, ("conv", UpsampleConv(width)) if enlarges else None)
            in_width = width


def _embedder(in_width: int, width: int) -> nn.Sequential:
    return nn.Sequential(Linear(in_width, width), nn.SiLU(), Linear(width, width))


class Encoder(nn.Module):
    """The embeddings, input blocks and middle block: all that a ControlNet copies."""

    file_names: ClassVar = {"conv_in": "input_blocks.0.0", "label_emb": "label_emb.0", "stack": ""}

    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.width = config.widths[0]
        self.time_embed = _embedder(self.width, config.time_width)
        self.label_emb = (
            _embedder(config.label_width, config.time_width) if config.label_width else None
        )
        self.conv_in = Conv(config.in_channels, self.width)
        blocks = {f"input_blocks.{n}": block for n, block in enumerate(_encoder_blocks(config), 1)}
        blocks["middle_block"] = _middle_block(config)
        self.stack = Stack(blocks, config.time_width, config.context_width)

    def prepare(self, context: Tensor, label: Tensor | None) -> Prepared:
        prepared = {}
        if self.stack.text is not None:
            prepared["encoder_text"] = self.stack.text(context)
        if self.label_emb is not None:
            prepared["label"] = self.label_emb(label)
        return prepared

    def forward(
        self, x: Tensor, timestep: Tensor, prepared: Prepared, hint: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """Every block's output, and the time embedding. Early outputs may have a row a picture."""
        embedding = self.time_embed(sinusoids(timestep, self.width).to(x.dtype))
        x = self.conv_in(x, residual=hint)
        if (label := prepared.get("label")) is not None:
            x, embedding = widen(x, len(label)), widen(embedding, len(label)) + label
        text = prepared.get("encoder_text")
        embedding = widen(functional.silu(embedding), len(x if text is None else text))
        signals = Signals(self.stack.time(embedding), text)
        outputs = [x]
        for block in self.stack.blocks:
            outputs.append(block(outputs[-1], signals))
        return outputs, embedding


class UNet(DenoisingNetwork):
    file_names: ClassVar = {"encoder": "", "decoder": "", "norm_out": "out.0", "conv_out": "out.2"}

    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.encoder = Encoder(config)
        blocks = {f"output_blocks.{n}": block for n, block in enumerate(_decoder_blocks(config))}
        self.decoder = Stack(blocks, config.time_width, config.context_width)
        self.norm_out = GroupNorm(config.groups, config.widths[0], 1e-5, silu=True)
        self.conv_out = Conv(config.widths[0], config.out_channels)

    def prepare(self, context: Tensor, label: Tensor | None = None) -> Prepared:
        assert self.decoder.text is not None
        return self.encoder.prepare(context, label) | {"decoder_text": self.decoder.text(context)}

    def forward(
        self, x: Tensor, timestep: Tensor, prepared: Prepared, steer: Steer | None = None
    ) -> Tensor:
        return self.inspect(x, timestep, prepared, steer)[0]

    def inspect(
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        steer: Steer | None = None,
        *,
        taps: Collection[int] = (),
        finish: bool = True,
    ) -> tuple[Tensor, list[AttentionFeatures]]:
        """The prediction, and the features of the output blocks that `taps` numbers.

        Gradients stop at the last tap. So does everything, unless `finish` is set; the first
        result is then that block's output.
        """
        skips, embedding = self.encoder(x, timestep, prepared)
        if steer:
            skips = steer(skips)
        text = prepared["decoder_text"]
        rows = len(text)
        time = self.decoder.time(widen(embedding, rows))
        features: list[AttentionFeatures] = []
        h = widen(skips.pop(), rows)
        for number, block in enumerate(self.decoder.blocks):
            h = torch.cat([h, widen(skips.pop(), rows)], dim=-1)
            signals = Signals(time, text, features if number in taps else None)
            h = block(h, signals, tuple(skips[-1].shape[1:3]) if skips else None)
            if number == max(taps, default=None):
                if not finish:
                    return h, features
                h, skips = h.detach(), [skip.detach() for skip in skips]
        return self.conv_out(self.norm_out(h)), features
