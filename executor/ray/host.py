"""The Ray actor: a `LocalWorker` in its own process, with an outbox that the server empties."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from executor.environment import Device, Environment
from executor.events import Event, Finished, Observer, Preview
from executor.jobs import Job
from executor.ray.cluster import Share
from executor.ray.files import RelayedFolders
from executor.upkeep import PRUNE_SECONDS, prune
from executor.worker import LocalWorker, run_to_the_end

GATHER_SECONDS = 0.1
"""A call costs both ends a millisecond, so events wait for company."""

Factory = Callable[[Share], Environment]
"""It is pickled, and called in the worker's process."""

log = logging.getLogger(__name__)


class Report(NamedTuple):
    job_id: str
    event: Event


class Question(NamedTuple):
    """For the server to answer with `function(its folders, *arguments)`."""

    ticket: str
    function: Callable[..., object]
    arguments: tuple[object, ...]


@dataclass
class _Controls:
    wants_previews: bool
    cancelled: threading.Event = field(default_factory=threading.Event)


class Host(Observer):
    def __init__(self) -> None:
        self._outbox: SimpleQueue[Report | Question] = SimpleQueue()
        self._is_urgent = threading.Event()
        self._answers: dict[str, Future[Any]] = {}
        self._controls: dict[str, _Controls] = {}

    def start(self, factory: Factory, share: Share) -> tuple[int, Mapping[str, str]]:
        """Gives the concurrency and the conditions."""
        environment = factory(share)
        folders = RelayedFolders(environment.folders, self._ask)
        self._worker = LocalWorker(replace(environment, folders=folders))
        self._threads = ThreadPoolExecutor(environment.concurrency, "job")
        threading.Thread(target=self._prune, name="upkeep", daemon=True).start()
        return environment.concurrency, environment.conditions

    def submit(self, job: Job, wants_previews: bool) -> None:
        self._controls[job.id] = _Controls(wants_previews)
        self._threads.submit(self._run, job)

    def steer(self, job_id: str, cancelled: bool, wants_previews: bool) -> None:
        if controls := self._controls.get(job_id):
            controls.wants_previews = wants_previews
            if cancelled:
                controls.cancelled.set()

    def collect(self) -> list[Report | Question]:
        """Waits a while for mail. Of the previews in it, only each job's last is drawn."""
        mail: list[Report | Question] = []
        with suppress(Empty):
            mail.append(self._outbox.get(timeout=1))
            self._is_urgent.wait(GATHER_SECONDS)
            self._is_urgent.clear()
            while True:
                mail.append(self._outbox.get_nowait())
        kept, previewed = [], set()
        for item in reversed(mail):
            if not (isinstance(item, Report) and isinstance(item.event, Preview)):
                kept.append(item)
            elif item.job_id not in previewed:
                previewed.add(item.job_id)
                try:
                    drawn = replace(item.event, render=item.event.render().copy)
                    kept.append(Report(item.job_id, drawn))
                except Exception:
                    log.exception("A preview could not be drawn")
        return kept[::-1]

    def answer(self, ticket: str, value: object, error: Exception | None) -> None:
        future = self._answers.pop(ticket)
        future.set_exception(error) if error else future.set_result(value)

    def would_run(self, job: Job) -> list[str]:
        return self._worker.would_run(job)

    def free(self, results: bool, services: bool) -> None:
        self._worker.free(results=results, services=services)

    def devices(self) -> Sequence[Device]:
        return self._worker.environment.devices()

    def notify(self, job: Job, event: Event) -> None:
        self._outbox.put(Report(job.id, event))

    def wants_previews(self, job: Job) -> bool:
        return self._controls[job.id].wants_previews

    def _run(self, job: Job) -> None:
        outcome = run_to_the_end(self._worker, job, self, self._controls[job.id].cancelled)
        del self._controls[job.id]
        self.notify(job, Finished(outcome))
        self._is_urgent.set()

    def _ask(self, function: Callable[..., object], *arguments: object) -> Any:
        ticket = uuid.uuid4().hex
        future = self._answers[ticket] = Future()
        self._outbox.put(Question(ticket, function, arguments))
        self._is_urgent.set()
        return future.result()

    def _prune(self) -> None:
        while True:
            time.sleep(PRUNE_SECONDS)
            prune(self._worker.environment.folders.directory("temp"))
