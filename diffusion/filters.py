"""Filters for pictures [batch, height, width, channels] and masks [batch, height, width]."""

from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_LUMA = (0.299, 0.587, 0.114)
_SLOPE_UNIT = 4096
"""OpenCV takes slopes as 16-bit integers, and Sobel's reach 4."""


def blur(image: Tensor, radius: int, sigma: float) -> Tensor:
    """A Gaussian cut off at `radius` pixels, with `sigma` as a share of that radius."""
    size = (2 * radius + 1, 2 * radius + 1)
    return _each(image, lambda picture: cv2.GaussianBlur(picture, size, sigma * radius))


def grow(mask: Tensor, pixels: int, diagonally: bool) -> Tensor:
    """Spreads a mask by some steps to its neighbours, or shrinks it if `pixels` is negative."""
    reach = cv2.getStructuringElement(cv2.MORPH_RECT if diagonally else cv2.MORPH_CROSS, (3, 3))
    change = cv2.dilate if pixels > 0 else cv2.erode
    steps = min(abs(pixels), sum(mask.shape[1:]))
    return _each(mask, lambda plane: change(plane, reach, iterations=steps))


def fade_inwards(mask: Tensor, pixels: int) -> Tensor:
    """Softens a mask's edge without touching anything outside it."""

    def depth(plane: NDArray[Any]) -> NDArray[Any]:
        return cv2.distanceTransform((plane > 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    return mask * (_each(mask, depth) / (pixels + 1)).clamp(max=1) if pixels else mask


def smoothed_canny(image: Tensor, low: float, high: float) -> Tensor:
    """Edges of the blurred brightness, as a mask. The thresholds are lengths of Sobel's slope."""

    def edges(grey: NDArray[Any]) -> NDArray[Any]:
        smooth = cv2.GaussianBlur(grey * _SLOPE_UNIT, (5, 5), 1.0)
        slopes = (cv2.Sobel(smooth, -1, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
        across, down = (np.asarray(slope.round(), np.int16) for slope in slopes)
        return cv2.Canny(across, down, low * _SLOPE_UNIT, high * _SLOPE_UNIT, L2gradient=True)

    rgb = image[..., :3].clamp(0, 1)
    return _each((rgb * rgb.new_tensor(_LUMA)).sum(-1), edges) / 255


def _soft_light(base: Tensor, layer: Tensor) -> Tensor:
    """As the W3C's compositing standard defines it."""
    lighter = torch.where(base <= 0.25, ((16 * base - 12) * base + 4) * base, base.sqrt())
    return base + (2 * layer - 1) * torch.where(layer <= 0.5, base * (1 - base), lighter - base)


def _overlay(base: Tensor, layer: Tensor) -> Tensor:
    return torch.where(base <= 0.5, 2 * base * layer, 1 - 2 * (1 - base) * (1 - layer))


BLENDS: Mapping[str, Callable[[Tensor, Tensor], Tensor]] = {
    "normal": lambda base, layer: layer,
    "multiply": torch.mul,
    "screen": lambda base, layer: base + layer - base * layer,
    "overlay": _overlay,
    "soft_light": _soft_light,
    "difference": torch.sub,
}


def _each(batch: Tensor, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Tensor:
    results = [function(item) for item in batch.float().contiguous().numpy()]
    return torch.from_numpy(np.stack(results)).reshape(batch.shape).float()
