"""Changes to how a model samples: for another look, or for speed at some cost in fidelity."""

from dataclasses import replace
from typing import Annotated, Literal

from diffusion.models import Model, Reuse, Window
from diffusion.sampling.addons import unet_of, with_addon
from diffusion.sampling.unet_addons import Downscale, FreeU
from graph import Range, node

from .ports import End, Fraction, Start

Factor = Annotated[float, Range(0, 10, 0.01)]
Method = Literal["bicubic", "nearest-exact", "bilinear", "area", "bislerp"]


@node("FreeU_V2")
def free_u(
    model: Model,
    b1: Annotated[Factor, "Strengthens the deepest features."] = 1.3,
    b2: Annotated[Factor, "Strengthens those of half their width."] = 1.4,
    s1: Annotated[Factor, "Scales the lowest frequencies of the skips beside b1."] = 0.9,
    s2: Annotated[Factor, "Scales those of the skips beside b2."] = 0.2,
    adaptive: Annotated[bool, "Off, b1 and b2 act evenly everywhere, as in FreeU."] = True,
) -> Model:
    """Give the UNet's deep features more weight against its skips, for bolder structure."""
    widths = unet_of(model).widths
    deep = (4 * widths[0], 2 * widths[0])
    if set(deep).isdisjoint(widths):
        raise ValueError(
            f"FreeU acts on layers two or four times as wide as the first, and "
            f"{model.recipe.source.name} has none. Remove the node."
        )
    return with_addon(model, FreeU(deep, (b1, b2), (s1, s2), adaptive))


@node("PatchModelAddDownscale")
def add_downscale(
    model: Model,
    block_number: Annotated[int, Range(1, 32), "The input block after which to shrink."] = 3,
    downscale_factor: Annotated[float, Range(0.1, 9, 0.001)] = 2.0,
    start_percent: Start = 0.0,
    end_percent: End = 0.35,
    downscale_after_skip: Annotated[bool, "That block's skip keeps its size."] = True,
    downscale_method: Method = "bicubic",
    upscale_method: Method = "bicubic",
) -> Model:
    """Compose at a smaller size in the first steps, so that large pictures repeat no subject."""
    if block_number > (last := len(unet_of(model).skip_widths) - 1):
        raise ValueError(f"block_number must be at most {last} for {model.recipe.source.name}.")
    downscale = Downscale(
        block_number,
        downscale_factor,
        downscale_after_skip,
        downscale_method,
        upscale_method,
        window=Window(start_percent, end_percent),
    )
    return with_addon(model, downscale)


@node("RescaleCFG")
def rescale_cfg(
    model: Model, multiplier: Annotated[Fraction, "0 is plain guidance."] = 0.7
) -> Model:
    """Keep strong guidance from burning colours, above all with zero terminal SNR."""
    return replace(model, rescaling=multiplier)


@node("LimitGuidance")
def limit_guidance(model: Model, start_percent: Start = 0.0, end_percent: End = 0.6) -> Model:
    """Skip the negative prompt outside a part of the noise range. Faster; changes the picture."""
    return replace(model, guided_window=Window(start_percent, end_percent))


@node("ReuseFeatures")
def reuse_features(
    model: Model,
    interval: Annotated[int, Range(1, 100), "The whole UNet runs once in this many calls."] = 2,
    depth: Annotated[int, Range(1, 8), "How many of the outer skips run in the others."] = 1,
) -> Model:
    """Reuse the UNet's deep features between steps, as DeepCache does. Changes the picture."""
    if depth > (outer := len(unet_of(model).encoder_depths[0]) + 1):
        raise ValueError(f"depth must be at most {outer} for {model.recipe.source.name}.")
    return replace(model, reuse=Reuse(interval, depth) if interval > 1 else None)
