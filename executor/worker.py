"""Where jobs run."""

import logging
import threading
from dataclasses import replace
from typing import Protocol

from executor.cache import ResultCache
from executor.context import Channel
from executor.environment import Environment
from executor.events import Observer
from executor.execution import Execution
from executor.jobs import Failure, Job, Outcome
from graph.plan import Plan
from graph.problems import WorkflowError
from graph.validation import validate

log = logging.getLogger(__name__)


class WorkerDied(Exception):
    """The process that had a job is gone. The job may do better on another."""


class Worker(Protocol):
    @property
    def concurrency(self) -> int:
        """How many threads should call `run` at once."""

    @property
    def processes(self) -> int:
        """How many separate processes there are to run jobs in."""

    @property
    def ready(self) -> int:
        """How many of them are up."""

    def run(self, job: Job, observer: Observer, cancelled: threading.Event) -> Outcome:
        """Run a job to its end, telling the observer of its nodes. May raise `WorkerDied`."""

    def would_run(self, job: Job) -> list[str]:
        """The nodes that the cache cannot spare now, counting both sides of a lazy choice."""

    def free(self, *, results: bool, services: bool) -> None:
        """Release the memory of cached results, or of services such as loaded models."""

    def close(self) -> None: ...


def run_to_the_end(
    worker: Worker, job: Job, observer: Observer, cancelled: threading.Event
) -> Outcome:
    """The outcome without its values. Nothing but `WorkerDied` is raised."""
    try:
        return replace(worker.run(job, observer, cancelled), values={})
    except WorkerDied:
        raise
    except BaseException as error:
        log.exception("The worker failed outside any node")
        return Outcome("failed", Failure(f"The worker failed: {error!r}"))


class LocalWorker:
    """Runs jobs in this process, over one cache."""

    processes = ready = 1

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.concurrency = environment.concurrency
        self.cache = ResultCache(environment.cache_bytes)

    def run(self, job: Job, observer: Observer, cancelled: threading.Event) -> Outcome:
        # Files may have changed while the job waited, so an earlier plan would not do.
        plan = self._plan(job)
        if plan.problems:
            first, message = plan.problems[0], str(WorkflowError(*plan.problems))
            message = first.message if len(plan.problems) == 1 else message
            return Outcome("failed", Failure(message, first.node, first.node_type, "WorkflowError"))
        channel = Channel(job, observer, cancelled, self.environment)
        with self.environment.job_scope(channel.check_cancelled):
            return Execution(plan, self.cache, channel).run()

    def would_run(self, job: Job) -> list[str]:
        plan = self._plan(job)
        channel = Channel(job, Observer(), threading.Event(), self.environment)
        try:
            idle = Execution(plan, self.cache, channel).survey()
        except Exception:
            # A fingerprint hook failed, and the job itself will say why.
            idle = {}
        return [node_id for node_id in plan.steps if node_id not in idle]

    def free(self, *, results: bool, services: bool) -> None:
        if results:
            self.cache.clear()
        if services:
            self.environment.free()

    def close(self) -> None:
        self.cache.clear()
        self.environment.close()

    def _plan(self, job: Job) -> Plan:
        registry, folders = self.environment.registry, self.environment.folders
        return validate(job.workflow, registry, folders, job.targets)
