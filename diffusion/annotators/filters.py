"""Hints that keep a part of the picture's own pixels or colours."""

import cv2
import numpy as np

from diffusion.annotators.pictures import (
    Map,
    Picture,
    fit,
    fit_drawing,
    gaussian,
    white_where,
)
from diffusion.pixels import from_levels, with_three_channels

LUMINANCE = np.array([[0.2125, 0.7154, 0.0721]], np.float32)
SHUFFLE_CELL = 256
COLOR_CELL = 64
HOLE = -1.0
"""What ControlNet's inpainting model reads as "repaint this pixel"."""


def unchanged(picture: Picture) -> Picture:
    return picture


def grey(picture: Picture) -> Picture:
    return cv2.transform(picture, LUMINANCE)


def binary(picture: Picture, threshold: float = 100) -> Picture:
    """At 0 or 255, where the result would be blank, Otsu's method picks the threshold."""
    method = cv2.THRESH_BINARY | (0 if 0 < threshold < 255 else cv2.THRESH_OTSU)
    return cv2.threshold(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), threshold, 255, method)[1]


def blur(picture: Picture, sigma: float = 4) -> Picture:
    side = 2 * round(6.25 * sigma) + 1  # UniControl's 51 at its sigma of 4.
    return gaussian(picture, sigma, side)


def tile(picture: Picture, levels: int = 3) -> Picture:
    """Without the detail of some octaves."""
    return fit(_shrunk(picture, 2**levels), picture, cv2.INTER_CUBIC)


def color(picture: Picture) -> Picture:
    """A coarse grid of the picture's colours."""
    return fit_drawing(_shrunk(picture, COLOR_CELL), picture)


def shuffle(picture: Picture, seed: int = 0) -> Picture:
    """Warped beyond recognition by a smooth random flow."""
    random, (height, width) = np.random.default_rng(seed), picture.shape[:2]
    down, across = _cubic_weights(height), _cubic_weights(width)

    def places(length: int) -> Map:
        knots = random.uniform(size=(down.shape[1], across.shape[1])).astype(np.float32)
        field = down @ knots @ across.T
        return cv2.normalize(field, field, 0, length - 1, cv2.NORM_MINMAX)

    return cv2.remap(picture, places(width), places(height), cv2.INTER_LINEAR)


def inpaint(picture: Picture, mask: Map | None = None) -> Map:
    hint = from_levels(picture).numpy()
    holes = with_three_channels(_hole(picture, mask).view(np.uint8)).view(bool)
    np.copyto(hint, HOLE, where=holes)
    return hint


def inpaint_black(picture: Picture, mask: Map | None = None) -> Picture:
    return cv2.copyTo(picture, white_where(~_hole(picture, mask)))


def outpaint(picture: Picture, mask: Map | None = None) -> Picture:
    """Black where the mask is set or, without a mask, around the middle."""
    return inpaint_black(picture, ~_hole(picture, None) if mask is None else mask)


def _hole(picture: Picture, mask: Map | None) -> Map:
    """Where the mask is set or, without one, a centred box of half the picture's sides."""
    if mask is not None:
        return fit(mask.astype(np.float32, copy=False), picture) > 0.5
    height, width = picture.shape[:2]
    hole = np.zeros((height, width), bool)
    hole[height // 4 : height - height // 4, width // 4 : width - width // 4] = True
    return hole


def _cubic_weights(length: int) -> Map:
    """Each knot's share in each pixel along a side, with a margin of knots beyond both ends."""
    knots = np.eye(length // SHUFFLE_CELL + 2, dtype=np.float32)
    size = (len(knots), length + 2 * SHUFFLE_CELL)
    return cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)[SHUFFLE_CELL:-SHUFFLE_CELL]


def _shrunk(picture: Picture, factor: int) -> Picture:
    height, width = (max(round(side / factor), 1) for side in picture.shape[:2])
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
