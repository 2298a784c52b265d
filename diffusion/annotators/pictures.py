"""Pictures as OpenCV takes them, and resizing that keeps every pixel's centre in place."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from diffusion.errors import DiffusionError

Picture = NDArray[Any]
"""uint8 [height, width, RGB], or [height, width] for grey."""

Map = NDArray[Any]
"""float32 [height, width] or [height, width, channels]."""

MAX_NETWORK_PIXELS = 4096**2
MAX_PIXELS = 16384**2
_LONGEST_KERNEL = 129
"""Past this, `filter2D` works by Fourier transform, in a time that hardly grows."""


def to_bytes(values: Map) -> Picture:
    """Truncates, as the code that made ControlNet's training hints did."""
    return values.clip(0, 255).astype(np.uint8)


def white_where(condition: NDArray[Any]) -> Picture:
    return condition.view(np.uint8) * np.uint8(255)


def gaussian(values: Picture | Map, sigma: float, side: int = 0) -> Picture | Map:
    """Without a `side`, the kernel reaches about four sigmas each way."""
    if not sigma:
        return values
    if (length := side or round(8 * sigma + 1) | 1) <= _LONGEST_KERNEL:
        return cv2.GaussianBlur(values, (side, side), sigma)
    kernel = cv2.getGaussianKernel(length, sigma, cv2.CV_32F).reshape(-1, 1)
    blurred = cv2.filter2D(cv2.filter2D(values, cv2.CV_32F, kernel), -1, kernel.T)
    return cv2.convertScaleAbs(blurred) if values.dtype == np.uint8 else blurred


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
