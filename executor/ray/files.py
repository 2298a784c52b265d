"""Files between the server's folders and a worker that may be on another machine.

Models are read where the worker is. Pictures to load come from the server, and whatever a node
saves goes there.
"""

import re
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from executor.upkeep import TEMP_SECONDS
from graph import Folders, SavedFile
from graph.files import Content, Stamp, stamp, write_whole
from graph.folders import MEDIA_KINDS

Ask = Callable[..., Any]
"""Calls a function on the server, with its folders and further arguments."""


class _Delivered(SavedFile):
    """A file that the server has already."""

    __slots__ = ()


class RelayedFolders:
    def __init__(self, local: Folders, ask: Ask) -> None:
        self._local = local
        self._ask = ask

    def kinds(self) -> Sequence[str]:
        return self._local.kinds()

    def directory(self, kind: str) -> Path:
        return self._local.directory(kind)

    def names(self, kind: str) -> Sequence[str]:
        names: Sequence[str] = (
            self._ask(_names, kind) if kind in MEDIA_KINDS else self._local.names(kind)
        )
        return names

    def find(self, kind: str, name: str) -> Path:
        if kind not in MEDIA_KINDS:
            return self._local.find(kind, name)
        filename, version = self._ask(_locate, kind, name)
        # A copy is never old enough to be pruned while a job is about to read it.
        age = time.time() // (TEMP_SECONDS / 2)
        digest = blake2b(repr((kind, name, version, age)).encode(), digest_size=16).hexdigest()
        copy: Path = self._local.directory("temp") / digest / filename
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                write_whole(copy, self._ask(_read, kind, name))
        return copy

    def save(self, kind: str, prefix: str, suffix: str, data: Content) -> SavedFile:
        if callable(data):
            (temp := self._local.directory("temp")).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=temp) as folder:
                data(path := Path(folder, f"draft{suffix}"))
                data = path.read_bytes()
        return _Delivered(*self._ask(_save, kind, prefix, suffix, data))

    def publish(self, file: SavedFile) -> SavedFile:
        """For a file that a node wrote by itself. It gets the server's next free number."""
        path = file.path(self._local)
        if isinstance(file, _Delivered) or stamp(path) in (None, self.stamp(file)):
            return SavedFile(*file)
        stem = re.sub(r"_\d{5,}_?$", "", path.stem)
        prefix = f"{file.subfolder}/{stem}".lstrip("/")
        return SavedFile(*self.save(file.type, prefix, path.suffix, path.read_bytes()))

    def stamp(self, file: SavedFile) -> Stamp:
        version: Stamp = self._ask(_stamp, file)
        return version


def _names(folders: Folders, kind: str) -> Sequence[str]:
    return folders.names(kind)


def _locate(folders: Folders, kind: str, name: str) -> tuple[str, Stamp]:
    path = folders.find(kind, name)
    return path.name, stamp(path)


def _read(folders: Folders, kind: str, name: str) -> bytes:
    return folders.find(kind, name).read_bytes()


def _save(folders: Folders, kind: str, prefix: str, suffix: str, data: bytes) -> SavedFile:
    return folders.save(kind, prefix, suffix, data)


def _stamp(folders: Folders, file: SavedFile) -> Stamp:
    return folders.stamp(file)
