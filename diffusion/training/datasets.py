"""Training data: a folder of pictures, the fill50k layout, CIFAR-10, or IDX files."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import Tensor

from diffusion.annotators.pictures import Picture
from diffusion.errors import DiffusionError
from diffusion.pixels import with_three_channels
from diffusion.training.archives import Archive, find_archive
from diffusion.training.listings import FILL_INDEX, Row, fill_rows, folder_rows

Reader = Callable[[Path], Picture]
"""Decodes a picture file, or raises a `ValueError` that names it."""

Progress = Callable[[int, int], None]

_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Example:
    picture: Callable[[], Picture]
    caption: str = ""
    kind: str | None = None
    """The name of its class."""
    hint: Callable[[], Picture] | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    examples: Sequence[Example]
    classes: Sequence[str]
    """In the order of their labels. Empty unless every example has a class."""
    digest: str
    """Changes with the files' names and sizes and with the captions, but survives copying."""


def square(picture: Picture, size: int) -> Tensor:
    """The middle of a picture, as uint8 [size, size, RGB]."""
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    middle = picture[top : top + side, left : left + side]
    method = cv2.INTER_AREA if size < side else cv2.INTER_CUBIC
    return torch.from_numpy(
        with_three_channels(cv2.resize(middle, (size, size), interpolation=method))
    )


def read_dataset(
    path: Path, read: Reader, only_class: str = "", progress: Progress = lambda done, total: None
) -> Dataset:
    """Decodes every picture once, so that a bad one stops the run before it starts."""
    if not path.exists():
        raise DiffusionError(
            f"There is no {path}. Name a folder of pictures, or a data set's file."
        )
    if archive := find_archive(path):
        return _from_archive(path.name, archive, only_class)
    if path.is_file() and path.name != FILL_INDEX:
        raise DiffusionError(
            f"{path.name} is no data set. Name the folder that holds the pictures."
        )
    index = path if path.is_file() else path / FILL_INDEX
    rows = fill_rows(index) if index.is_file() else folder_rows(path)
    if not rows:
        raise DiffusionError(f"{path} holds no pictures. Name the folder that does.")
    kinds = {row.kind for row in rows}
    classes = [] if None in kinds else sorted(map(str, kinds))
    if only_class:
        classes = [_class_named(only_class, classes)]
        rows = [row for row in rows if row.kind in classes]
    _check(rows, read, progress)
    examples = [
        Example(
            partial(read, r.picture), r.caption, r.kind, partial(read, r.hint) if r.hint else None
        )
        for r in rows
    ]
    facts = (
        [(f.name, f.stat().st_size) for f in row.files] + [row.caption, row.kind] for row in rows
    )
    return Dataset(path.name, examples, classes, _digest(repr(fact).encode() for fact in facts))


def _check(rows: Sequence[Row], read: Reader, progress: Progress) -> None:
    def problem_of(row: Row) -> str | None:
        shapes = []
        for file in row.files:
            try:
                height, width = read(file).shape[:2]
            except ValueError as error:
                return f"In {file.parent}: {error}"
            shapes.append(width / height)
        if max(shapes) > 1.02 * min(shapes):
            return f"{row.hint} and {row.picture} differ in shape. Crop them alike."
        return None

    problems = []
    pool = ThreadPoolExecutor()
    try:
        for done, problem in enumerate(pool.map(problem_of, rows), 1):
            problems += [problem] if problem else []
            progress(done, len(rows))
    finally:
        pool.shutdown(cancel_futures=True)
    if problems:
        heading = (
            f"{len(problems):,} of {len(rows):,} examples cannot be used. Mend or remove them."
        )
        raise DiffusionError("\n".join([heading, *problems[:_MOST_NAMED]]))


def _from_archive(name: str, archive: Archive, only_class: str) -> Dataset:
    classes = [_class_named(only_class, archive.classes)] if only_class else archive.classes
    kinds: list[str | None] = [archive.classes[label] for label in archive.labels]
    kinds = kinds or [None] * len(archive.pictures)
    examples = [
        Example(picture.copy, kind or "", kind)
        for picture, kind in zip(archive.pictures, kinds, strict=True)
        if not only_class or kind in classes
    ]
    if not examples:
        raise DiffusionError(f"{name} holds no pictures{only_class and f' of {only_class}'}.")
    digest = _digest([archive.pictures.tobytes(), repr((kinds, classes)).encode()])
    return Dataset(name, examples, classes, digest)


def _class_named(name: str, classes: Sequence[str]) -> str:
    if name not in classes:
        cure = f"Choose from {', '.join(classes[:20])}" if classes else "Leave only_class empty"
        raise DiffusionError(f"The data has no class {name!r}. {cure}.")
    return name


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=8).hexdigest()
