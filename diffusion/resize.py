"""Fitting tensors to another size or batch. No method here antialiases, except Lanczos."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from diffusion.pixels import Array, each, from_levels, stacked, strips, to_levels

Method = Literal["nearest-exact", "bilinear", "area", "bicubic", "bislerp", "lanczos"]


def resize(x: Tensor, height: int, width: int, method: Method, crop: bool = False) -> Tensor:
    """Resize [batch, channels, height, width]. `crop` cuts to the new aspect around the centre."""
    if crop:
        x = crop_to_aspect(x, height, width)
    if method == "bislerp":
        return _slerp_along(_slerp_along(x, width, dim=3), height, dim=2)
    if method == "lanczos":
        pictures = [_lanczos(picture, height, width) for picture in x.movedim(1, -1)]
        return stacked(pictures).movedim(-1, 1).to(x)
    return functional.interpolate(x, (height, width), mode=method)


def resize_pictures(
    image: Tensor, height: int, width: int, method: Method, crop: bool = False
) -> Tensor:
    """The same for [batch, height, width, channels] on the CPU, where torch's kernels are slow."""
    if crop:
        image = crop_to_aspect(image.movedim(-1, 1), height, width).movedim(1, -1)
    if method not in _WRITERS or image.shape[-1] > 4:
        return resize(image.movedim(-1, 1), height, width, method).movedim(1, -1)
    if image.shape[1:3] == (height, width):
        return image
    return each(image, _WRITERS[method], height, width)


def cell_lengths(x: Tensor) -> Tensor:
    """Of the channel vectors in [batch, channels, ...]. `norm` is slow along that axis."""
    return x.square().sum(1, keepdim=True).sqrt()


def cell_directions(x: Tensor) -> Tensor:
    return x / cell_lengths(x).clamp(min=1e-12)


def resize_mask(mask: Tensor, height: int, width: int) -> Tensor:
    """From [batch, height, width] or [height, width] to [batch, 1, height, width], bilinearly."""
    masks = mask_batch(mask)[:, None]
    return masks if mask.shape[-2:] == (height, width) else resize(masks, height, width, "bilinear")


def mask_batch(mask: Tensor) -> Tensor:
    """As [batch, height, width], since plugins also give masks with an axis fewer or more."""
    return mask.reshape(-1, *mask.shape[-2:])


def crop_to_aspect(x: Tensor, height: int, width: int) -> Tensor:
    """The largest centred part of [..., height, width] that has the given proportions."""
    rows, columns = x.shape[-2:]
    present, wanted = columns / rows, width / height
    top = min(max(round((rows - rows * (present / wanted)) / 2), 0), (rows - 1) // 2)
    left = min(max(round((columns - columns * (wanted / present)) / 2), 0), (columns - 1) // 2)
    return x[..., top : rows - top, left : columns - left]


def fit_batch(x: Tensor, size: int) -> Tensor:
    """Cut a batch short, or cycle through it, until it has `size` items."""
    return x[:size] if len(x) >= size else x[torch.arange(size) % len(x)]


def _lanczos(picture: Tensor, height: int, width: int) -> Tensor:
    """Through Pillow at 8 bits, so only for pictures."""
    levels = Image.fromarray(to_levels(picture.squeeze(-1)))
    resized = np.asarray(levels.resize((width, height), Image.Resampling.LANCZOS))
    return from_levels(np.atleast_3d(resized))


def _nearest(picture: Array, place: Array) -> None:
    down, across = map(_nearest_places, picture.shape[:2], place.shape[:2])
    values = (across[:, None] * picture.shape[2] + np.arange(picture.shape[2])).ravel()
    source, target = (array.reshape(len(array), -1) for array in (picture, place))
    for rows in strips(len(place), max(picture.shape[1], place.shape[1])):
        source[down[rows]].take(values, 1, target[rows], "clip")  # Checks would need a buffer.


@lru_cache(maxsize=8)
def _nearest_places(length: int, count: int) -> Array:
    """OpenCV breaks ties in another way, so torch chooses."""
    places = torch.arange(float(length)).view(1, 1, 1, -1)
    return functional.interpolate(places, (1, count), mode="nearest-exact").flatten().long().numpy()


def _area(picture: Array, place: Array) -> None:
    """Means over every pixel that is touched. OpenCV would weigh those that are cut."""
    (members, bounds), across = map(_windows, picture.shape[:2], place.shape[:2])
    for rows in strips(len(place), max(picture.shape[1], place.shape[1])):
        strip = _row_means(picture, members, bounds[rows.start : rows.stop + 1])
        cv2.transpose(_row_means(cv2.transpose(strip), *across), place[rows])


@lru_cache(maxsize=8)
def _windows(length: int, count: int) -> tuple[Array, Array]:
    """The members of all windows in a row, and where each window starts and the last ends."""
    edges = np.arange(count + 1) * length / count
    starts, ends = np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int)
    return np.concatenate(list(map(np.arange, starts, ends))), np.cumsum([0, *ends - starts])


def _row_means(values: Array, members: Array, bounds: Array) -> Array:
    parts = members[bounds[0] : bounds[-1]], values.reshape(len(values), -1), bounds - bounds[0]
    chosen, table, offsets = map(torch.from_numpy, parts)
    means = functional.embedding_bag(chosen, table, offsets, mode="mean", include_last_offset=True)
    return means.numpy().reshape(-1, *values.shape[1:])


def _interpolating(method: int) -> Callable[[Array, Array], object]:
    return lambda picture, place: cv2.resize(picture, place.shape[1::-1], place, 0, 0, method)


_WRITERS: Mapping[Method, Callable[[Array, Array], object]] = {
    "nearest-exact": _nearest,
    "area": _area,
    "bilinear": _interpolating(cv2.INTER_LINEAR),
    "bicubic": _interpolating(cv2.INTER_CUBIC),
}


def _slerp_along(x: Tensor, size: int, dim: int) -> Tensor:
    """Like linear resizing, but channel vectors turn on a sphere while their length fades."""
    last = x.shape[dim] - 1
    indices = torch.arange(last + 1, dtype=torch.float32, device=x.device).view(1, 1, 1, -1)
    places = functional.interpolate(indices, (1, size), mode="bilinear").flatten()
    start = x.index_select(dim, places.long())
    end = x.index_select(dim, (places.long() + 1).clamp(max=last))
    share = places.frac().view(-1, *[1] * (3 - dim))

    start_unit, end_unit = cell_directions(start), cell_directions(end)
    cosine = (start_unit * end_unit).sum(1, keepdim=True)
    angle = cosine.acos()
    turned = ((1 - share) * angle).sin() * start_unit + (share * angle).sin() * end_unit
    length = cell_lengths(start).lerp(cell_lengths(end), share)
    # The arc is undefined between parallel or opposite vectors.
    straight = torch.where(cosine > 0, start, start.lerp(end, share))
    return torch.where(cosine.abs() > 1 - 1e-5, straight, turned / angle.sin() * length)
