"""Mixing prompts, and confining them to a place or a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from torch.nn import functional

from diffusion.conditioning import Area, Condition, Conditioning
from diffusion.latent import CELL
from diffusion.models import Window
from diffusion.resize import fit_batch, mask_batch
from diffusion.sampling.fitting import OpenCondition, mask_bounds, proportional_area
from diffusion.text.chunks import CHUNK_LENGTH, MAX_CHUNKS
from graph import Range, node

from .context import Context
from .latents import LatentSide, Offset
from .ports import Fraction, Mask

MAX_CONDITIONS = 256

Strength = Annotated[float, Range(0, 10, 0.01), "Its weight where conditions overlap."]


@node("ConditioningCombine")
def conditioning_combine(
    conditioning_1: Conditioning, conditioning_2: Conditioning
) -> Conditioning:
    """Run both at every step, and average what they predict."""
    conditions = conditioning_1.conditions + conditioning_2.conditions
    if len(conditions) > MAX_CONDITIONS:
        raise ValueError(f"Over {MAX_CONDITIONS} prompts would run at every step. Combine fewer.")
    return Conditioning(conditions)


@node("ConditioningAverage")
def conditioning_average(
    context: Context,
    conditioning_to: Conditioning,
    conditioning_from: Conditioning,
    conditioning_to_strength: Annotated[Fraction, "The share of `conditioning_to`."] = 1.0,
) -> Conditioning:
    """Blend two prompts into one, token by token."""
    other = _partner(context, conditioning_to, conditioning_from)

    def blend(condition: Condition) -> Condition:
        missing = condition.context.shape[1] - other.context.shape[1]
        text = functional.pad(other.context, (0, 0, 0, missing))
        pooled = condition.pooled if other.pooled is None else other.pooled
        if condition.pooled is not None and other.pooled is not None:
            pooled = other.pooled.lerp(condition.pooled, conditioning_to_strength)
        text = text.lerp(condition.context, conditioning_to_strength)
        return replace(condition, context=text, pooled=pooled)

    return _each(conditioning_to, blend)


@node("ConditioningConcat")
def conditioning_concat(
    context: Context, conditioning_to: Conditioning, conditioning_from: Conditioning
) -> Conditioning:
    """Append one prompt to another. Their words were encoded apart, so they mingle less."""
    other = _partner(context, conditioning_to, conditioning_from)

    def append(condition: Condition) -> Condition:
        if condition.context.shape[1] + other.context.shape[1] > MAX_CHUNKS * CHUNK_LENGTH:
            raise ValueError(f"The prompts fill over {MAX_CHUNKS} windows of CLIP. Append fewer.")
        tail = fit_batch(other.context, len(condition.context))
        return replace(condition, context=torch.cat([condition.context, tail], dim=1))

    return _each(conditioning_to, append)


@node("ConditioningZeroOut")
def conditioning_zero_out(conditioning: Conditioning) -> Conditioning:
    """Replace a prompt's vectors with zeros, which SDXL takes for no prompt at all."""

    def zero(condition: Condition) -> Condition:
        pooled = None if condition.pooled is None else torch.zeros_like(condition.pooled)
        return replace(condition, context=torch.zeros_like(condition.context), pooled=pooled)

    return _each(conditioning, zero)


@node("ConditioningSetArea")
def conditioning_set_area(
    conditioning: Conditioning,
    width: LatentSide = 64,
    height: LatentSide = 64,
    x: Offset = 0,
    y: Offset = 0,
    strength: Strength = 1.0,
) -> Conditioning:
    """Paint a rectangle with this prompt, as if it were a picture of its own."""
    area = Area(y // CELL, x // CELL, height // CELL, width // CELL)
    return amended(conditioning, area=area, placement=None, strength=strength)


@node("ConditioningSetAreaPercentage")
def conditioning_set_area_percentage(
    conditioning: Conditioning,
    width: Fraction = 1.0,
    height: Fraction = 1.0,
    x: Fraction = 0.0,
    y: Fraction = 0.0,
    strength: Strength = 1.0,
) -> Conditioning:
    """Paint a rectangle, given in shares of the picture, so that it serves at any size."""
    placement = partial(proportional_area, (y, x, height, width))
    return amended(conditioning, placement=placement, strength=strength)


@node("ConditioningSetAreaStrength")
def conditioning_set_area_strength(
    conditioning: Conditioning, strength: Strength = 1.0
) -> Conditioning:
    """Weigh a prompt against those that it is combined with."""
    return amended(conditioning, strength=strength)


@node("ConditioningSetMask")
def conditioning_set_mask(
    conditioning: Conditioning,
    mask: Mask,
    strength: Strength = 1.0,
    crop_to_mask: Annotated[bool, "Paint the mask's bounds as a picture of their own."] = False,
) -> Conditioning:
    """Let a prompt count only under a mask."""
    masked = amended(conditioning, mask=mask_batch(mask) * strength)
    return amended(masked, placement=partial(mask_bounds, mask)) if crop_to_mask else masked


@node("ConditioningSetTimestepRange")
def conditioning_set_timestep_range(
    conditioning: Conditioning, start: Fraction = 0.0, end: Fraction = 1.0
) -> Conditioning:
    """Use a prompt for a part of the noise range only: 0 is pure noise, and 1 the picture."""
    return amended(conditioning, window=Window(start, end))


def amended(conditioning: Conditioning, **fields: Any) -> Conditioning:
    return _each(conditioning, lambda condition: replace(OpenCondition.of(condition), **fields))


def _each(conditioning: Conditioning, change: Callable[[Condition], Condition]) -> Conditioning:
    return Conditioning(tuple(map(change, conditioning.conditions)))


def _partner(context: Context, to: Conditioning, conditioning: Conditioning) -> Condition:
    """The one condition that is mixed into each of `to`."""
    if not conditioning.conditions:
        raise ValueError("conditioning_from is empty. Connect it to an encoded prompt.")
    if len(conditioning.conditions) > 1:
        context.warn("conditioning_from combines several prompts, and only the first is used.")
    first = conditioning.conditions[0]
    if any(each.context.shape[2] != first.context.shape[2] for each in to.conditions):
        raise ValueError(
            "The prompts were encoded for different models. Encode both with one clip."
        )
    return first
