"""Going over large pictures without large temporaries. Tensors are [batch, height, width, ...].

A photograph of 50 megapixels is 600 MB of floats, so each pass and each copy counts.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

STRIP_PIXELS = 2**16
"""Few enough that a formula's temporaries stay in the processor's cache."""


def strips(height: int, width: int) -> list[slice]:
    rows = max(STRIP_PIXELS // max(width, 1), 1)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def in_strips(formula: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """Applies a formula of single pixels to [rows, width, ...] of each batch at a time."""
    count, height, width = batches[0].shape[:3]
    result = None
    for index in range(count):
        for rows in strips(height, width):
            part = formula(*(batch[index, rows] for batch in batches))
            if result is None:  # Only a part tells the type and the channels.
                result = part.new_empty(count, height, *part.shape[1:])
            result[index, rows] = part
    return batches[0] if result is None else result


def each(batch: Tensor, write: Callable[[Array, Array], object], *size: int) -> Tensor:
    """Lets `write(item, place)` fill a new float batch, of the same height and width or `size`."""
    result = torch.empty(len(batch), *(size or batch.shape[1:3]), *batch.shape[3:])
    for item, place in zip(batch, result, strict=True):
        write(item.detach().float().contiguous().numpy(), place.numpy())
    return result


def stacked(items: Sequence[Tensor]) -> Tensor:
    """A lone item is not copied."""
    return items[0][None] if len(items) == 1 else torch.stack(list(items))


def merged(*planes: Tensor) -> Tensor:
    """Joins the channels of [rows, width] or [rows, width, channels], far faster than torch."""
    return torch.from_numpy(cv2.merge([plane.detach().float().numpy() for plane in planes]))


def lerp_by_mask(under: Tensor, over: Tensor, weight: Tensor) -> None:
    """Fades pictures `under` towards `over` in place, by masks of their size."""
    for index, picture in enumerate(under):
        for rows in strips(*picture.shape[:2]):
            if (share := weight[index, rows]).count_nonzero():
                shares = merged(*[share] * picture.shape[2]).view(picture[rows].shape)
                picture[rows].lerp_(over[index, rows].to(picture), shares.to(picture))


def to_levels(picture: Tensor) -> NDArray[np.uint8]:
    """[height, width, ...] from 0 to 1 as bytes. Truncated and not rounded, as in ComfyUI."""
    picture, levels = picture.detach().cpu(), np.empty(picture.shape, np.uint8)
    for rows in strips(*picture.shape[:2]):
        levels[rows] = picture[rows].float().mul(255).clamp_(0, 255).numpy()
    return levels


def from_levels(levels: Array) -> Tensor:
    """Bytes as floats from 0 to 1. Floats are in those units already."""
    white = 1 if levels.dtype.kind == "f" else 255
    return torch.from_numpy(np.divide(levels, white, dtype=np.float32, order="C"))


def to_picture(image: Tensor) -> Array:
    """From [height, width, channels] to RGB bytes. Transparent parts become white."""
    return with_three_channels(to_levels(on_white(image)))


def to_image(picture: Array) -> Tensor:
    """From grey or RGB, in bytes or in final units, to float [height, width, RGB]."""
    if picture.dtype.kind == "f":
        return torch.from_numpy(with_three_channels(picture)).float()
    return from_levels(with_three_channels(picture))


def on_white(image: Tensor) -> Tensor:
    """[height, width, channels] without its alpha."""
    if image.shape[2] not in (2, 4):
        return image
    return in_strips(lambda x: x[..., :-1] * x[..., -1:] + (1 - x[..., -1:]), image[None])[0]


def with_three_channels(picture: Array) -> Array:
    if picture.shape[2:] in ((), (1,)):
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(picture)
