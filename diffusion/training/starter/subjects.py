"""The things that scenes show, each a few parts in a square from -1 to 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from diffusion.training.starter.painting import (
    Array,
    box,
    ellipse,
    mirrored,
    polar,
    rounded,
    turned,
)

COLOURS = {
    "red": "e5302f",
    "orange": "fb8a1e",
    "yellow": "fcd734",
    "green": "3cb54a",
    "teal": "16b5b0",
    "blue": "2f6fe4",
    "purple": "8e4bd6",
    "pink": "fb8fc0",
    "white": "f4f2ee",
    "black": "2c2b35",
}
_LEAF, _WOOD, _CREAM, _INK = "4c9a3f", "7a4f30", "f6ead0", "1d1a26"


class Part(NamedTuple):
    outlines: list[Array]
    """Their union is the part."""
    colour: str | None = None
    """A hexadecimal code, or None for the colour that the caption names."""
    bulge: float = 1.0
    gloss: float = 0.55


def _flat(colour: str, *outlines: Array) -> Part:
    return Part(list(outlines), colour, bulge=0, gloss=0)


def _eye(x: float, y: float) -> list[Part]:
    return [_flat("ffffff", ellipse(x, y, 0.16, 0.16)), _flat(_INK, ellipse(x, y, 0.09, 0.09))]


def _fruit(right_half: list[tuple[float, float]]) -> list[Part]:
    return [
        _flat(_WOOD, box(-0.06, -1, 0.06, -0.4)),
        Part([ellipse(0.3, -0.88, 0.28, 0.13, -0.4)], _LEAF, gloss=0),
        Part([rounded(mirrored(right_half))]),
    ]


def apple(rng: Generator) -> list[Part]:
    hip = rng.uniform(0.72, 0.88)
    return _fruit([(0.05, -0.5), (0.5, -0.78), (1, -0.3), (hip, 0.6), (0.38, 1.02), (0.05, 0.9)])


def pear(rng: Generator) -> list[Part]:
    hip = rng.uniform(0.72, 0.88)
    return _fruit([(0.2, -0.78), (0.36, -0.45), (0.4, -0.1), (hip, 0.4), (0.55, 1)])


def balloon(rng: Generator) -> list[Part]:
    waist = rng.uniform(0.75, 0.9)
    bag = [(0.35, -1), (waist, -0.65), (waist, -0.05), (0.3, 0.5), (0.25, 0.62)]
    return [
        Part([rounded(mirrored([(0.22, 0.55), (0.22, 0.8), (0.17, 1)]), 0.1)], "a8733f", gloss=0),
        Part([rounded(mirrored(bag))]),
    ]


def house(rng: Generator) -> list[Part]:
    wall, eaves = rng.uniform(0.68, 0.85), rng.uniform(-0.3, -0.1)
    roof = rounded([(0, -1), (wall + 0.25, eaves), (-wall - 0.25, eaves)], 0.04)
    return [
        Part([box(-wall, eaves - 0.1, wall, 1)], bulge=0.25, gloss=0),
        Part([roof, box(0.35, -0.9, 0.58, -0.4)], "6b4a4f", bulge=0.4, gloss=0),
        _flat("54382c", box(-0.52, 0.25, -0.12, 1)),
        _flat("ffeeb0", box(0.12, 0.18, 0.52, 0.58)),
    ]


def mushroom(rng: Generator) -> list[Part]:
    rim, foot = rng.uniform(0.15, 0.35), rng.uniform(0.3, 0.42)
    cap = rounded(mirrored([(0.4, -0.92), (0.92, -0.4), (1.08, rim), (0.5, rim + 0.05)]))
    spots = [ellipse(-0.5, -0.2, 0.16, 0.14), ellipse(0.02, -0.55, 0.17, 0.13)]
    return [
        Part([rounded(mirrored([(0.24, 0), (0.26, 0.5), (foot, 0.9), (foot, 1)]))], _CREAM, 1, 0),
        Part([cap]),
        _flat("fff6e6", *spots, ellipse(0.48, -0.12, 0.18, 0.15)),
    ]


def fish(rng: Generator) -> list[Part]:
    depth, fan = rng.uniform(0.45, 0.6), rng.uniform(0.45, 0.62)
    tail = rounded([(-0.35, 0), (-1.05, -fan), (-0.88, 0), (-1.05, fan)], 0.1)
    fin = rounded([(0.5, -0.3), (-0.05, -depth - 0.36), (-0.2, -0.3)], 0.15)
    return [Part([tail, fin], gloss=0), Part([ellipse(0.22, 0, 0.78, depth)]), *_eye(0.6, -0.1)]


def bird(rng: Generator) -> list[Part]:
    tail = rounded([(-0.3, 0), (-1.08, rng.uniform(-0.4, -0.1)), (-0.7, 0.6)], 0.1)
    body = [ellipse(-0.1, 0.35, 0.76, 0.55), ellipse(0.32, -0.38, 0.44, 0.44), tail]
    return [
        _flat("f7a531", rounded([(0.62, -0.55), (1.08, -0.34), (0.62, -0.16)], 0.05)),
        Part(body, gloss=0.3),
        Part([ellipse(-0.18, 0.33, 0.42, 0.25, 0.25)], gloss=0.2),
        *_eye(0.42, -0.44),
    ]


def cat(rng: Generator) -> list[Part]:
    ear = rounded([(0.08, -0.6), (rng.uniform(0.45, 0.62), -1.08), (0.58, -0.35)], 0.08)
    body = rounded(mirrored([(0.3, -0.2), (0.55, 0.3), (0.72, 0.9), (0.4, 1)]))
    return [
        Part([body, ellipse(0.78, 0.52, 0.14, 0.46, 0.4)], gloss=0.15),
        Part([ellipse(0, -0.3, 0.62, 0.48), ear, ear * (-1, 1)], gloss=0.15),
        *_eye(-0.26, -0.32),
        *_eye(0.26, -0.32),
    ]


def tree(rng: Generator) -> list[Part]:
    spread = rng.uniform(0.4, 0.52)
    crown = [ellipse(side * spread, -0.02, 0.46, 0.44) for side in (-1, 1)]
    return [
        Part([rounded(mirrored([(0.12, 0), (0.13, 0.7), (0.22, 1)]), 0.08)], _WOOD, gloss=0),
        Part([*crown, ellipse(0, -0.42, 0.6, 0.58), ellipse(0, 0.1, 0.5, 0.36)], gloss=0.1),
    ]


def flower(rng: Generator) -> list[Part]:
    petals = [ellipse(x, y, 0.41, 0.41) for x, y in polar(np.full(5, rng.uniform(0.52, 0.6)))]
    heart = ellipse(0, 0, 0.3, 0.3)
    return [Part([*petals, heart], gloss=0.25), Part([heart], "f5b82e", gloss=0.3)]


def vase(rng: Generator) -> list[Part]:
    neck, belly, level = rng.uniform(0.2, 0.32), rng.uniform(0.7, 0.92), rng.uniform(0, 0.4)
    lip = [(neck + 0.2, -1), (neck + 0.22, -0.92), (neck, -0.72), (neck, -0.45)]
    return [Part([rounded(mirrored([*lip, (belly, level), (0.45, 0.92), (0.4, 1)]))], gloss=0.8)]


def heart(rng: Generator) -> list[Part]:
    tip = rng.uniform(0.85, 1)
    half = [(0, -0.42), (0.25, -0.85), (0.85, -0.9), (1.12, -0.15), (0.45, 0.6), (0, tip)]
    return [Part([rounded(mirrored(half))], gloss=0.75)]


def star(rng: Generator) -> list[Part]:
    return [Part([rounded(polar(np.tile([1.12, rng.uniform(0.5, 0.62)], 5)), 0.13)])]


def ball(rng: Generator) -> list[Part]:
    return [Part([ellipse(0, 0, 0.9, 0.9)], gloss=rng.uniform(0.6, 0.85))]


def blob(rng: Generator) -> list[Part]:
    return [Part([rounded(polar(rng.uniform(0.4, 1.2, rng.integers(5, 13))))], gloss=0.7)]


def doodle(rng: Generator) -> list[Part]:
    """Whatever a person might draw: lumps and corners, stuck together or overlapping."""
    pieces = []
    for place in turned(polar(rng.uniform(0.15, 0.55, rng.integers(1, 6))), rng.uniform(0, 7)):
        corners = polar(rng.uniform(0.35, 0.85, rng.integers(3, 9))) * rng.uniform(0.6, 1.2, 2)
        if rng.random() < 0.25:
            corners = mirrored([(0.5, -0.5), (0.5, 0.5)]) * rng.uniform(0.5, 1.6, 2)
        pieces.append(rounded(corners, rng.choice([0.04, 0.25])) + place)
    span = np.ptp(np.concatenate(pieces), axis=0).max()
    stretch = rng.uniform(1.7, 2.25) / span
    pieces = [piece * stretch for piece in pieces]
    return [Part(pieces)] if rng.random() < 0.6 else [Part([piece]) for piece in pieces]


Subject = Callable[[Generator], list[Part]]
SUBJECTS: dict[str, Subject] = {
    draw.__name__: draw
    for draw in (
        *(apple, pear, balloon, house, mushroom, fish, bird, cat),
        *(tree, flower, vase, heart, star, ball, blob),
    )
}
FLOATING = frozenset({"balloon", "fish", "flower", "heart", "star"})
