"""Running part of a workflow for many values or pictures, and comparing the results."""

import csv
import re
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
import PIL.Image

from diffusion.pixels import from_levels, to_levels
from graph import Context, Facts, Folders, Range, Widget, node
from graph.files import stamp
from graph.folders import relative_name
from graph.naming import name_part
from graph.reading import parse_json

from .grids import draw_grid
from .images import load_image, with_channels
from .ports import Image, Mask
from .sizes import MAX_PIXELS

MAX_RUNS = 10_000

Values = Annotated[str, Widget("multiline")]


class Swept(NamedTuple):
    across: list[Any]
    down: list[Any]
    label: Annotated[list[str], "For ImageGrid."]
    name: Annotated[list[str], "The label as a file name, for SaveImage."]
    columns: Annotated[int, "For ImageGrid."]


class Pictures(NamedTuple):
    image: list[Image]
    mask: list[Mask]
    name: Annotated[list[str], "Each file's name without its ending, for SaveImage."]


def split_values(text: str) -> list[str]:
    """At commas and line ends. A value that holds one goes in double quotes."""
    try:
        rows = csv.reader(text.splitlines(keepends=True), skipinitialspace=True)
        return [value for row in rows for value in row] or [""]
    except csv.Error as error:
        raise ValueError(f"The values cannot be read: {error}.") from None


@node("Sweep")
def sweep(
    across: Annotated[Values, "Values between commas. Quote one that holds a comma."] = "5, 7, 9",
    across_name: Annotated[str, "What labels call them."] = "",
    down: Annotated[Values, "A second set, if any. Every pair runs."] = "",
    down_name: Annotated[str, "What labels call them."] = "",
) -> Swept:
    """Run the nodes that follow once for each value. The work before them is done once."""
    columns, rows = split_values(across), split_values(down)
    if len(columns) * len(rows) > MAX_RUNS:
        raise ValueError(f"A sweep may have up to {MAX_RUNS:,} runs. Give fewer values.")
    pairs = [(column, row) for row in rows for column in columns]
    names = (across_name, down_name) if down else (across_name,)
    labels = [
        [f"{name}={text}" if name else text for name, text in zip(names, pair, strict=False)]
        for pair in pairs
    ]
    return Swept(
        [_typed(column) for column, _ in pairs],
        [_typed(row) for _, row in pairs],
        ["\n".join(parts) for parts in labels],
        ["_".join(map(name_part, parts)) for parts in labels],
        len(columns),
    )


@node("ImageGrid")
def image_grid(
    images: Annotated[list[Image], "A list, or a batch."],
    labels: Annotated[list[str] | None, "One for each item, or each picture of one batch."] = None,
    columns: Annotated[int, Range(0, MAX_RUNS), "0 makes the grid about square."] = 0,
) -> Image:
    """Lay pictures out in one, each over its label."""
    pictures = [picture for batch in images for picture in with_channels(batch)]
    if not pictures:
        raise ValueError("There are no pictures to lay out.")
    labels = list(labels or ())
    if len(labels) == len(images):
        labels = [label for label, batch in zip(labels, images, strict=True) for _ in batch]
        columns *= len(images[0]) if len(images) > 1 else 1
    labels = [*labels, *[""] * len(pictures)][: len(pictures)]
    size = max(each.shape[1] for each in pictures), max(each.shape[0] for each in pictures)

    def cell(index: int) -> PIL.Image.Image:
        return PIL.Image.fromarray(to_levels(pictures[index].squeeze(2)))

    return from_levels(np.asarray(draw_grid(cell, labels, size, columns)))[None]


def _names(folders: Folders, folder: str, start: int, limit: int) -> list[str]:
    prefix = f"{relative_name(folder)}/".lstrip("/")
    inside = [name for name in folders.names("input") if name.rpartition("/")[0] == prefix[:-1]]
    inside.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()))
    return inside[start:][: limit or None]


def _stamps(folders: Folders, folder: str | None, start: int | None, limit: int | None) -> object:
    """A linked input is not known yet, so all that it could choose counts."""
    if folder is None:
        names = list(folders.names("input"))
    else:
        names = _names(folders, folder, start or 0, 0 if start is None else limit or 0)
    return [(name, stamp(folders.find("input", name))) for name in names]


def _check_folder(folder: str | Facts) -> dict[str, Facts]:
    if isinstance(folder, str):
        relative_name(folder)
    return {}


@node("LoadImageFolder", category="images", fingerprint=_stamps, facts=_check_folder)
def load_image_folder(
    context: Context,
    folder: Annotated[str, "Inside the input folder. Its own subfolders are left out."],
    start: Annotated[int, Range(0), "How many pictures to skip, in order of name."] = 0,
    limit: Annotated[int, Range(0), "The most to load. 0 loads them all."] = 0,
) -> Pictures:
    """Load a folder's pictures, of any sizes. The nodes that follow run once for each."""
    if not (names := _names(context.folders, folder, start, limit)):
        place = context.folders.directory("input") / relative_name(folder)
        raise ValueError(f"{place} has no pictures{f' past the first {start}' * bool(start)}.")
    loaded, pixels = Pictures([], [], []), 0
    for done, name in enumerate(names):
        image, mask = load_image(context, context.folders.find("input", name))
        if (pixels := pixels + image[..., 0].numel()) > MAX_PIXELS:
            raise ValueError(
                f"The pictures have over {MAX_PIXELS:,} pixels together. Set `limit` to {done}, "
                "and go on from there with `start`."
            )
        loaded.image.append(image)
        loaded.mask.append(mask)
        loaded.name.append(name.rpartition("/")[2].rpartition(".")[0])
        context.progress(done + 1, len(names))
    return loaded


def _typed(text: str) -> Any:
    with suppress(ValueError):
        return value if isinstance(value := parse_json(text), int | float) else text
    with suppress(ValueError):
        return float(text) if re.fullmatch(r"[-+.\d ]+", text) else text
    return text
