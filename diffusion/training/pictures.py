"""What a run shows: grids of samples, captions as pictures, and the loss curve."""

import textwrap
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional

_GAP = 2


def side_by_side(pictures: Tensor, columns: int) -> Tensor:
    """[count, height, width, channels] from 0 to 1, as one picture with white between them."""
    columns = min(columns, len(pictures))
    padding = (0, 0, 0, _GAP, 0, _GAP, 0, -len(pictures) % columns)
    cells = functional.pad(pictures.float().cpu().clamp(0, 1), padding, value=1)
    rows: Tensor = cells.unflatten(0, (-1, columns)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    return rows[:-_GAP, :-_GAP].expand(-1, -1, 3)


def grid(pictures: Tensor, columns: int = 4) -> Image.Image:
    return Image.fromarray((side_by_side(pictures, columns) * 255).round().byte().numpy())


def as_tensor(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture.convert("RGB"))) / 255


def lettered(captions: Sequence[str], side: int = 256) -> Tensor:
    pages = [Image.new("RGB", (side, side), "white") for _ in captions]
    for page, caption in zip(pages, captions, strict=True):
        text = textwrap.fill(caption, side // 9, max_lines=side // 22)
        ImageDraw.Draw(page).text((8, 8), text, "black", ImageFont.load_default(16))
    return torch.stack([as_tensor(page) for page in pages])


def loss_plot(losses: Sequence[float], width: int = 640, height: int = 320) -> Image.Image:
    """On a logarithmic axis: each column's mean, over a band from its lowest to its highest."""
    left, top, right, bottom = 64, 16, width - 16, height - 28
    logs = np.log10(np.maximum(losses, 1e-12))
    columns = np.array_split(logs, min(len(logs), (right - left) // 2))
    xs = np.linspace(left, right, len(columns))
    low, high = logs.min() - 0.01, logs.max() + 0.01

    def points(values: Sequence[float]) -> list[tuple[float, float]]:
        return list(zip(xs, np.interp(values, (low, high), (bottom, top)), strict=True))

    page = Image.new("RGB", (width, height), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(12)
    for share in np.linspace(0, 1, 5):
        y = bottom + share * (top - bottom)
        pen.line([(left, y), (right, y)], "#e4e4e7")
        pen.text((left - 6, y), f"{10 ** (low + share * (high - low)):.3g}", "#52525b", font, "rm")
    pen.text((right, bottom + 8), f"loss over {len(losses):,} steps", "#52525b", font, "ra")
    band = points([c.min() for c in columns]) + points([c.max() for c in columns])[::-1]
    pen.polygon(band, "#dbeafe")
    pen.line(points([column.mean() for column in columns]), "#2563eb", 2)
    return page
