"""Telling a client of the jobs that ended before its socket was open.

Some clients send a job and only then connect, and a quick job is over by that time.
"""

import time
from collections import deque

from executor.events import Event, Finished, Queued
from executor.jobs import Job

PATIENCE_SECONDS = 10
MAX_MISSED = 1000


class Latecomers:
    """Belongs to the event loop."""

    def __init__(self) -> None:
        self._unheard: set[Job] = set()
        self._missed: deque[tuple[float, str | None, str]] = deque(maxlen=MAX_MISSED)

    def note(self, job: Job, event: Event, is_heard: bool) -> None:
        """Only a job of which nothing was heard counts.

        A client that hung up once it had its picture would take that job's end for the next's.
        """
        if is_heard:
            self._unheard.discard(job)
        elif isinstance(event, Queued) and job.client is not None:
            self._unheard.add(job)
        elif isinstance(event, Finished) and job in self._unheard:
            self._unheard.remove(job)
            self._missed.append((time.monotonic(), job.client, job.id))

    def claim(self, client_id: str) -> list[str]:
        """The ids of the jobs that a client has just missed. Each is given once."""
        since = time.monotonic() - PATIENCE_SECONDS
        recent = [entry for entry in self._missed if entry[0] > since]
        self._missed.clear()
        self._missed += (entry for entry in recent if entry[1] != client_id)
        return [job_id for _, client, job_id in recent if client == client_id]
