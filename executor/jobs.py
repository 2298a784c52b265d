"""A job and how it ended. Both are plain data, fit to store or send to another process."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from graph.folders import SavedFile
from graph.problems import place_of
from graph.workflow import Workflow

Shown = Mapping[str, Sequence[object]]
"""What a node showed, by kind."""


@dataclass(frozen=True, eq=False)
class Job:
    workflow: Workflow
    targets: Sequence[str] | None = None
    """The nodes to run for; by default the output nodes."""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    client: str | None = None
    """Who hears its events. One client's jobs run one at a time."""
    priority: float = 0
    """The lowest runs first, and equals in order of arrival."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for saved files to carry beside the workflow."""
    request: Mapping[str, Any] = field(default_factory=dict)
    """Whatever the submitter wants to find again in the queue and the history."""


class Notice(NamedTuple):
    """A node's warning."""

    node: str
    message: str

    def __str__(self) -> str:
        return f"{place_of(self.node)}: {self.message}"


@dataclass(frozen=True)
class Failure:
    message: str
    node: str | None = None
    node_type: str | None = None
    exception_type: str = ""
    traceback: Sequence[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    """A few words on each of the node's inputs, with the shapes of tensors."""

    def __str__(self) -> str:
        place = place_of(self.node, self.node_type)
        return f"{place}: {self.message}" if place else self.message


@dataclass
class Outcome:
    state: Literal["succeeded", "failed", "cancelled"] = "succeeded"
    failure: Failure | None = None
    """Why and where the job stopped, unless it succeeded."""
    shown: dict[str, Shown] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    cached: list[str] = field(default_factory=list)
    """The nodes that had no need to run."""
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each of the others took, in the order that they ran."""
    values: dict[str, list[Any]] = field(default_factory=dict)
    """The targets' outputs by "node.output", each a list. A queue does not keep them."""

    @property
    def files(self) -> list[SavedFile]:
        return [file for shown in self.shown.values() for file in files_in(shown)]


def cancellation() -> Outcome:
    return Outcome("cancelled", Failure("The job was cancelled."))


def files_in(shown: Shown) -> list[SavedFile]:
    return [item for items in shown.values() for item in items if isinstance(item, SavedFile)]
