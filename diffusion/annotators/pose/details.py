"""Where a body's hands and face are, and the points within them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from diffusion.annotators.pictures import Map
from diffusion.annotators.pose.bodies import smooth
from diffusion.annotators.pose.people import EARS, EYES, NOSE, Point, Points

POINT_THRESHOLD = 0.05
SMALLEST_SIDE = 20


class Square(NamedTuple):
    left: int
    top: int
    side: int


def hand_square(body: Points, arm: tuple[int, int, int], size: tuple[int, ...]) -> Square | None:
    shoulder, elbow, wrist = (body[part] for part in arm)
    if not (shoulder and elbow and wrist):
        return None
    x, y = (w + 0.33 * (w - e) for w, e in zip(wrist, elbow, strict=True))
    side = 1.5 * max(math.dist(wrist, elbow), 0.9 * math.dist(elbow, shoulder))
    return _within(size, x, y, side)


def face_square(body: Points, size: tuple[int, ...]) -> Square | None:
    if not (nose := body[NOSE]):
        return None
    sides = [
        factor * max(abs(point[0] - nose[0]), abs(point[1] - nose[1]))
        for parts, factor in ((EYES, 6), (EARS, 3))
        for part in parts
        if (point := body[part])
    ]
    return _within(size, *nose, max(sides, default=0))


def _within(size: tuple[int, ...], x: float, y: float, side: float) -> Square | None:
    """The square around a centre, moved and shrunk to fit a picture."""
    left, top = max(x - side / 2, 0), max(y - side / 2, 0)
    side = min(side, size[1] - left, size[0] - top)
    return Square(int(left), int(top), int(side)) if side >= SMALLEST_SIDE else None


def strongest_point(heat: Map, square: Square) -> Point | None:
    """The top of the heaviest hill in a square's heat map."""
    count, regions = cv2.connectedComponents((smooth(heat) > POINT_THRESHOLD).view(np.uint8))
    if count == 1:
        return None
    heaviest = 1 + np.bincount(regions.ravel(), heat.ravel())[1:].argmax()
    y, x = divmod(int(np.where(regions == heaviest, heat, -np.inf).argmax()), heat.shape[1])
    return square.left + x, square.top + y
