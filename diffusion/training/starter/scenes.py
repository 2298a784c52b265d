"""Captioned scenes with sketches of their subjects. A scene is a pure function of its seed."""

import zlib
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from diffusion.training.starter import painting
from diffusion.training.starter.painting import FINE, SIZE, Array, Bytes, blurred, coverage, paint
from diffusion.training.starter.places import PLACES, backdrop
from diffusion.training.starter.subjects import COLOURS, FLOATING, SUBJECTS, Part, doodle

UNKNOWN = "something"
"""Stands in captions for every word that the model will never be taught."""


class Scene(NamedTuple):
    picture: Bytes
    """[height, width, RGB]."""
    sketch: Bytes
    """[height, width], white lines on black."""
    silhouette: Bytes
    colour: str
    subject: str
    place: str
    caption: str
    """The three names as a person might type them, with omissions and stray words."""

    @property
    def prompt(self) -> str:
        return _sentence(self.colour, self.subject, PLACES[self.place].phrase)


class Scenes(NamedTuple):
    pictures: Bytes
    sketches: Bytes
    captions: list[str]


def draw_scenes(seeds: range) -> Scenes:
    """The work of one process among many, so it keeps to one thread."""
    cv2.setNumThreads(0)
    scenes = [draw_scene(seed) for seed in seeds]
    pictures, sketches = np.stack([s.picture for s in scenes]), np.stack([s.sketch for s in scenes])
    return Scenes(pictures, sketches, [scene.caption for scene in scenes])


def is_held_out(colour: str, subject: str, place: str) -> bool:
    """A sixth of the combinations are never taught, so that a test can ask for new ones."""
    return zlib.crc32(f"{colour} {subject} {place}".encode()) % 6 == 0


def draw_scene(seed: int, held_out: bool = False) -> Scene:
    rng = np.random.default_rng(seed)
    while True:
        colour, subject, place = (str(rng.choice(list(n))) for n in (COLOURS, SUBJECTS, PLACES))
        subject = "shape" if rng.random() < 0.22 else subject
        if is_held_out(colour, subject, place) == held_out:
            break
    floats = rng.random() < (0.8 if subject in FLOATING else 0.35 if subject == "shape" else 0.08)
    parts, ground = _placed(SUBJECTS.get(subject, doodle)(rng), floats, rng)
    picture = backdrop(PLACES[place], rng)
    ambience = picture.mean((0, 1)) * 0.6 + 0.4
    paint(picture, picture * painting.rgb("6b6690"), 0.75 * blurred(coverage(ground), 2.5))

    layers = np.zeros_like(ground)
    for number, part in enumerate(parts, 1):
        fine = painting.stencil(*part.outlines)
        cover, surface = coverage(fine), painting.rgb(part.colour or COLOURS[colour])
        if part.bulge:
            surface = painting.shaded(surface, cover, part.bulge, part.gloss, ambience)
            cast = np.roll(blurred(cover, 2), 2, 0) * coverage(_where(layers > 0))
            paint(picture, picture * 0.6, 0.7 * cast)
        paint(picture, surface, cover)
        layers[fine > 0] = number

    pixels = np.rint(picture.clip(0, 1) * 255).astype(np.uint8)
    silhouette = _where(coverage(_where(layers > 0)) > 0.5)
    caption = _caption(colour, subject, place, rng)
    return Scene(pixels, _sketch(layers, pixels, rng), silhouette, colour, subject, place, caption)


def _where(condition: np.typing.NDArray[np.bool_]) -> Bytes:
    return condition.view(np.uint8) * np.uint8(255)


def _placed(parts: list[Part], floats: bool, rng: Generator) -> tuple[list[Part], Bytes]:
    """Bend, turn and size a subject. Returns it in pixels, and the stencil of its shadow."""
    scale = rng.uniform(0.28, 0.4) * SIZE * rng.uniform(0.92, 1.08, 2) * (rng.choice([-1, 1]), 1)
    angle, phase = rng.normal(0, 0.13 if floats else 0.04), rng.uniform(0, 2 * np.pi, 2)
    bend = rng.uniform(0, 0.05)

    def posed(points: Array) -> Array:
        return (
            painting.turned((points + bend * np.sin(2.5 * points[:, ::-1] + phase)), angle) * scale
        )

    parts = [part._replace(outlines=[posed(o) for o in part.outlines]) for part in parts]
    points = np.concatenate([outline for part in parts for outline in part.outlines])
    low, high = points.min(0), points.max(0)
    x = SIZE / 2 + rng.uniform(-0.7, 0.7) * (SIZE - high[0] + low[0]) / 2
    foot = SIZE * (rng.uniform(0.66, 0.86) if floats else rng.uniform(0.82, 0.93))
    foot = max(foot, high[1] - low[1] + 4)
    offset = (x - (low[0] + high[0]) / 2, foot - high[1])
    floor = max(foot - 2, 0.9 * SIZE) if floats else foot - 2
    shadow = painting.stencil(painting.ellipse(x + 4, floor, 0.42 * (high[0] - low[0]), 4.5))
    return [part._replace(outlines=[o + offset for o in part.outlines]) for part in parts], shadow


def _sketch(layers: Bytes, picture: Bytes, rng: Generator) -> Bytes:
    """Lines as they reach a ControlNet: from any pen, unsteady, broken, traced or shrunk."""
    style = rng.random()
    if style < 0.06:
        return np.asarray(cv2.Canny(picture, 100, 200), np.uint8)
    regions = [layers > 0]
    if rng.random() < 0.6:
        regions += [layers == n for n in range(2, layers.max() + 1) if rng.random() < 0.9]
    page, pen, tremor = np.zeros_like(layers), int(rng.integers(3, 15)), rng.uniform(0, 2.5)
    for region in regions:
        for contour in cv2.findContours(_where(region), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            points = np.roll(contour[::4, 0], rng.integers(1000), 0)
            wobble = np.sin(points[:, ::-1] / (5 * FINE) + style * 100) * tremor
            gap = int(rng.integers(2, 10)) if rng.random() < 0.25 and len(points) > 60 else 0
            cv2.polylines(page, [(points + wobble)[gap:].astype(np.int32)], not gap, (255,), pen)
    shrink = cv2.INTER_AREA if rng.random() < 0.5 else cv2.INTER_NEAREST_EXACT
    lines = cv2.resize(page, (SIZE, SIZE), interpolation=shrink)
    if style < 0.2:
        lines = cv2.Canny(lines, 100, 200)
    return np.asarray(lines, np.uint8)


def _sentence(*words: str) -> str:
    text = " ".join(word for word in words if word)
    return f"{'an' if text[:1] in tuple('aeiou') else 'a'} {text}"


def _caption(colour: str, subject: str, place: str, rng: Generator) -> str:
    if subject == "shape":
        # Now and then a wrong name, so that a sketch outranks the prompt's noun.
        names = ["shape", UNKNOWN, str(rng.choice(list(SUBJECTS)))]
        subject = str(rng.choice(names, p=[0.4, 0.5, 0.1]))
    where = PLACES[place].phrase if rng.random() < 0.75 else place
    colour, subject, where = (name * (rng.random() > 0.06) for name in (colour, subject, where))
    forms = [
        _sentence(colour, subject, where),
        f"{colour} {subject} {where}",
        f"{subject} , {colour} , {where}",
        f"{where} , {_sentence(colour, subject)} .",
    ]
    words = forms[rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])].split()
    for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 2, 4, 9])):
        stray = rng.choice([UNKNOWN, UNKNOWN, UNKNOWN, ",", "of", "the", "with", "and", "a"])
        words.insert(rng.integers(len(words) + 1), str(stray))
    return " ".join(words)
