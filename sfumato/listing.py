"""The files under a folder, read again only after it changes."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from graph.files import Stamp, stamp

CLOCK_TICK_NS = 2 * 10**9
"""The coarsest file times in use (FAT). A second change within a tick can go unrecorded."""


class Listing:
    """Follows symbolic links, and skips hidden files."""

    def __init__(self, root: Path, suffixes: Collection[str]) -> None:
        self._root = root
        self._suffixes = tuple(suffixes)
        self._known: tuple[dict[Path, Stamp], list[str]] | None = None

    def names(self) -> list[str]:
        """Costs one `stat` for each folder while nothing has changed."""
        if known := self._known:
            stamps, names = known
            if all(stamp(folder) == seen for folder, seen in stamps.items()):
                return names
        settled = time.time_ns() - CLOCK_TICK_NS
        stamps, names = self._scan()
        trusted = all(seen is None or seen[1] < settled for seen in stamps.values())
        self._known = (stamps, names) if trusted else None
        return names

    def _scan(self) -> tuple[dict[Path, Stamp], list[str]]:
        stamps, names = {self._root: stamp(self._root)}, []
        lineages = {self._root: {self._root.resolve()}}
        for location, subfolders, files in os.walk(self._root, followlinks=True):
            folder = Path(location)
            lineage = lineages.pop(folder)
            for name in list(subfolders):
                real = (folder / name).resolve()
                if name.startswith(".") or real in lineage:
                    subfolders.remove(name)
                else:
                    stamps[folder / name] = stamp(real)
                    lineages[folder / name] = {*lineage, real}
            prefix = "".join(f"{part}/" for part in folder.relative_to(self._root).parts)
            names += [
                prefix + name
                for name in files
                if name.lower().endswith(self._suffixes)
                and not name.startswith(".")
                and (folder / name).is_file()
            ]
        return stamps, names
