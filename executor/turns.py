"""Keeps one client's jobs apart in its ears, though several workers run them at once."""

import threading
from collections.abc import Hashable

from executor.events import Event, Finished, Observer, Preview, Progress, Started
from executor.jobs import Job

MAX_HELD = 500
"""With more jobs behind it, a slow one loses its turn."""


class InTurn(Observer):
    """Holds a job's events back until its client's earlier jobs have finished.

    Clients assign a picture on the socket to the last node that they heard of.
    """

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._lines: dict[Hashable, dict[Job, list[Event]]] = {}
        """Each client's started jobs, in order, with what they have not yet told."""
        self._lock = threading.Lock()

    def wants_previews(self, job: Job) -> bool:
        with self._lock:
            is_first = next(iter(self._lines.get(job.client, ())), job) is job
        return is_first and self._observer.wants_previews(job)

    def notify(self, job: Job, event: Event) -> None:
        with self._lock:
            if isinstance(event, Started) and job.client is not None:
                self._lines.setdefault(job.client, {}).setdefault(job, [])
            line = self._lines.get(job.client, {})
            if job not in line:
                self._observer.notify(job, event)
                return
            held = line[job]
            if held and isinstance(event, Progress | Preview) and type(held[-1]) is type(event):
                held.pop()
            held.append(event)
            self._release(line)
            if not line:
                del self._lines[job.client]

    def _release(self, line: dict[Job, list[Event]]) -> None:
        while line:
            job = next(iter(line))
            held, line[job] = line[job], []
            for event in held:
                self._observer.notify(job, event)
            if not (held and isinstance(held[-1], Finished)) and len(line) <= MAX_HELD:
                return
            del line[job]
