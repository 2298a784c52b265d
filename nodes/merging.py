"""Mixing and saving models. A merge costs nothing until it is sampled with or saved."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from diffusion.merging import merge, unmatched
from diffusion.models import Model, Vae
from diffusion.recipe import Recipe
from diffusion.text.encoder import Clip
from diffusion.weights.saving import save_checkpoint
from graph import Range, node

from .context import Context
from .images import check_prefix
from .ports import Fraction

Ratio = Annotated[Fraction, "The first one's share."]
Subtract = Annotated[bool, "Take the second from the first, instead of adding it."]
Multiplier = Annotated[float, Range(-10, 10, 0.01), "Scales the result."]


@node("ModelMerge")
def model_merge(
    context: Context,
    model1: Model,
    model2: Model,
    ratio: Ratio = 1.0,
    middle: Annotated[Fraction | None, "Another ratio for the middle block."] = None,
    out: Annotated[Fraction | None, "Another ratio for the output blocks."] = None,
) -> Model:
    """A weighted average of two models."""

    def shares(key: str) -> tuple[float, float]:
        own = middle if key.startswith("middle") else out if key.startswith("out") else None
        own = ratio if own is None else own
        return own, 1 - own

    return replace(model1, recipe=_merged(context, model1.recipe, model2.recipe, shares))


@node("ModelAdd")
def model_add(
    context: Context,
    model1: Model,
    model2: Model,
    subtract: Subtract = False,
    multiplier: Multiplier = 1.0,
) -> Model:
    """Add or subtract weights, to carry what one fine-tune learned over to another."""
    shares = (multiplier, -multiplier if subtract else multiplier)
    return replace(model1, recipe=_merged(context, model1.recipe, model2.recipe, lambda _: shares))


@node("CLIPMerge")
def clip_merge(context: Context, clip1: Clip, clip2: Clip, ratio: Ratio = 1.0) -> Clip:
    """A weighted average of two models' text encoders."""
    return _merged_clips(context, clip1, clip2, (ratio, 1 - ratio))


@node("CLIPAdd")
def clip_add(
    context: Context,
    clip1: Clip,
    clip2: Clip,
    subtract: Subtract = False,
    multiplier: Multiplier = 1.0,
) -> Clip:
    """Add or subtract the weights of text encoders."""
    shares = (multiplier, -multiplier if subtract else multiplier)
    return _merged_clips(context, clip1, clip2, shares)


@node("CheckpointSave", output=True, facts=check_prefix)
def checkpoint_save(
    context: Context,
    model: Model,
    clip: Clip | None = None,
    vae: Vae | None = None,
    filename_prefix: Annotated[str, "A `/` makes a subfolder."] = "checkpoints/Sfumato",
) -> None:
    """Save a checkpoint in the output folder, in float16, with its merges and LoRAs built in."""
    write = partial(save_checkpoint, model=model, clip=clip, vae=vae, metadata=context.metadata)
    context.show("files", [context.folders.save("output", filename_prefix, ".safetensors", write)])


def _merged_clips(context: Context, first: Clip, second: Clip, shares: tuple[float, float]) -> Clip:
    if len(first.encoders) != len(second.encoders):
        raise ValueError(
            f"clip1 is for {first.family.name} and clip2 for {second.family.name}. Use one family."
        )
    pairs = zip(first.encoders, second.encoders, strict=True)
    encoders = tuple(_merged(context, *pair, lambda _: shares) for pair in pairs)
    return replace(first, encoders=encoders)


def _merged(
    context: Context,
    first: Recipe[Any],
    second: Recipe[Any],
    shares: Callable[[str], tuple[float, float]],
) -> Recipe[Any]:
    if keys := unmatched(first, second):
        context.warn(
            f"{second.source.name} has no match for {len(keys)} of the tensors in "
            f"{first.source.name}, such as {keys[0]}. They are kept as they are."
        )
    return merge(first, second, shares)
