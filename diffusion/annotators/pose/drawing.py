"""Skeletons in the colours that pose ControlNets were trained on."""

import colorsys
import math
from collections.abc import Sequence

import cv2
import numpy as np

from diffusion.annotators.pictures import Picture
from diffusion.annotators.pose.people import BODY_POINTS, SKELETON, Person, Point, Points

RADIUS = 4
FINGER_BONES = tuple((0 if end % 4 == 1 else end - 1, end) for end in range(1, 21))


def draw_bodies(canvas: Picture, people: Sequence[Person], thickness: int = 1) -> None:
    for part in range(BODY_POINTS):
        _discs(canvas, tuple(person.body[part] for person in people), _hue(part / BODY_POINTS))
    for index, limb in enumerate(SKELETON):
        for person in people:
            if (start := person.body[limb.start]) and (end := person.body[limb.end]):
                _stick(canvas, start, end, RADIUS * thickness, _hue(index / BODY_POINTS))


def draw_details(canvas: Picture, person: Person) -> None:
    for hand in filter(None, (person.left_hand, person.right_hand)):
        for index, (first, second) in enumerate(FINGER_BONES):
            if (start := hand[first]) and (end := hand[second]):
                cv2.line(canvas, start, end, _hue(index / len(FINGER_BONES)), 2)
        _discs(canvas, hand, (0, 0, 255))
    _discs(canvas, person.face, (255, 255, 255), radius=3)


def _hue(turn: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(turn, 1, 1))


def _discs(canvas: Picture, points: Points, color: tuple[int, ...], radius: int = RADIUS) -> None:
    for point in filter(None, points):
        cv2.circle(canvas, point, radius, color, cv2.FILLED)


def _stick(canvas: Picture, start: Point, end: Point, width: int, color: tuple[int, ...]) -> None:
    """A translucent ellipse."""
    centre = ((start[0] + end[0]) // 2, (start[1] + end[1]) // 2)
    angle = math.degrees(math.atan2(start[1] - end[1], start[0] - end[0]))
    axes = (int(math.dist(start, end) / 2), width)
    outline = np.array(cv2.ellipse2Poly(centre, axes, int(angle), 0, 360, 1))
    opaque = cv2.fillConvexPoly(canvas.copy(), outline, color)
    cv2.addWeighted(canvas, 0.4, opaque, 0.6, 0, dst=canvas)
