"""Chores beside the jobs, on a thread: settling the history, and pruning temporary files."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from executor.history import History
from graph import Folders

SETTLE_SECONDS = 1
PRUNE_SECONDS = 600
TEMP_SECONDS = 24 * 3600
TEMP_BYTES = 10 * 2**30

log = logging.getLogger(__name__)


class Upkeep(threading.Thread):
    def __init__(self, history: History, folders: Folders) -> None:
        super().__init__(name="upkeep", daemon=True)
        self._history = history
        self._folders = folders
        self._stopped = threading.Event()

    def run(self) -> None:
        pruned = float("-inf")
        while not self._stopped.wait(SETTLE_SECONDS):
            try:
                self._settle()
                if time.monotonic() - pruned > PRUNE_SECONDS:
                    pruned = time.monotonic()
                    prune(self._folders.directory("temp"))
            except Exception:
                log.exception("Upkeep failed")

    def stop(self) -> None:
        self._stopped.set()
        self.join()
        self._settle()

    def _settle(self) -> None:
        self._history.settle(lambda file: file.path(self._folders))


def prune(folder: Path, seconds: float = TEMP_SECONDS, budget: int = TEMP_BYTES) -> None:
    """Delete the files past an age, and the oldest past a total size. Links are not followed."""
    files = []
    for location, subfolders, names in os.walk(folder):
        with suppress(OSError):
            if not (subfolders or names) and Path(location).stat().st_mtime < time.time() - seconds:
                Path(location).rmdir()
        for path in (Path(location, name) for name in names):
            with suppress(OSError):
                status = path.lstat()
                files.append((status.st_mtime, status.st_size, path))
    for modified, size, path in sorted(files, reverse=True):
        budget -= size
        if budget < 0 or modified < time.time() - seconds:
            with suppress(OSError):
                path.unlink()
