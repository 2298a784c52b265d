"""A picture as a second prompt, through an IP-Adapter."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.errors import DiffusionError
from diffusion.models import ALWAYS, Model, Window
from diffusion.networks.clip_vision import VisionConfig, VisionEncoder
from diffusion.networks.ip_adapter import IpAdapterConfig, PictureProjector
from diffusion.networks.variations import Prompt, Variation
from diffusion.recipe import Recipe
from diffusion.resize import crop_to_aspect, mask_batch, resize
from diffusion.runtime.engine import Engine
from diffusion.sampling.addons import Addon, unet_of

MASK_SIDE = 128
"""Masks are kept at one size, so that jobs with any mask share a captured graph."""

_MEAN = (0.48145466, 0.4578275, 0.40821073)
_DEVIATION = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class ClipVision:
    recipe: Recipe[VisionEncoder]


@dataclass(frozen=True)
class IpAdapter:
    recipe: Recipe[PictureProjector]


@dataclass(frozen=True)
class _Prompting(Variation):
    def prompts(self, name: str) -> list[Prompt]:
        return [Prompt(self.tensors[name], self.tensors.get("mask"))]


@dataclass(frozen=True, eq=False)
class PicturePrompt(Addon):
    """Keys and values as the UNet lays out its text's: a row for the pictures, one for none."""

    encoder: Tensor
    decoder: Tensor
    mask: Tensor | None = None
    """[height, width] at any size. It is stretched over the picture."""

    def variation(self, sides: list[int]) -> Variation:
        rows = [min(side, 1) for side in sides]
        tensors = {"encoder_text": self.encoder[rows], "decoder_text": self.decoder[rows]}
        if self.mask is not None:
            mask = resize(self.mask[None, None], MASK_SIDE, MASK_SIDE, "area")
            tensors["mask"] = mask.movedim(1, -1).repeat(len(sides), 1, 1, 1)
        return _Prompting(tensors=tensors)


def picture_prompt(
    engine: Engine,
    model: Model,
    adapter: IpAdapter,
    vision: ClipVision,
    pictures: Tensor,
    strength: float = 1.0,
    window: Window = ALWAYS,
    mask: Tensor | None = None,
) -> PicturePrompt:
    """All pictures of the batch make one prompt, as the words of a text do."""
    config = cast(IpAdapterConfig, adapter.recipe.config)
    inputs, outputs, middle = _layer_widths(model, adapter)
    projected = engine.run(
        adapter.recipe, PictureProjector.forward, _seen(engine, adapter, vision, pictures)
    )
    if not projected.sum().isfinite():
        raise DiffusionError(
            f"{adapter.recipe.source.name} with {vision.recipe.source.name} gave NaN. One may be "
            "damaged; if they work elsewhere, run with --precision fp32."
        )
    # Attention is linear in its values, so the strength costs a step nothing.
    factors = [torch.tensor([1, strength]).repeat_interleave(n) for n in config.layer_widths]
    projected = projected * torch.cat(factors)
    rows = torch.stack([projected[:-1].flatten(0, 1), projected[-1].repeat(len(pictures), 1)])
    first, decoder, last = rows.split([2 * sum(part) for part in (inputs, outputs, middle)], -1)
    mask = None if mask is None else mask_batch(mask).amax(0)
    return PicturePrompt(torch.cat([first, last], dim=-1), decoder, mask, window=window)


def vision_input(pictures: Tensor, side: int, crop: bool = True) -> Tensor:
    """The central squares of [batch, height, width, channels], as CLIP was trained to see them."""
    squares = pictures[..., :3].movedim(-1, 1)
    squares = crop_to_aspect(squares, side, side) if crop else squares
    pixels = functional.interpolate(squares, (side, side), mode="bicubic", antialias=True)
    mean, deviation = torch.tensor([_MEAN, _DEVIATION])[..., None, None]
    normalised: Tensor = (pixels.clamp(0, 1) - mean) / deviation
    return normalised


def _seen(engine: Engine, adapter: IpAdapter, vision: ClipVision, pictures: Tensor) -> Tensor:
    """What the adapter reads for each picture, and last what it was trained to read for none."""
    config = cast(IpAdapterConfig, adapter.recipe.config)
    clip = cast(VisionConfig, vision.recipe.config)
    width = clip.width if config.resampler else clip.pooled_width
    if width != config.vision_width:
        raise DiffusionError(
            f"{adapter.recipe.source.name} reads features {config.vision_width} wide, but those of "
            f"{vision.recipe.source.name} are {width} wide. Most adapters need CLIP ViT-H; "
            "ip-adapter_sdxl and those with vit-G in their name need ViT-bigG."
        )
    pixels = vision_input(pictures, clip.side)
    if config.resampler:
        pixels = torch.cat([pixels, torch.zeros_like(pixels[:1])])
    pooled, patches = engine.run(vision.recipe, VisionEncoder.forward, pixels)
    return patches if config.resampler else torch.cat([pooled, torch.zeros_like(pooled[:1])])


def _layer_widths(model: Model, adapter: IpAdapter) -> tuple[list[int], list[int], list[int]]:
    """Of the transformer layers in the input, output and middle blocks, which must be its own."""
    unet, config = unet_of(model), cast(IpAdapterConfig, adapter.recipe.config)
    inputs, outputs = (
        [width for width, level in zip(widths, depths, strict=True) for _ in range(sum(level))]
        for widths, depths in (
            (unet.widths, unet.encoder_depths),
            (unet.widths[::-1], unet.decoder_depths),
        )
    )
    middle = [unet.widths[-1]] * unet.middle_depth
    fits = (*inputs, *outputs, *middle) == config.layer_widths
    if not fits or config.context_width != unet.context_width:
        raise DiffusionError(
            f"{adapter.recipe.source.name} is for another kind of model than "
            f"{model.recipe.source.name} ({model.family.name}). Choose that family's IP-Adapter."
        )
    return inputs, outputs, middle
