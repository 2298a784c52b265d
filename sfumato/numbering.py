"""Numbered names for saved files."""

import os
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from graph.files import DRAFT_SUFFIX, Content, write_whole

ABANDONED_SECONDS = 3600
_NUMBERED = re.compile(r"(.*)_(\d{5,18})_\.\w+")


class Numbering:
    """Counts on from the highest number in a folder, which it lists only once. Thread-safe."""

    def __init__(self) -> None:
        self._highest: dict[Path, Counter[str]] = {}
        self._lock = threading.Lock()

    def write(self, folder: Path, stem: str, suffix: str, data: Content) -> str:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        while True:
            name = f"{stem}_{self._next(folder, stem):05}_{suffix}"
            # Another process may save here too. Looking first spares a write for each of its files.
            if not (path := folder / name).exists():
                with suppress(FileExistsError):
                    write_whole(path, data)
                    return name

    def _next(self, folder: Path, stem: str) -> int:
        with self._lock:
            if (highest := self._highest.get(folder)) is None:
                highest = Counter()
                for name in os.listdir(folder):  # noqa: PTH208 (a Path for each is slow)
                    if match := _NUMBERED.fullmatch(name):
                        highest[match[1]] = max(highest[match[1]], int(match[2]))
                    elif name.endswith(DRAFT_SUFFIX):
                        _drop_if_abandoned(folder / name)
                self._highest[folder] = highest
            highest[stem] += 1
            return highest[stem]


def _drop_if_abandoned(draft: Path) -> None:
    """A killed process leaves its draft behind. A recent one may be another process's."""
    with suppress(OSError):
        if draft.stat().st_mtime < time.time() - ABANDONED_SECONDS:
            draft.unlink()
