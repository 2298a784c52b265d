"""Drawing pictures side by side, each over its label."""

import math
import textwrap
from collections.abc import Callable, Sequence

from PIL import Image, ImageDraw, ImageFont

MAX_PIXELS = 2**26
"""Of all cells together. Past it they are scaled down."""

_NARROWEST = 128
_LABEL_LINES = 4


def draw_grid(
    picture: Callable[[int], Image.Image | None],
    labels: Sequence[str],
    size: tuple[int, int],
    columns: int = 0,
) -> Image.Image:
    """Cells of `size` fill the rows from the left. With no `columns` the grid is about square."""
    columns = min(columns, len(labels)) or math.ceil(math.sqrt(len(labels)))
    scale = min(math.sqrt(MAX_PIXELS / (len(labels) * math.prod(size))), 1)
    width, height = (max(int(side * scale), 1) for side in size)
    width = max(width, _NARROWEST * any(labels))
    letter = max(width // 28, 12)
    font, gap, line = ImageFont.load_default(letter), letter // 2, round(1.3 * letter)
    captions = [_wrapped(label, int(width / (0.6 * letter))) for label in labels]
    pitch = width + gap, height + gap + line * max(map(len, captions))
    rows = math.ceil(len(labels) / columns)
    grid = Image.new("RGB", (columns * pitch[0] + gap, rows * pitch[1] + gap), "white")
    pen = ImageDraw.Draw(grid)
    for index, caption in enumerate(captions):
        left, top = gap + index % columns * pitch[0], gap + index // columns * pitch[1]
        if cell := picture(index):
            cell = cell.convert("RGBA" if cell.has_transparency_data else "RGB")
            cell.thumbnail((width, height))
            corner = left + (width - cell.width) // 2, top + height - cell.height
            grid.paste(cell, corner, cell if cell.mode == "RGBA" else None)
        for number, text in enumerate(caption):
            place = left + width // 2, top + height + number * line + 1
            pen.text(place, text, "black", font, anchor="ma")
    return grid


def _wrapped(label: str, letters: int) -> list[str]:
    """Each line of a label keeps its start, so that a long prompt hides no other value."""
    return [
        part
        for line in label[:2000].splitlines()[: 2 * _LABEL_LINES]
        for part in textwrap.wrap(line, max(letters, 8), max_lines=_LABEL_LINES, placeholder="...")
    ]
