"""Jobs waiting for a worker, and the threads that feed it."""

import bisect
import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import replace

from executor.events import Event, Finished, Observer, Queued, Started
from executor.history import History, Record
from executor.jobs import Failure, Job, Outcome
from executor.worker import Worker

MAX_WAITING = 10_000

log = logging.getLogger(__name__)


class QueueFullError(Exception):
    pass


class JobQueue:
    """Thread-safe. A job is in the history before its observer hears `Finished`."""

    def __init__(self, worker: Worker, observer: Observer, max_waiting: int = MAX_WAITING) -> None:
        self.worker = worker
        self.history = History()
        self._observer = observer
        self._max_waiting = max_waiting
        self._waiting: list[Job] = []
        self._unfinished: dict[str, Job] = {}
        self._running: dict[str, threading.Event] = {}
        """The signal that cancels each running job."""
        self._busy_clients: set[str] = set()
        self._closed = False
        self._changed = threading.Condition()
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
        """Queue a job. If its id is known already, nothing is queued and that job is returned."""
        with self._changed:
            if known := self.find(job.id):
                return known
            if len(self._waiting) >= self._max_waiting:
                raise QueueFullError(f"{self._max_waiting:,} jobs are waiting. Try again later.")
            bisect.insort(self._waiting, job, key=lambda job: job.priority)
            self._unfinished[job.id] = job
            self._tell(job, Queued())
            self._changed.notify()
        return job

    def find(self, job_id: str) -> Job | None:
        with self._changed:
            record = self.history.get(job_id)
            return record.job if record else self._unfinished.get(job_id)

    def snapshot(self) -> tuple[list[Job], list[Job]]:
        """The running jobs and the waiting ones."""
        with self._changed:
            return [self._unfinished[job_id] for job_id in self._running], list(self._waiting)

    def cancel(self, job_ids: Iterable[str], *, running: bool = True, waiting: bool = True) -> None:
        """Waiting jobs end at once, and running ones at their next step."""
        chosen = set(job_ids)
        with self._changed:
            if running:
                for job_id in chosen & self._running.keys():
                    self._running[job_id].set()
            if waiting:
                dropped = [job for job in self._waiting if job.id in chosen]
                self._waiting = [job for job in self._waiting if job.id not in chosen]
                for job in dropped:
                    outcome = Outcome("cancelled", Failure("The job was cancelled."))
                    self._finish(job, outcome, time.time())

    def close(self) -> None:
        """Cancel every job and wait for the running ones to stop."""
        with self._changed:
            self._closed = True
            self.cancel(self._unfinished)
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while job := self._take():
            started = time.time()
            self._tell(job, Started())
            try:
                outcome = self.worker.run(job, self._observer, self._running[job.id])
            except BaseException as error:
                log.exception("The worker failed outside any node")
                outcome = Outcome("failed", Failure(f"The worker failed: {error!r}"))
            outcome = replace(outcome, values={})
            with self._changed:
                del self._running[job.id]
                if job.client is not None:
                    self._busy_clients.remove(job.client)
                    self._changed.notify()
                self._finish(job, outcome, started)

    def _take(self) -> Job | None:
        with self._changed:
            while not self._closed:
                for index, job in enumerate(self._waiting):
                    if job.client not in self._busy_clients:
                        if job.client is not None:
                            self._busy_clients.add(job.client)
                        self._running[job.id] = threading.Event()
                        return self._waiting.pop(index)
                self._changed.wait()
            return None

    def _finish(self, job: Job, outcome: Outcome, started: float) -> None:
        """Called with the lock held, so that a client's next job cannot start before it hears."""
        self.history.add(Record(job, outcome, started, time.time()))
        del self._unfinished[job.id]
        self._tell(job, Finished(outcome))

    def _tell(self, job: Job, event: Event) -> None:
        try:
            self._observer.notify(job, event)
        except Exception:
            log.exception("An observer failed")
