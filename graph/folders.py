"""How names in workflows and requests reach files, without ever leaving their folder."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Protocol

from graph.files import Content, Stamp
from graph.problems import brief

MEDIA_KINDS = ("input", "output", "temp")

_TAGGED = re.compile(rf"(.*) \[({'|'.join(MEDIA_KINDS)})\]")
_REFUSED = '<>:"|?*' if os.name == "nt" else ""
"""After a colon, Windows would write to a hidden stream of another file."""


class FileNameError(ValueError):
    """A name is malformed or points outside its folder."""


class MissingFileError(FileNameError):
    """No folder of the right kind holds the name."""


class SavedFile(NamedTuple):
    """A file that a node wrote and shows. If it is deleted, the node runs again."""

    filename: str
    subfolder: str
    type: str
    """The kind of folder: `output` or `temp`."""

    def path(self, folders: "Folders") -> Path:
        return folders.directory(self.type) / self.subfolder / self.filename


class Folders(Protocol):
    """Kinds are `input`, `output`, `temp` and model kinds such as `checkpoints` or `loras`."""

    def kinds(self) -> Sequence[str]:
        """The kinds of model folder."""

    def directory(self, kind: str) -> Path:
        """Where new files of this kind go. It may not exist yet."""

    def names(self, kind: str) -> Sequence[str]:
        """Every file of this kind, sorted, with `/` between folders."""

    def find(self, kind: str, name: str) -> Path:
        """The file called `name`. Raises `MissingFileError`, naming the folders searched."""

    def save(self, kind: str, prefix: str, suffix: str, data: Content) -> SavedFile:
        """Write `<prefix>_00001_<suffix>`, counting on. A `/` in the prefix makes a subfolder."""

    def publish(self, file: SavedFile) -> SavedFile:
        """Bring a file that is being shown to where clients fetch it, maybe under a new name."""

    def stamp(self, file: SavedFile) -> Stamp:
        """Of a published file."""


def relative_name(name: str) -> str:
    """`name` with `/` between its parts, whichever system wrote it. Refuses a way out."""
    path = PureWindowsPath(name)
    # Windows drops trailing dots and spaces, so ".. " climbs too, and "./C:" names a drive.
    if path.anchor or any(not part.strip(". ") or part[1:2] == ":" for part in path.parts):
        raise FileNameError(f"{brief(name)} points outside its folder. Use a name inside it.")
    if any(each < " " or each in _REFUSED or "\ud800" <= each <= "\udfff" for each in name):
        raise FileNameError(f"{brief(name)} has a character that file names cannot hold.")
    if len(name.encode()) > 1000 or any(len(part.encode()) > 255 for part in path.parts):
        raise FileNameError(f"{brief(name)} is too long for a file name.")
    return "/".join(path.parts)


def split_tag(name: str) -> tuple[str, str | None]:
    """A name such as "a.png [temp]" says which kind of folder holds it."""
    tagged = _TAGGED.fullmatch(name)
    return (tagged[1], tagged[2]) if tagged else (name, None)


@lru_cache(maxsize=256)
def split_prefix(prefix: str) -> tuple[str, str]:
    """The subfolder and the start of the name that a prefix for saved files gives."""
    # The ending stands for the number, and keeps a last part that is empty.
    ending = "_00000_.safetensors"
    subfolder, _, stem = relative_name(prefix + ending).removesuffix(ending).rpartition("/")
    return subfolder, stem
