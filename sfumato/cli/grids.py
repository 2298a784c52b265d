"""The labelled grid that ends `sfumato run --sweep`."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from executor.jobs import Outcome, files_in
from graph import Folders
from nodes.grids import draw_grid

MAX_COLUMNS = 16


def save_grids(
    outcomes: Sequence[Outcome], labels: Sequence[str], columns: int, folders: Folders
) -> Iterator[Path]:
    """One for each node that saved pictures. The runs go down each column in turn."""
    rows = len(outcomes) // columns
    order = [column * rows + row for row in range(rows) for column in range(columns)]
    for node_id in dict.fromkeys(node_id for outcome in outcomes for node_id in outcome.shown):
        runs = [_pictures(outcomes[index], node_id, folders) for index in order]
        if not (batch := max(map(len, runs))):
            continue
        # A run that failed leaves a gap, so that the others keep their places.
        paths = [path for run in runs for path in (*run, *[None] * (batch - len(run)))]
        captions = [labels[index] for index in order for _ in range(batch)]
        across = 0 if rows == 1 and columns * batch > MAX_COLUMNS else columns * batch
        png = _drawn(paths, captions, across)
        yield folders.save("output", "grid", ".png", png).path(folders)


def _pictures(outcome: Outcome, node_id: str, folders: Folders) -> list[Path]:
    files = files_in({"images": outcome.shown.get(node_id, {}).get("images", ())})
    return [file.path(folders) for file in files if file.type == "output"]


def _drawn(paths: Sequence[Path | None], labels: Sequence[str], columns: int) -> bytes:
    def picture(index: int) -> Image.Image | None:
        if (path := paths[index]) is None:
            return None
        with Image.open(path) as file:
            return file.copy()

    widths, heights = zip(*map(_size, filter(None, paths)), strict=True)
    png = io.BytesIO()
    draw_grid(picture, labels, (max(widths), max(heights)), columns).save(png, "PNG")
    return png.getvalue()


def _size(path: Path) -> tuple[int, int]:
    with Image.open(path) as file:
        return file.size
