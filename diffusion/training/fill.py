"""Draws data like fill50k, ControlNet's first exercise: fill a circle with the colours named."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from diffusion.errors import DiffusionError

_COLOURS = (
    *("black", "white", "gray", "silver", "red", "dark red", "salmon", "orange", "gold", "yellow"),
    *("olive", "lime", "green", "sea green", "teal", "cyan", "sky blue", "blue", "navy", "indigo"),
    *("purple", "violet", "magenta", "pink", "hot pink", "brown", "tan", "beige"),
)


def draw_circles(folder: Path, count: int, size: int = 512, seed: int = 0) -> Iterator[int]:
    """Yields the number of examples written so far."""
    if folder.exists() and any(folder.iterdir()):
        raise DiffusionError(f"{folder} is not empty. Choose a new folder.")
    for side in ("source", "target"):
        (folder / side).mkdir(parents=True)
    rng = np.random.default_rng(seed)
    with (folder / "prompt.json").open("w", encoding="utf-8") as index:
        for number in range(count):
            inside, outside = map(str, rng.choice(_COLOURS, 2, replace=False))
            radius = rng.uniform(0.1, 0.4) * size
            centre = rng.uniform(radius, size - radius, 2).tolist()
            source = Image.new("RGB", (size, size))
            ImageDraw.Draw(source).circle(
                centre, radius, outline="white", width=max(size // 256, 1)
            )
            target = Image.new("RGB", (size, size), _rgb(outside))
            ImageDraw.Draw(target).circle(centre, radius, _rgb(inside))
            row = {side: f"{side}/{number}.png" for side in ("source", "target")}
            source.save(folder / row["source"])
            target.save(folder / row["target"])
            print(
                json.dumps(row | {"prompt": f"{inside} circle with {outside} background"}),
                file=index,
            )
            yield number + 1


def _rgb(name: str) -> tuple[int, ...]:
    return ImageColor.getrgb(name.replace(" ", ""))
