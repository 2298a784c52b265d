"""Telling when a file has changed, and writing one so that nobody sees half of it."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Pillow reads more, but hands some formats to other programs.
PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM", "TGA")

Stamp = tuple[int, int, int] | None

DRAFT_SUFFIX = ".sfumato-draft"

Content = bytes | Callable[[Path], object]
"""A file's bytes, or a function that writes them to a path."""


def stamp(path: Path) -> Stamp:
    """Differs after any edit or replacement. None if the file is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_whole(path: Path, data: Content, *, overwrite: bool = False) -> None:
    """The file appears complete or not at all. Raises `FileExistsError` if the name is taken."""
    draft = path.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        if callable(data):
            data(draft)
        else:
            draft.write_bytes(data)
        if not overwrite:
            try:
                return os.link(draft, path)
            except OSError:
                # The name is taken, or the disk has no hard links (exFAT) and we reserve it.
                path.touch(exist_ok=False)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk. It may be gone by now."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
