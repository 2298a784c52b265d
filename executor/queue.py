"""Jobs waiting for a worker, and the threads that feed it."""

import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable

from executor.events import Event, Finished, Observer, Queued, Started
from executor.history import History
from executor.jobs import Failure, Job, Outcome, cancellation
from executor.records import Record, write_job
from executor.tally import Tally
from executor.turns import InTurn
from executor.waiting import Entry, Waiting
from executor.worker import Worker, WorkerDied, run_to_the_end

MAX_WAITING = 10_000
MAX_WAITING_BYTES = 2**30
MAX_STARTS = 3
"""A crash ends every job in its process. So the last try runs alone, to blame the right one."""
STOPPING_SECONDS = 3

log = logging.getLogger(__name__)


class QueueFullError(Exception):
    pass


class JobQueue:
    """Thread-safe. A job is in the history before its observer hears `Finished`.

    It carries on with the jobs that its history has as unfinished.
    """

    def __init__(
        self,
        worker: Worker,
        observer: Observer,
        history: History | None = None,
        max_waiting: int = MAX_WAITING,
    ) -> None:
        self.worker = worker
        self.history = History() if history is None else history
        self.tally = Tally()
        self._observer = InTurn(observer) if worker.processes > 1 else observer
        self._max_waiting = max_waiting
        self._unfinished: dict[str, Entry] = {}
        self._unfinished_bytes = 0
        self._arrivals = itertools.count()
        self._waiting = Waiting()
        self._running: list[Entry] = []
        self._closed = False
        self._changed = threading.Condition()
        self._resume()
        self._threads = [
            threading.Thread(target=self._work, name=f"job-{index}", daemon=True)
            for index in range(worker.concurrency)
        ]
        for thread in self._threads:
            thread.start()

    def __len__(self) -> int:
        """How many jobs are waiting or running."""
        return len(self._unfinished)

    def submit(self, job: Job) -> Job:
        """Store and queue a job. If its id is known, nothing is queued and that job is returned."""
        text = write_job(job)
        with self._changed:
            size = self._unfinished_bytes + len(text)
            is_full = len(self._waiting) >= self._max_waiting or size > MAX_WAITING_BYTES
            if not is_full and self.history.accept(job.id, text):
                self._enter(Entry(job, next(self._arrivals), len(text)))
                return job
            if known := self.find(job.id):
                return known
            raise QueueFullError(f"The queue is full, at {len(self):,} jobs. Try again later.")

    def find(self, job_id: str) -> Job | None:
        if entry := self._unfinished.get(job_id):
            return entry.job
        record = self.history.get(job_id)
        return record.job if record else None

    def running(self) -> list[Job]:
        return [entry.job for entry in self._running.copy()]

    def snapshot(self) -> tuple[list[Job], list[Job]]:
        """The running jobs and the waiting ones."""
        with self._changed:
            return self.running(), [entry.job for entry in self._waiting.in_order()]

    def cancel(self, job_ids: Iterable[str], *, running: bool = True, waiting: bool = True) -> None:
        """Waiting jobs end at once, and running ones at their next step."""
        dropped = []
        with self._changed:
            for entry in filter(None, map(self._unfinished.get, job_ids)):
                if waiting and entry in self._waiting:
                    self._waiting.remove(entry)
                    dropped.append(entry)
                elif running and entry.stop and entry in self._running:
                    self.history.note_cancelled(entry.job.id)
                    entry.stop.set()
            self._changed.notify_all()
        # One by one, so that other jobs come and go while thousands are written to the history.
        for entry in dropped:
            with self._changed:
                self._finish(entry, cancellation(), time.time())

    def close(self, grace: float = 0) -> None:
        """Start no more jobs, and stop the running ones after `grace` seconds.

        Those that did not end stay in the history as unfinished, for the next queue.
        """
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running, grace)
            for entry in self._running:
                if entry.stop and not entry.stop.is_set():
                    self.history.note_starts(entry.job.id, entry.starts - 1)
                    entry.suspended = True
                    entry.stop.set()
            self._changed.wait_for(lambda: not self._running, STOPPING_SECONDS)

    def _resume(self) -> None:
        with self._changed:
            for job, size, starts, cancelled in self.history.unfinished():
                entry = Entry(job, next(self._arrivals), size, starts)
                self._enter(entry)
                if cancelled or starts >= MAX_STARTS:
                    outcome = cancellation() if cancelled else _blame()
                    log.warning("Job %r is not run again. %s", job.id, outcome.failure)
                    self._waiting.remove(entry)
                    self._finish(entry, outcome, time.time())
        if self._waiting:
            log.info("Carrying on with %d unfinished jobs", len(self._waiting))

    def _enter(self, entry: Entry) -> None:
        self._waiting.add(entry)
        self._unfinished[entry.job.id] = entry
        self._unfinished_bytes += entry.size
        self._tell(entry.job, Queued())
        self._changed.notify()

    def _work(self) -> None:
        while taken := self._take():
            entry, stop = taken
            started = time.time()
            try:
                outcome = run_to_the_end(self.worker, entry.job, self._observer, stop)
            except WorkerDied as death:
                log.error("Job %r lost its worker. %s", entry.job.id, death)
                outcome = None
            with self._changed:
                self._running.remove(entry)
                if outcome is None:
                    self.tally.crashes += 1
                    outcome = cancellation() if stop.is_set() else self._retry(entry)
                if outcome and not (entry.suspended and outcome.state == "cancelled"):
                    self.tally.running.add(time.time() - started)
                    self._finish(entry, outcome, started)
                if self._closed:
                    self._changed.notify_all()

    def _take(self) -> tuple[Entry, threading.Event] | None:
        with self._changed:
            while not self._closed:
                if (entry := self._next()) is None:
                    self._changed.wait()
                    continue
                self._waiting.remove(entry)
                self._running.append(entry)
                entry.starts += 1
                self.history.note_starts(entry.job.id, entry.starts)
                if entry.stop is None:
                    entry.stop = threading.Event()
                    self.tally.waiting.add(time.time() - entry.arrived)
                    self._tell(entry.job, Started())
                if self._waiting:
                    self._changed.notify()
                return entry, entry.stop
            return None

    def _next(self) -> Entry | None:
        """A client has at most one job running for each process."""
        if any(entry.starts == MAX_STARTS for entry in self._running):
            return None
        counts = Counter(
            entry.job.client for entry in self._running if entry.job.client is not None
        )
        busy = {client for client, count in counts.items() if count >= self.worker.processes}
        entry = self._waiting.first(busy)
        return None if entry and entry.starts == MAX_STARTS - 1 and self._running else entry

    def _retry(self, entry: Entry) -> Outcome | None:
        if entry.starts >= MAX_STARTS:
            return _blame()
        self._waiting.add(entry)
        return None

    def _finish(self, entry: Entry, outcome: Outcome, started: float) -> None:
        """Called with the lock held, so that a client's next job cannot start before it hears."""
        self.history.add(Record(entry.job, outcome, started, time.time()))
        del self._unfinished[entry.job.id]
        self._unfinished_bytes -= entry.size
        self.tally.jobs[outcome.state] += 1
        self.tally.nodes["ran"] += len(outcome.seconds)
        self.tally.nodes["cached"] += len(outcome.cached)
        self._tell(entry.job, Finished(outcome))

    def _tell(self, job: Job, event: Event) -> None:
        try:
            self._observer.notify(job, event)
        except Exception:
            log.exception("An observer failed")


def _blame() -> Outcome:
    message = (
        f"Its worker died each of the {MAX_STARTS} times that this job ran, the last time alone. "
        "It may exhaust the memory or crash a plugin: make it smaller, or see the server's log."
    )
    return Outcome("failed", Failure(message, exception_type=WorkerDied.__name__))
