"""The server's end of one worker: a thread that starts it, reads its mail and replaces it."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from executor.events import Event
from executor.ray.cluster import Share
from executor.ray.host import Factory, Host, Question, Report
from executor.worker import WorkerDied
from graph import Folders

RESTART_SECONDS = 1
CALLS_AT_ONCE = 64
"""More than the server has threads that call, so that an answer never waits behind a question."""

Inbox = SimpleQueue[Event | WorkerDied]

log = logging.getLogger(__name__)


class Member(threading.Thread):
    """`changed` guards the public attributes, and is notified when the actor comes up."""

    def __init__(
        self,
        name: str,
        factory: Factory,
        share: Share,
        folders: Folders,
        changed: threading.Condition,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self.first_start: Future[tuple[int, Mapping[str, str]]] = Future()
        self.actor: Any = None
        """None while it is down."""
        self.inboxes: dict[str, Inbox] = {}
        """One for each job that it runs."""
        self.models: OrderedDict[object, None] = OrderedDict()
        """Those that it used last, and so probably still holds."""
        self._factory = factory
        self._share = share
        self._folders = folders
        self._changed = changed
        self._latest: Any = None
        self._closed = threading.Event()

    def run(self) -> None:
        while not self._closed.is_set():
            try:
                self._serve()
            except Exception as error:
                self._bury(error)
                self._closed.wait(RESTART_SECONDS)

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            if self._latest is not None:
                ray.kill(self._latest)
        self.join(5)

    def _serve(self) -> None:
        remote: Any = ray.remote(Host)
        with self._changed:
            if self._closed.is_set():
                return
            actor = self._latest = remote.options(
                num_cpus=self._share.cores,
                num_gpus=self._share.gpus,
                max_concurrency=CALLS_AT_ONCE,
                scheduling_strategy="SPREAD",
            ).remote()
        described = ray.get(actor.start.remote(self._factory, self._share))
        with self._changed:
            self.actor = actor
            self._changed.notify_all()
        if self.first_start.done():
            log.info("%s is up again", self.name)
        else:
            self.first_start.set_result(described)
        while True:
            for item in ray.get(actor.collect.remote()):
                if not isinstance(item, Report):
                    actor.answer.remote(item.ticket, *self._answer(item))
                elif inbox := self.inboxes.get(item.job_id):
                    inbox.put(item.event)

    def _answer(self, question: Question) -> tuple[object, Exception | None]:
        try:
            return question.function(self._folders, *question.arguments), None
        except Exception as error:
            return None, error

    def _bury(self, error: Exception) -> None:
        with self._changed:
            self.actor = None
            self.models.clear()
            for inbox in self.inboxes.values():
                inbox.put(WorkerDied(f"{self.name} died."))
        if not self.first_start.done():
            self.first_start.set_exception(
                error.cause if isinstance(error, RayTaskError) else error
            )
            self._closed.set()
        elif not self._closed.is_set():
            log.error("%s is down: %s", self.name, error, exc_info=not isinstance(error, RayError))
            if self._latest is not None:
                ray.kill(self._latest)
