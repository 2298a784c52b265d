"""The UNet of SD1, SD2 and SDXL, which differ only in their configuration."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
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
from diffusion.networks.variations import PLAIN, Variation
from diffusion.runtime.layers import Conv, GroupNorm, Linear, UpsampleConv, sinusoids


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

    @property
    def output_widths(self) -> list[int]:
        """Of the encoder's outputs: the skips, and then the middle block's."""
        return [*self.skip_widths, self.widths[-1]]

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
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        variation: Variation = PLAIN,
        depth: int | None = None,
    ) -> tuple[list[Tensor], Tensor]:
        """Every block's output, or the first `depth` of them, and the time embedding.

        Early outputs may have a row a picture.
        """
        embedding = self.time_embed(sinusoids(timestep, self.width).to(x.dtype))
        x = self.conv_in(x, residual=prepared.get("hint"))
        if (label := prepared.get("label")) is not None:
            x, embedding = widen(x, len(label)), widen(embedding, len(label)) + label
        text = prepared.get("encoder_text")
        embedding = widen(functional.silu(embedding), len(x if text is None else text))
        signals = Signals(self.stack.time(embedding), text, variation.prompts("encoder_text"))
        outputs = [x]
        for number, block in islice(enumerate(self.stack.blocks, 1), depth and depth - 1):
            x = variation.leave(number, block(variation.enter(number, x), signals))
            outputs.append(x)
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
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        variation: Variation = PLAIN,
    ) -> Tensor:
        return self.inspect(x, timestep, prepared, variation)[0]

    def inspect(
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        variation: Variation = PLAIN,
        *,
        taps: Collection[int] = (),
        finish: bool = True,
    ) -> tuple[Tensor, list[AttentionFeatures]]:
        """The prediction, and the features of the output blocks that `taps` numbers.

        Gradients stop at the last tap. So does everything, unless `finish` is set; the first
        result is then that block's output.
        """
        skips, signals = self._descend(x, timestep, prepared, variation)
        features: list[AttentionFeatures] = []
        h, tapping = skips.pop(), replace(signals, features=features)
        for number in range(len(skips)):
            h = self._climb(h, skips, tapping if number in taps else signals, variation)
            if number == max(taps, default=None):
                if not finish:
                    return h, features
                h, skips = h.detach(), [skip.detach() for skip in skips]
        return self.conv_out(self.norm_out(h)), features

    def split(
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        variation: Variation,
        depth: int,
        deep: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The prediction, and what comes up from below the outermost `depth` skips.

        If that is given as `deep`, nothing below them runs.
        """
        skips, signals = self._descend(
            x, timestep, prepared, variation, None if deep is None else depth
        )
        h = skips.pop() if deep is None else deep
        while len(skips) > depth:
            h = self._climb(h, skips, signals, variation)
        deep = h
        while skips:
            h = self._climb(h, skips, signals, variation)
        return self.conv_out(self.norm_out(h)), deep

    def _descend(
        self,
        x: Tensor,
        timestep: Tensor,
        prepared: Prepared,
        variation: Variation,
        depth: int | None = None,
    ) -> tuple[list[Tensor], Signals]:
        """All that the decoder reads."""
        skips, embedding = self.encoder(x, timestep, prepared, variation, depth)
        text = prepared["decoder_text"]
        time = self.decoder.time(widen(embedding, len(text)))
        return variation.steer(skips), Signals(time, text, variation.prompts("decoder_text"))

    def _climb(
        self, h: Tensor, skips: list[Tensor], signals: Signals, variation: Variation
    ) -> Tensor:
        """Takes the last skip off the list, and runs the block that reads it."""
        block, rows = self.decoder.blocks[-len(skips)], len(signals.time)
        h = torch.cat(variation.join(widen(h, rows), widen(skips.pop(), rows)), dim=-1)
        result: Tensor = block(h, signals, tuple(skips[-1].shape[1:3]) if skips else None)
        return result
