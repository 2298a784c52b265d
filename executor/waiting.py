"""The order in which jobs start."""

import bisect
import itertools
import threading
import time
from collections.abc import Container
from dataclasses import dataclass, field
from operator import attrgetter

from executor.jobs import Job

_PLACE = attrgetter("job.priority", "number")


@dataclass(eq=False, slots=True)
class Entry:
    job: Job
    number: int
    """In order of arrival."""
    size: int
    starts: int = 0
    arrived: float = field(default_factory=time.time)
    stop: threading.Event | None = None
    """Set to cancel the job, once it runs."""
    suspended: bool = False
    """It is being stopped for a shutdown, and stays unfinished."""


class Waiting:
    """Each client has a line, so passing over a busy one takes a step however many jobs it has."""

    def __init__(self) -> None:
        self._entries: set[Entry] = set()
        self._lines: dict[str | None, list[Entry]] = {}
        self._heads: list[Entry] = []
        """The first of each line, in order."""

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, entry: object) -> bool:
        return entry in self._entries

    def in_order(self) -> list[Entry]:
        return sorted(itertools.chain.from_iterable(self._lines.values()), key=_PLACE)

    def first(self, busy_clients: Container[str | None]) -> Entry | None:
        return next((head for head in self._heads if head.job.client not in busy_clients), None)

    def add(self, entry: Entry) -> None:
        self._entries.add(entry)
        line = self._lines.setdefault(entry.job.client, [])
        bisect.insort(line, entry, key=_PLACE)
        if line[0] is entry:
            if len(line) > 1:
                _remove(self._heads, line[1])
            bisect.insort(self._heads, entry, key=_PLACE)

    def remove(self, entry: Entry) -> None:
        self._entries.remove(entry)
        line = self._lines[entry.job.client]
        if _remove(line, entry) == 0:
            _remove(self._heads, entry)
            if line:
                bisect.insort(self._heads, line[0], key=_PLACE)
            else:
                del self._lines[entry.job.client]


def _remove(ordered: list[Entry], entry: Entry) -> int:
    del ordered[index := bisect.bisect_left(ordered, _PLACE(entry), key=_PLACE)]
    return index
