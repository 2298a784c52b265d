"""Laying one tensor over another. Tensors are [..., height, width]."""

from collections.abc import Callable

import torch
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.resize import fit_batch, resize, resize_mask


def overlay(
    base: Tensor, layer: Tensor, top: int, left: int, mix: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """A copy of `base` with `mix(under, over)` where the layer covers it. Overhang is cut."""
    result = base.clone()
    under = result[..., top : top + layer.shape[-2], left : left + layer.shape[-1]]
    over = fit_batch(layer, len(base))[..., : under.shape[-2], : under.shape[-1]]
    under.copy_(mix(under, over))
    return result


def composite(
    base: Tensor,
    layer: Tensor,
    top: int,
    left: int,
    mask: Tensor | None = None,
    stretch: bool = False,
    feather: int = 0,
) -> Tensor:
    """Lays [batch, channels, height, width] over a base, through a mask that spans the layer.

    `stretch` first gives the layer the base's size. `feather` fades its edges inside the base.
    """
    channels, rows, columns = base.shape[1:]
    if layer.shape[1] != channels:
        raise DiffusionError(
            f"The source has {layer.shape[1]} channels and the destination {channels}. Make both "
            "with one VAE."
        )
    if stretch:
        layer = resize(layer, rows, columns, "bilinear")

    def mix(under: Tensor, over: Tensor) -> Tensor:
        height, width = over.shape[-2:]
        weight = torch.outer(
            ramps(height, feather * (top > 0), feather * (top + height < rows)),
            ramps(width, feather * (left > 0), feather * (left + width < columns)),
        )
        if mask is not None:
            spanning = fit_batch(resize_mask(mask, *layer.shape[-2:]), len(base))
            weight = weight * spanning[..., :height, :width]
        return under.lerp(over, weight)

    return overlay(base, layer, top, left, mix)


def ramps(length: int, rise: int, fall: int) -> Tensor:
    """Ones, but rising over the first `rise` places and falling over the last `fall`."""
    places = torch.arange(1.0, length + 1)
    return (places / max(rise, 1)).clamp(max=1) * (places.flip(0) / max(fall, 1)).clamp(max=1)
