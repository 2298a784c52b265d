"""Jobs that have ended."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from executor.jobs import Job, Outcome


@dataclass(frozen=True)
class Record:
    job: Job
    outcome: Outcome
    started: float
    """In seconds since the epoch."""
    finished: float


class History:
    """The latest records, in memory. Thread-safe."""

    def __init__(self, limit: int = 10_000) -> None:
        self._limit = limit
        self._records: OrderedDict[str, Record] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, record: Record) -> None:
        with self._lock:
            self._records[record.job.id] = record
            if len(self._records) > self._limit:
                self._records.popitem(last=False)

    def get(self, job_id: str) -> Record | None:
        return self._records.get(job_id)

    def records(self) -> list[Record]:
        """The oldest first."""
        with self._lock:
            return list(self._records.values())

    def delete(self, job_id: str) -> None:
        with self._lock:
            self._records.pop(job_id, None)

    def clear(self) -> None:
        with self._lock:
            self._records.clear()
