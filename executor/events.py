"""What a job tells its observer, in this order: `Queued`, `Started`, `Reused`, then for each node
`NodeStarted`, any `Progress`, `Preview`, `Sent` and `Warned`, and `NodeFinished`; then `Finished`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PIL.Image import Image

from executor.jobs import Job, Outcome, Shown


class Event:
    __slots__ = ()


class Queued(Event):
    pass


class Started(Event):
    pass


@dataclass(slots=True)
class Reused(Event):
    nodes: Sequence[str]


@dataclass(slots=True)
class NodeStarted(Event):
    node: str


@dataclass(slots=True)
class Progress(Event):
    node: str
    done: int
    total: int


@dataclass(slots=True)
class Preview(Event):
    node: str
    render: Callable[[], Image]


@dataclass(slots=True)
class Sent(Event):
    node: str
    png: bytes


@dataclass(slots=True)
class Warned(Event):
    node: str
    message: str


@dataclass(slots=True)
class NodeFinished(Event):
    """A reused node sends this only if it has something to show."""

    node: str
    shown: Shown
    seconds: float | None
    """None if the result was reused."""


@dataclass(slots=True)
class Finished(Event):
    outcome: Outcome


class Observer:
    """Hears of jobs on the threads that run them, so it must return at once. This one is deaf."""

    def notify(self, job: Job, event: Event) -> None:
        pass

    def wants_previews(self, job: Job) -> bool:
        return False
