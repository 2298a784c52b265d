"""The files under some folders, each of which is read again only after it changes."""

import os
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from graph.files import Stamp, stamp

CLOCK_TICK_NS = 2 * 10**9
"""The coarsest file times in use (FAT). A second change within a tick can go unrecorded."""


@dataclass(eq=False)
class _Folder:
    path: Path
    prefix: str
    """What the names of its files start with."""
    lineage: tuple[str, ...]
    """The real paths of the folders above it, to which a link must not lead back."""
    seen: Stamp = None
    is_trusted: bool = False
    names: list[str] = field(default_factory=list)
    subfolders: dict[str, "_Folder"] = field(default_factory=dict)


class Listing:
    """Follows symbolic links, and skips hidden files. Thread-safe."""

    def __init__(self, roots: Sequence[Path], suffixes: Collection[str]) -> None:
        self._roots = [_Folder(root, "", ()) for root in roots]
        self._suffixes = tuple(suffixes)
        self._names: Sequence[str] = ()
        self._lock = threading.Lock()

    def names(self) -> Sequence[str]:
        """Sorted. Costs one `stat` for each folder while nothing has changed."""
        with self._lock:
            folders, has_changed = [*self._roots], False
            for folder in folders:
                has_changed |= self._refresh(folder)
                folders += folder.subfolders.values()
            if has_changed:
                self._names = sorted({name for folder in folders for name in folder.names})
            return self._names

    def _refresh(self, folder: _Folder) -> bool:
        """Says whether the folder may have changed."""
        settled = time.time_ns() - CLOCK_TICK_NS
        if (now := stamp(folder.path)) == folder.seen and folder.is_trusted:
            return False
        folder.seen, folder.is_trusted = now, now is None or now[1] < settled
        known, folder.names, folder.subfolders = folder.subfolders, [], {}
        if (real := os.path.realpath(folder.path)) in folder.lineage:
            return True
        with suppress(OSError), os.scandir(folder.path) as entries:
            for entry in (each for each in entries if not each.name.startswith(".")):
                name = folder.prefix + entry.name
                try:
                    if name.lower().endswith(self._suffixes) and entry.is_file():
                        folder.names.append(name)
                    elif entry.is_dir():
                        new = _Folder(Path(entry), f"{name}/", (*folder.lineage, real))
                        folder.subfolders[name] = known.get(name, new)
                except OSError:
                    continue  # A link that leads nowhere.
        return True
