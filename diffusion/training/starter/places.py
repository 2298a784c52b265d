"""Backgrounds: a sky, a sun or moon, and bands of land or water that recede into haze."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from diffusion.training.starter.painting import SIZE, Array, paint, rgb

_Y, _X = (np.mgrid[:SIZE, :SIZE].astype(np.float32) + 0.5) / SIZE


class Band(NamedTuple):
    level: float
    """Where its top edge lies: 0 is the top of the picture and 1 the bottom."""
    swell: float
    colours: str
    """From its top edge downward."""
    peaked: bool = False


class Place(NamedTuple):
    phrase: str
    sky: str
    bands: tuple[Band, ...]
    sun: str | None = None
    sun_level: float = 0.16
    clouds: str | None = None


PLACES = {
    "meadow": Place(
        "in a meadow",
        "62aef0 b5e0fa eef8e8",
        (
            Band(0.56, 0.05, "9ccfb4 b4dcb0"),
            Band(0.66, 0.04, "b9de7c 8cc76a"),
            Band(0.77, 0.025, "a6d665 5fa851"),
        ),
        clouds="ffffff",
    ),
    "beach": Place(
        "on a beach",
        "58b7f2 b4e6fb fdf3dc",
        (
            Band(0.53, 0, "2b95cf 62dbd8 9aeadf"),
            Band(0.72, 0.02, "ffffff fdf6e3 fbe7bb f6d9a0 f3d395 eec98a e9c07f"),
        ),
        sun="fffbe0",
    ),
    "desert": Place(
        "in the desert",
        "7fc4d6 f3e2bd fdd9a0",
        (
            Band(0.56, 0.05, "dd9a78 eab488", peaked=True),
            Band(0.66, 0.04, "f3b872 d98b52"),
            Band(0.77, 0.03, "f9cf8c e5a35f"),
        ),
        sun="fffdf0",
    ),
    "snow": Place(
        "in the snow",
        "8fb2e3 cfdcf5 fbe6ea",
        (
            Band(0.47, 0.1, "f4f6ff 9fb2de 8fa5d6", peaked=True),
            Band(0.67, 0.03, "eef3fd bccdee"),
            Band(0.77, 0.025, "ffffff cfdcf4"),
        ),
    ),
    "sunset": Place(
        "at sunset",
        "54489a d9699a ffa978 ffdf9a",
        (
            Band(0.61, 0.04, "c2648c d97f8c", peaked=True),
            Band(0.69, 0.035, "8b4a85 74407c"),
            Band(0.78, 0.025, "63407c 3c2c5e"),
        ),
        sun="fff4c4",
        sun_level=0.48,
    ),
    "night": Place(
        "at night",
        "0e1440 23357c 5b78b8",
        (
            Band(0.58, 0.06, "33478c 3c569c", peaked=True),
            Band(0.68, 0.035, "284277 1f3566"),
            Band(0.78, 0.025, "31588a 182c52"),
        ),
        sun="f6f3d8",
    ),
    "sea": Place(
        "under the sea",
        "a4f0ec 3cb4d8 1f76b4",
        (
            Band(0.64, 0.07, "1d6aa6 2678ae"),
            Band(0.73, 0.04, "185a94 2673a0"),
            Band(0.81, 0.02, "a9cdbd 5f9fae"),
        ),
    ),
    "table": Place(
        "on a table",
        "d9c8bb f1e4d4 f8efe2",
        (Band(0.68, 0, "b9835a d5a273 e0b384"),),
    ),
}


def backdrop(place: Place, rng: Generator) -> Array:
    shift = rng.uniform(-0.04, 0.03)
    picture = _gradient(place.sky, _Y / (place.bands[0].level + shift + 0.04))
    x = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.27, 0.38)
    distance = np.hypot(_X - x, _Y - place.sun_level - rng.uniform(-0.04, 0.04))
    paint(picture, rgb(place.sun or "ffffff"), 0.45 * np.exp(-distance * 5.5))
    if place.sun:
        paint(picture, rgb(place.sun), _inside(rng.uniform(0.06, 0.08) - distance))
    if place.clouds:
        for centre in (x, 1 - x):
            paint(picture, rgb(place.clouds), 0.9 * _cloud(centre, rng.uniform(0.12, 0.36)))
    for band in place.bands:
        wave = np.sin(_X[0] * rng.uniform(4, 7) * (1 + band.peaked) + rng.uniform(0, 2 * np.pi))
        if band.peaked:
            wave = np.arcsin(0.98 * wave) / 1.3
        depth = _Y - (band.level + shift + band.swell * wave)
        paint(picture, _gradient(band.colours, depth / 0.24), _inside(depth))
    return picture


def _gradient(colours: str, position: Array) -> Array:
    stops = np.stack([rgb(code) for code in colours.split()])
    places = np.linspace(0, len(stops) - 1, 256)
    table = np.stack([np.interp(places, range(len(stops)), level) for level in stops.T], 1)
    rows = (position.clip(0, 1) * 255).astype(np.intp)
    return np.asarray(table.astype(np.float32).take(rows, 0))


def _inside(depth: Array) -> Array:
    """Coverage from a signed distance, with an edge one pixel wide."""
    return np.asarray(np.clip(depth * SIZE + 0.5, 0, 1), np.float32)


def _cloud(x: float, y: float) -> Array:
    puffs = ((-0.075, 0.02, 0.045), (0, 0, 0.065), (0.08, 0.025, 0.04))
    depth = np.max([size - np.hypot(_X - x - dx, _Y - y - dy) for dx, dy, size in puffs], 0)
    return _inside(np.minimum(depth, y + 0.05 - _Y) / 2)
