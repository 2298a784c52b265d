"""A picture as a second prompt, through an IP-Adapter."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.control.picture_weights import BlockWeight, Stage, WeightType, block_weight
from diffusion.errors import DiffusionError, nan_error
from diffusion.models import ALWAYS, Model, Window
from diffusion.networks.clip_vision import VisionConfig, VisionEncoder
from diffusion.networks.ip_adapter import IpAdapterConfig, PictureProjector
from diffusion.networks.variations import Prompt, Variation
from diffusion.recipe import Recipe
from diffusion.resize import crop_to_aspect, fit_batch, mask_batch, resize
from diffusion.runtime.engine import Engine
from diffusion.sampling.addons import Addon, unet_of

Combining = Literal["concat", "add", "subtract", "average", "norm average"]
Scaling = Literal["V only", "K+V", "K+V w/ C penalty", "K+mean(V) w/ C penalty"]

MASK_SIDE = 128
"""Masks are kept at one size, so that jobs with any mask share a captured graph."""

_UNPENALISED_WIDTH = 1280
_MEAN = (0.48145466, 0.4578275, 0.40821073)
_DEVIATION = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class ClipVision:
    recipe: Recipe[VisionEncoder]


@dataclass(frozen=True)
class IpAdapter:
    recipe: Recipe[PictureProjector]
    vision: ClipVision | None = None
    """Its picture encoder, if the two were loaded together."""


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


class Reading(NamedTuple):
    """How pictures become a prompt. The defaults are those of the adapter's authors."""

    weight_type: WeightType = "linear"
    combining: Combining = "concat"
    scaling: Scaling = "V only"
    negative: Tensor | None = None
    """Pictures for the negative side."""
    black_is_none: bool = False
    """Without those, a plus adapter's negative side sees black instead of CLIP's mean colour."""


PLAIN_READING = Reading()


class _Layer(NamedTuple):
    stage: Stage
    block: int
    width: int


def picture_prompt(
    engine: Engine,
    model: Model,
    adapter: IpAdapter,
    vision: ClipVision,
    pictures: Tensor,
    strength: float = 1.0,
    window: Window = ALWAYS,
    mask: Tensor | None = None,
    reading: Reading = PLAIN_READING,
) -> PicturePrompt:
    """All pictures of the batch make one prompt, as the words of a text do."""
    layers = _layers(model, adapter)
    seen = torch.cat(_seen(engine, adapter, vision, pictures, reading))
    projected = engine.run(adapter.recipe, PictureProjector.forward, seen)
    if not projected.sum().isfinite():
        raise nan_error(f"{adapter.recipe.source.name} with {vision.recipe.source.name}", "One")
    parts = projected.unflatten(0, (2, -1)).split([2 * layer.width for layer in layers], dim=-1)
    blocks = len({layer.block for layer in layers})
    encoder: list[Tensor] = []
    decoder: list[Tensor] = []
    for layer, part in zip(layers, parts, strict=True):
        weight = block_weight(reading.weight_type, strength, layer.stage, layer.block, blocks)
        half = decoder if layer.stage == "output" else encoder
        half.append(_weighted(part, weight, reading.scaling).flatten(1, 2))
    mask = None if mask is None else mask_batch(mask).amax(0)
    return PicturePrompt(torch.cat(encoder, -1), torch.cat(decoder, -1), mask, window=window)


def _weighted(part: Tensor, block: BlockWeight, scaling: Scaling) -> Tensor:
    """One layer's [sides, pictures, tokens, keys and values]. Weighted now, a step pays nothing."""
    if not block.weight:
        return torch.zeros_like(part)
    if block.repels:
        part = torch.stack([torch.zeros_like(part[0]), part[0]])
    keys, values = part.chunk(2, dim=-1)
    weight = block.weight * (keys.shape[-1] / _UNPENALISED_WIDTH if "penalty" in scaling else 1)
    scaled = values.mean(2, keepdim=True) if "mean(V)" in scaling else values
    keys = keys if scaling == "V only" else keys * weight
    return torch.cat([keys, values - scaled + scaled * weight], dim=-1)


def vision_input(pictures: Tensor, side: int, crop: bool = True) -> Tensor:
    """The central squares of [batch, height, width, channels], as CLIP was trained to see them."""
    squares = pictures[..., :3].movedim(-1, 1)
    squares = crop_to_aspect(squares, side, side) if crop else squares
    pixels = functional.interpolate(squares, (side, side), mode="bicubic", antialias=True)
    mean, deviation = torch.tensor([_MEAN, _DEVIATION])[..., None, None]
    normalised: Tensor = (pixels.clamp(0, 1) - mean) / deviation
    return normalised


def feature_widths(adapter: IpAdapter, vision: ClipVision) -> tuple[int, int]:
    """Of the features that the adapter reads, and of those that the encoder would give it."""
    config = cast(IpAdapterConfig, adapter.recipe.config)
    clip = cast(VisionConfig, vision.recipe.config)
    return config.vision_width, clip.width if config.resampler else clip.pooled_width


def _seen(
    engine: Engine, adapter: IpAdapter, vision: ClipVision, pictures: Tensor, reading: Reading
) -> tuple[Tensor, Tensor]:
    """What the adapter reads on the positive side, and as many rows for the negative one."""
    read, given = feature_widths(adapter, vision)
    if read != given:
        raise DiffusionError(
            f"{adapter.recipe.source.name} reads features {read} wide, but those of "
            f"{vision.recipe.source.name} are {given} wide. Most adapters need CLIP ViT-H; "
            "ip-adapter_sdxl and those with vit-G in their name need ViT-bigG."
        )
    is_plus = cast(IpAdapterConfig, adapter.recipe.config).resampler is not None
    side = cast(VisionConfig, vision.recipe.config).side

    def features(pixels: Tensor) -> Tensor:
        pooled, patches = engine.run(vision.recipe, VisionEncoder.forward, pixels)
        return patches if is_plus else pooled

    positive = _combined(features(vision_input(pictures, side)), reading.combining)
    if reading.negative is not None:
        negative = features(vision_input(reading.negative[: len(positive)], side))
    elif is_plus:
        black = vision_input(torch.zeros(1, side, side, 3), side)
        negative = features(black if reading.black_is_none else torch.zeros_like(black))
    else:
        negative = torch.zeros_like(positive)
    return positive, fit_batch(negative, len(positive))


def _combined(features: Tensor, combining: Combining) -> Tensor:
    if len(features) == 1:
        return features
    match combining:
        case "concat":
            return features
        case "add":
            return features.sum(0, keepdim=True)
        case "subtract":
            return features[:1] - features[1:].mean(0)
        case "average":
            return features.mean(0, keepdim=True)
        case "norm average":
            return functional.normalize(features, dim=0).mean(0, keepdim=True)


def _layers(model: Model, adapter: IpAdapter) -> list[_Layer]:
    """The model's transformer layers in the adapter's order, which has the middle ones last."""
    unet, config = unet_of(model), cast(IpAdapterConfig, adapter.recipe.config)
    stages: dict[Stage, zip[tuple[int, tuple[int, ...]]]] = {
        "input": zip(unet.widths, unet.encoder_depths, strict=True),
        "middle": zip(unet.widths[-1:], [(unet.middle_depth,)], strict=True),
        "output": zip(unet.widths[::-1], unet.decoder_depths, strict=True),
    }
    blocks = [
        (stage, width, depth)
        for stage, levels in stages.items()
        for width, depths in levels
        for depth in filter(None, depths)
    ]
    layers = [
        _Layer(stage, number, width)
        for number, (stage, width, depth) in enumerate(blocks)
        for _ in range(depth)
    ]
    layers.sort(key=lambda layer: layer.stage == "middle")
    fits = tuple(layer.width for layer in layers) == config.layer_widths
    if not fits or config.context_width != unet.context_width:
        raise DiffusionError(
            f"{adapter.recipe.source.name} is for another kind of model than "
            f"{model.recipe.source.name} ({model.family.name}). Choose that family's IP-Adapter."
        )
    return layers
