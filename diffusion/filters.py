"""Filters for pictures [batch, height, width, channels] and masks [batch, height, width]."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np
import torch
from torch import Tensor

from diffusion.pixels import Array, each, in_strips, strips

_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)
_SLOPE_UNIT = 4096
"""OpenCV takes slopes as 16-bit integers, and Sobel's reach 4."""
_SINGLE_STEPS = 16
"""A mask grows by this many steps more quickly one by one than by doubling."""


def blur(image: Tensor, radius: int, sigma: float) -> Tensor:
    """A Gaussian cut off at `radius` pixels, with `sigma` as a share of that radius."""
    size = (2 * radius + 1, 2 * radius + 1)
    return each(
        image, lambda picture, place: cv2.GaussianBlur(picture, size, sigma * radius, place)
    )


def sharpen(image: Tensor, radius: int, sigma: float, gain: float) -> Tensor:
    """Adds `gain` times what that blur would remove."""
    result = blur(image, radius, sigma)
    for picture, place in zip(image, result, strict=True):
        for rows in strips(*picture.shape[:2]):
            place[rows] = picture[rows].add(picture[rows] - place[rows], alpha=gain).clamp_(0, 1)
    return result


def grow(mask: Tensor, pixels: int, diagonally: bool) -> Tensor:
    """Spreads a mask by some steps to its neighbours, or shrinks it if `pixels` is negative."""
    near = cv2.getStructuringElement(cv2.MORPH_RECT if diagonally else cv2.MORPH_CROSS, (3, 3))
    change, extreme = (cv2.dilate, np.maximum) if pixels > 0 else (cv2.erode, np.minimum)
    steps = min(abs(pixels), sum(mask.shape[1:]))

    def meet(place: Array, plane: Array, leap: int) -> None:
        """With the rows that lie `leap` above and below, or as far as the border allows."""
        for target, source in ((place, plane), (place[::-1], plane[::-1])):
            extreme(target[leap:], source[:-leap], out=target[leap:])
            extreme(target[:leap], source[:1], out=target[:leap])

    def write(plane: Array, place: Array) -> None:
        change(plane, near, place, iterations=(done := min(steps, _SINGLE_STEPS)))
        # What has spread by n steps leaves no gap when it is moved by up to n more.
        while leap := min(done, steps - done):
            meet(place, before := place.copy(), leap)
            if diagonally:
                before[:] = place
            meet(place.T, before.T, leap)
            done += leap

    return each(mask, write) if steps else mask


def widen(mask: Tensor, side: int) -> Tensor:
    """The greatest value in a square around each pixel."""
    square = np.ones((side, side), np.uint8)
    return each(mask, lambda plane, place: cv2.dilate(plane, square, place)) if side else mask


def fade_inwards(mask: Tensor, pixels: int) -> Tensor:
    """Softens a mask's edge without touching anything outside it."""

    def write(plane: Array, place: Array) -> None:
        inside = (plane > 0).view(np.uint8)
        left, top, width, height = cv2.boundingRect(inside)
        box = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
        depth: Array = cv2.distanceTransform(inside[box], cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        depth /= pixels + 1
        place[:] = 0
        np.multiply(plane[box], depth.clip(max=1, out=depth), out=place[box])

    return each(mask, write) if pixels else mask


def smoothed_canny(image: Tensor, low: float, high: float) -> Tensor:
    """Edges of the blurred brightness, as a mask. The thresholds are lengths of Sobel's slope."""

    def brightness(strip: Tensor) -> Tensor:
        rgb = strip[..., :3].expand(-1, -1, 3).float().clamp(0, 1).contiguous()
        return torch.from_numpy(cv2.transform(rgb.numpy(), _LUMA * _SLOPE_UNIT))

    def write(grey: Array, place: Array) -> None:
        smooth = cv2.GaussianBlur(grey, (5, 5), 1.0, grey)
        across, down = (
            np.rint(
                cv2.Sobel(smooth, -1, x, 1 - x, place, borderType=cv2.BORDER_REPLICATE), place
            ).astype(np.int16)
            for x in (1, 0)
        )
        edges = cv2.Canny(across, down, low * _SLOPE_UNIT, high * _SLOPE_UNIT, L2gradient=True)
        place[:] = edges > 0

    return each(in_strips(brightness, image), write)


def _soft_light(base: Tensor, layer: Tensor) -> Tensor:
    """As the W3C's compositing standard defines it. Clamps choose a case faster than `where`."""
    dark, push = base.clamp(max=0.25), 2 * layer - 1
    lighter = ((16 * dark - 12) * dark + 4) * dark + (base.clamp(min=0.25).sqrt() - 0.5)
    return base + push.clamp(max=0) * base * (1 - base) + push.clamp(min=0) * (lighter - base)


def _overlay(base: Tensor, layer: Tensor) -> Tensor:
    return (2 * base).clamp(max=1) * layer + (2 * base - 1).clamp(min=0) * (1 - layer)


BLENDS: Mapping[str, Callable[[Tensor, Tensor], Tensor]] = {
    "normal": lambda base, layer: layer,
    "multiply": torch.mul,
    "screen": lambda base, layer: base + layer - base * layer,
    "overlay": _overlay,
    "soft_light": _soft_light,
    "difference": torch.sub,
}
