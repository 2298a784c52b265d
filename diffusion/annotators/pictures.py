"""Pictures as OpenCV takes them, and resizing that keeps every pixel's centre in place."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.pixels import from_levels, in_strips, to_levels

Picture = NDArray[Any]
"""uint8 [height, width, RGB], or [height, width] for grey."""

Map = NDArray[Any]
"""float32 [height, width] or [height, width, channels]."""

MAX_NETWORK_PIXELS = 4096**2
MAX_PIXELS = 16384**2


def to_picture(image: Tensor) -> Picture:
    """From [height, width, channels] between 0 and 1. Transparent parts become white."""
    return with_three_channels(to_levels(on_white(image)))


def on_white(image: Tensor) -> Tensor:
    """[height, width, channels] without its alpha."""
    if image.shape[2] not in (2, 4):
        return image
    return in_strips(lambda x: x[..., :-1] * x[..., -1:] + (1 - x[..., -1:]), image[None])[0]


def to_image(hint: Picture | Map) -> Tensor:
    """To [height, width, RGB]. A float hint is in its final units already."""
    if hint.dtype.kind == "f":
        return torch.from_numpy(with_three_channels(hint)).float()
    return from_levels(with_three_channels(hint))


def with_three_channels(picture: Picture) -> Picture:
    if picture.shape[2:] in ((), (1,)):
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(picture)


def to_bytes(values: Map) -> Picture:
    """Truncates, as the code that made ControlNet's training hints did."""
    return values.clip(0, 255).astype(np.uint8)


def white_where(condition: NDArray[Any]) -> Picture:
    return condition.view(np.uint8) * np.uint8(255)


def fit(hint: Picture, picture: Picture, method: int = cv2.INTER_LINEAR) -> Picture:
    """`hint` at the size of `picture`."""
    height, width = picture.shape[:2]
    if hint.shape[:2] == (height, width):
        return hint
    return cv2.resize(hint, (width, height), interpolation=method)


def fit_drawing(hint: Picture, picture: Picture) -> Picture:
    """Adds no colours. OpenCV's plain nearest method would shift the hint by half a pixel."""
    return fit(hint, picture, cv2.INTER_NEAREST_EXACT)


def at_resolution(picture: Picture, resolution: int, multiple: int = 64) -> Picture:
    """What a network is shown: the short side near `resolution`, both sides a multiple."""
    return _scaled(picture, resolution, multiple, cv2.INTER_LANCZOS4, MAX_NETWORK_PIXELS)


def with_short_side(picture: Picture, side: int) -> Picture:
    return _scaled(picture, side, 1, cv2.INTER_CUBIC, MAX_PIXELS)


def _scaled(picture: Picture, side: int, multiple: int, enlarging: int, limit: int) -> Picture:
    scale = side / min(picture.shape[:2])
    height, width = (multiple * max(round(n * scale / multiple), 1) for n in picture.shape[:2])
    if height * width > limit:
        raise DiffusionError(
            f"At resolution {side} this picture would be {width}x{height}, and the limit is "
            f"{limit / 1e6:.1f} megapixels. Lower the resolution or crop the picture."
        )
    if picture.shape[:2] == (height, width):
        return picture
    method = enlarging if scale > 1 else cv2.INTER_AREA
    return cv2.resize(picture, (width, height), interpolation=method)
