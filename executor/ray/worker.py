"""Several workers on Ray, behind the interface of one."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError

from executor.environment import Device
from executor.events import Finished, Observer
from executor.jobs import Job, Outcome, cancellation
from executor.ray.cluster import divide
from executor.ray.host import Factory
from executor.ray.member import Inbox, Member
from executor.worker import WorkerDied
from graph import Folders, Registry
from graph.folders import FileNameError
from graph.provenance import model_names

POLL_SECONDS = 0.05
REMEMBERED_MODELS = 16

Models = Mapping[object, int]
"""The sizes of the model files that a job names."""


class RayWorker:
    """Needs a connection to Ray. `registry` and `folders` are the server's."""

    def __init__(
        self,
        factory: Factory,
        registry: Registry,
        folders: Folders,
        workers: int | None = None,
        use_gpus: bool = True,
    ) -> None:
        self._registry = registry
        self._folders = folders
        self._changed = threading.Condition()
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.processes, share = divide(machines, workers, use_gpus)
        self._members = [
            Member(f"Worker {number}", factory, share, folders, self._changed)
            for number in range(1, self.processes + 1)
        ]
        try:
            for member in self._members:
                member.start()
            described = [member.first_start.result() for member in self._members]
        except BaseException:
            self.close()
            raise
        self._slots = min(slots for slots, _ in described)
        self.concurrency = self._slots * self.processes
        _, self.conditions = described[0]

    @property
    def ready(self) -> int:
        return sum(member.actor is not None for member in self._members)

    def run(self, job: Job, observer: Observer, cancelled: threading.Event) -> Outcome:
        models = self._models_of(job)
        inbox: Inbox = SimpleQueue()
        with self._changed:
            while (member := self._choose(models)) is None:
                if cancelled.is_set():
                    return cancellation()
                self._changed.wait(POLL_SECONDS)
            actor, member.inboxes[job.id] = member.actor, inbox
            for model in models:
                member.models[model] = None
                member.models.move_to_end(model)
            while len(member.models) > REMEMBERED_MODELS:
                member.models.popitem(last=False)
        try:
            return _follow(actor, inbox, job, observer, cancelled)
        finally:
            with self._changed:
                del member.inboxes[job.id]
                self._changed.notify()

    def would_run(self, job: Job) -> list[str]:
        models = self._models_of(job)
        with self._changed:
            member = self._choose(models) or self._members[0]
        nodes: list[str] = next(iter(_call([member], "would_run", job)), [*job.workflow.nodes])
        return nodes

    def free(self, *, results: bool, services: bool) -> None:
        _call(self._members, "free", results, services)
        with self._changed:
            for member in self._members if services else ():
                member.models.clear()

    def devices(self) -> Sequence[Device]:
        return [device for devices in _call(self._members, "devices") for device in devices]

    def close(self) -> None:
        for member in self._members:
            if member.is_alive():
                member.close()

    def _choose(self, models: Models) -> Member | None:
        """An idle worker if there is one, and of those the one that holds most of the models."""

        def rank(member: Member) -> tuple[bool, int, int, int]:
            held = sum(size for model, size in models.items() if model in member.models)
            return bool(member.inboxes), -held, len(member.inboxes), len(member.models)

        up = (member for member in self._members if member.actor is not None)
        return min((each for each in up if len(each.inboxes) < self._slots), key=rank, default=None)

    def _models_of(self, job: Job) -> Models:
        models: dict[object, int] = {}
        for kind, name in model_names(job.workflow, self._registry):
            with suppress(FileNameError, OSError):
                path = self._folders.find(kind, name)
                models[path] = path.stat().st_size
        return models


def _follow(
    actor: Any, inbox: Inbox, job: Job, observer: Observer, cancelled: threading.Event
) -> Outcome:
    told = False, observer.wants_previews(job)
    try:
        ray.get(actor.submit.remote(job, told[1]))
    except RayActorError:
        # It may only be out of reach. Once it is surely dead, the inbox hears so.
        ray.kill(actor)
    while True:
        with suppress(Empty):
            match inbox.get(timeout=POLL_SECONDS):
                case WorkerDied() as death:
                    raise death
                case Finished(outcome):
                    return outcome
                case event:
                    observer.notify(job, event)
        if (wishes := (cancelled.is_set(), observer.wants_previews(job))) != told:
            told = wishes
            actor.steer.remote(job.id, *wishes)


def _call(members: Sequence[Member], method: str, *arguments: object) -> list[Any]:
    """The answers of those that are up."""
    actors = [actor for member in members if (actor := member.actor) is not None]
    answers = []
    for call in [getattr(actor, method).remote(*arguments) for actor in actors]:
        with suppress(RayError):
            answers.append(ray.get(call))
    return answers
