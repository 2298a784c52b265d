"""Which pictures a folder holds, and the captions, classes and hints that go with them."""

import csv
import glob
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from diffusion.errors import DiffusionError

FILL_INDEX = "prompt.json"

_PICTURES = {".png", ".jpg", ".jpeg", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".avif", ".jfif"}
_PICTURES |= {".heic", ".jxl"}  # These are reported, not passed over in silence.
_TABLES = ("metadata.jsonl", "metadata.csv")
_CAPTION_COLUMNS = ("text", "caption", "prompt")


@dataclass(frozen=True)
class Row:
    picture: Path
    caption: str
    kind: str | None = None
    hint: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.picture, self.hint] if self.hint else [self.picture]


def files_under(path: Path) -> list[Path]:
    """Hidden files are left out: macOS keeps a `._` file beside each picture that it copies."""
    names = glob.iglob("**", root_dir=path, recursive=True)  # noqa: PTH207 (it follows links)
    return sorted(filter(Path.is_file, map(path.joinpath, names)))


def folder_rows(folder: Path) -> list[Row]:
    """A picture's caption is the text file of its name, its row in a table, or else its class."""
    files = files_under(folder)
    texts = {
        file.with_suffix(""): file
        for suffix in (".caption", ".txt")
        for file in files
        if file.suffix.lower() == suffix
    }
    pictures = {
        file: texts.get(file.with_suffix("")) or texts.get(file)
        for file in files
        if file.suffix.lower() in _PICTURES
    }
    bare = [file for file, text in pictures.items() if text is None]
    is_needed = any(file.parent == folder for file in bare)
    tables = [file for file in files if bare and file.name in _TABLES]
    listed = dict(pair for table in tables for pair in _captions(table, is_needed))
    rows = []
    for file, text in pictures.items():
        first, *rest = file.relative_to(folder).parts
        kind = first if rest else None
        caption = _text(text) if text else listed.get(file, (kind or "").replace("_", " "))
        rows.append(Row(file, " ".join(caption.split()), kind))
    return rows


def fill_rows(index: Path) -> list[Row]:
    rows = []
    for place, record in _json_records(index):
        hint, picture, caption = _fields(place, record, ("source", "target", "prompt"))
        picture_file, hint_file = (_beside(index, place, name) for name in (picture, hint))
        rows.append(Row(picture_file, caption, hint=hint_file))
    return rows


def _captions(table: Path, is_needed: bool) -> Iterator[tuple[Path, str]]:
    """From a table of the Hugging Face image folder layout. Any other is passed over.

    So is one with no column of captions, unless some picture has no class to fall back on.
    """
    heading = _text(table, "replace").lstrip().partition("\n")[0].lower()
    has_captions = any(name in heading for name in _CAPTION_COLUMNS)
    if not (re.search("file.?name", heading) and (has_captions or is_needed)):
        return
    for place, record in (_csv_records if table.suffix == ".csv" else _json_records)(table):
        column = next((name for name in _CAPTION_COLUMNS if name in record), "text")
        name, caption = _fields(place, record, ("file_name", column))
        if not (picture := _beside(table, place, name)).is_file():
            raise DiffusionError(f"{place} names {name!r}, which is not there. Mend or remove it.")
        yield picture, caption


def _json_records(file: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for number, line in enumerate(io.StringIO(_text(file), newline=None), 1):
        if line.strip():
            place = f"Line {number} of {file}"
            try:
                record = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                raise DiffusionError(f"{place} must be one JSON object.") from None
            yield place, record


def _csv_records(file: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    lines = list(io.StringIO(_text(file), newline=None))
    separator = max(",;\t", key=next(filter(str.strip, lines)).count)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = (cells for cells in reader if any(map(str.strip, cells)))
    try:
        names = [name.strip().lower().replace(" ", "_") for name in next(rows)]
        if "file_name" not in names:
            raise csv.Error("it must name the columns, such as file_name,text")
        for cells in rows:
            if any(cells[len(names) :]):
                raise csv.Error("it has more cells than there are columns")
            yield f"Line {reader.line_num} of {file}", dict(zip(names, cells, strict=False))
    except csv.Error as error:
        raise DiffusionError(
            f"Line {reader.line_num} of {file} cannot be read: {error}. Put commas between "
            "cells, and double quotes around a caption that holds one."
        ) from None


def _fields(place: str, record: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    if lacking := [name for name in names if not isinstance(record.get(name), str)]:
        raise DiffusionError(f'{place} lacks the text "{lacking[0]}". Add it.')
    return [record[name].strip() for name in names]


def _beside(index: Path, place: str, name: str) -> Path:
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise DiffusionError(f"{place} must name pictures inside its folder.")
    return index.parent.joinpath(*path.parts)


def _text(path: Path, errors: str = "strict") -> str:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError:
        raise DiffusionError(f"{path} is not Unicode text. Save it as UTF-8.") from None
