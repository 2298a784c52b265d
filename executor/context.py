"""A running job's line to the outside, and the `Context` that its nodes get."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from PIL.Image import Image

from executor.environment import Environment
from executor.events import Event, Observer, Preview, Progress, Sent, Warned
from executor.jobs import Job
from graph import Cancelled, SavedFile
from graph.provenance import model_hashes
from graph.reading import PNG_KEY
from graph.workflow import to_document


@dataclass(frozen=True)
class Channel:
    job: Job
    observer: Observer
    cancelled: threading.Event
    environment: Environment

    def emit(self, event: Event) -> None:
        self.observer.notify(self.job, event)

    def check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        registry, folders = self.environment.registry, self.environment.folders
        documents = {
            **self.job.metadata,
            PNG_KEY: to_document(self.job.workflow),
            "sfumato_conditions": self.environment.conditions,
            "sfumato_models": model_hashes(self.job.workflow, registry, folders),
        }
        return {key: json.dumps(document) for key, document in documents.items()}


class NodeContext:
    def __init__(self, channel: Channel, node_id: str) -> None:
        vars(self).update(channel.environment.services)
        self.folders = channel.environment.folders
        self.node_id = node_id
        self.shown: dict[str, list[object]] = {}
        self.warnings: list[str] = []
        self._channel = channel

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._channel.metadata

    @property
    def wants_previews(self) -> bool:
        return self._channel.observer.wants_previews(self._channel.job)

    def progress(self, done: int, total: int) -> None:
        self.check_cancelled()
        self._channel.emit(Progress(self.node_id, int(done), int(total)))

    def check_cancelled(self) -> None:
        self._channel.check_cancelled()

    def preview(self, render: Callable[[], Image]) -> None:
        if self.wants_previews:
            self._channel.emit(Preview(self.node_id, render))

    def send(self, png: bytes) -> None:
        self._channel.emit(Sent(self.node_id, png))

    def warn(self, message: str) -> None:
        # A plugin may pass an exception, and the history takes only JSON.
        if (message := str(message)) not in self.warnings:
            self.warnings.append(message)
            self._channel.emit(Warned(self.node_id, message))

    def show(self, kind: str, items: Sequence[object]) -> None:
        # Fail in the node at fault, and not later in whoever reads the history.
        json.dumps({kind: items}, allow_nan=False)
        self.shown.setdefault(kind, []).extend(
            self.folders.publish(item) if isinstance(item, SavedFile) else item for item in items
        )
