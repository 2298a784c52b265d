"""What OpenPose finds."""

from dataclasses import dataclass
from typing import NamedTuple

from diffusion.annotators.pictures import Picture

Point = tuple[int, int]
"""A pixel's column and row."""

Points = tuple[Point | None, ...]

NOSE = 0
LEFT_ARM, RIGHT_ARM = (5, 6, 7), (2, 3, 4)
"""Shoulder, elbow and wrist."""
EYES, EARS = (14, 15), (16, 17)
BODY_POINTS, HAND_POINTS, FACE_POINTS = 18, 21, 70


class Limb(NamedTuple):
    start: int
    end: int
    field: int
    """The channel of the limb's direction in x. The next has y."""


LIMBS = tuple(Limb(*row) for row in (
    (1, 2, 12), (1, 5, 20), (2, 3, 14), (3, 4, 16), (5, 6, 22), (6, 7, 24), (1, 8, 0), (8, 9, 2),
    (9, 10, 4), (1, 11, 6), (11, 12, 8), (12, 13, 10), (1, 0, 28), (0, 14, 30), (14, 16, 34),
    (0, 15, 32), (15, 17, 36), (2, 16, 18), (5, 17, 26),
))  # fmt: skip
SKELETON = LIMBS[:17]
"""The other two, from shoulder to ear, only help to tell whose a head is."""


@dataclass(frozen=True)
class Person:
    body: Points
    left_hand: Points = ()
    right_hand: Points = ()
    face: Points = ()


class Poses(NamedTuple):
    hint: Picture
    people: list[dict[str, list[float]]]
    """As in OpenPose's JSON files: x, y and 1 for each point, or three zeros if it is missing."""
