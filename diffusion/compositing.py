"""Laying one tensor over another. Tensors are [batch, height, width, ...]."""

import torch
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.pixels import lerp_by_mask
from diffusion.resize import fit_batch, resize_mask, resize_pictures


def overlap(base: Tensor, layer: Tensor, top: int, left: int) -> tuple[Tensor, Tensor]:
    """A view of what the layer covers, and the layer without its overhang."""
    under = base[:, top : top + layer.shape[1], left : left + layer.shape[2]]
    return under, fit_batch(layer[:, : under.shape[1], : under.shape[2]], len(base))


def composite(
    base: Tensor,
    layer: Tensor,
    top: int,
    left: int,
    mask: Tensor | None = None,
    stretch: bool = False,
    feather: int = 0,
) -> Tensor:
    """Lays [batch, height, width, channels] over a base, through a mask that spans the layer.

    `stretch` first gives the layer the base's size. `feather` fades its edges inside the base.
    """
    rows, columns, channels = base.shape[1:]
    if layer.shape[3] != channels:
        raise DiffusionError(
            f"The source has {layer.shape[3]} channels and the destination {channels}. Make both "
            "with one VAE."
        )
    if stretch:
        layer = resize_pictures(layer, rows, columns, "bilinear")
    result = base.clone()
    under, over = overlap(result, layer, top, left)
    if mask is None and not feather:
        under.copy_(over)
        return result
    height, width = under.shape[1:3]
    weight = torch.ones(())
    if mask is not None:
        _, weight = overlap(base, resize_mask(mask, *layer.shape[1:3])[:, 0], top, left)
    if feather:
        weight = weight * torch.outer(
            ramps(height, feather * (top > 0), feather * (top + height < rows)),
            ramps(width, feather * (left > 0), feather * (left + width < columns)),
        )
    lerp_by_mask(under, over, weight.expand(under.shape[:3]))
    return result


def ramps(length: int, rise: int, fall: int) -> Tensor:
    """Ones, but rising over the first `rise` places and falling over the last `fall`."""
    places = torch.arange(1.0, length + 1)
    return (places / max(rise, 1)).clamp(max=1) * (places.flip(0) / max(fall, 1)).clamp(max=1)
