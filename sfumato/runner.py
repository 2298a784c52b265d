"""Running workflows from Python."""

import json
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np

from executor.events import Observer
from executor.jobs import Job, Outcome
from executor.worker import LocalWorker
from graph.reading import read_bytes, read_file
from graph.validation import validate
from graph.workflow import Workflow
from sfumato.folders import workflow_file
from sfumato.settings import Settings
from sfumato.wiring import build_environment

WorkflowSource = Workflow | Mapping[str, Any] | Path | str
"""A workflow in any readable format, the path of a file that holds one, or an example's name."""


class JobError(RuntimeError):
    """A node failed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome
        if outcome.failure and outcome.failure.traceback:
            self.add_note("".join(outcome.failure.traceback))

    def __str__(self) -> str:
        return str(self.outcome.failure)


@dataclass(frozen=True)
class Result:
    files: list[Path]
    """What the output nodes wrote, now or in an earlier run of the same work."""
    values: Mapping[str, list[Any]]
    """The targets' outputs by "node.output", each a list. The cache shares them: do not edit."""
    ran: list[str]
    """The nodes that the cache could not spare."""


class Runner:
    """Keeps models loaded and results cached between runs. It takes the fields of `Settings`."""

    def __init__(self, **settings: Any) -> None:
        self.environment = build_environment(Settings.chosen(**settings))
        self.worker = LocalWorker(self.environment)

    def run(
        self,
        workflow: WorkflowSource,
        inputs: Mapping[str, Any] | None = None,
        *,
        targets: Sequence[str] | None = None,
    ) -> Result:
        """Run a workflow with `inputs` replaced, as in `{"sampler.seed": 5}`.

        Raises `WorkflowError` before anything loads, or `JobError`. Warnings go to `warnings`.
        """
        registry, folders = self.environment.registry, self.environment.folders
        if isinstance(workflow, Path | str):
            workflow = read_file(workflow_file(workflow), registry)
        elif not isinstance(workflow, Workflow):
            workflow = read_bytes(json.dumps(workflow).encode(), registry)
        workflow = workflow.with_inputs({at: _plain(each) for at, each in (inputs or {}).items()})
        targets = [targets] if isinstance(targets, str) else targets
        validate(workflow, registry, folders, targets).require_valid()
        outcome = self.worker.run(Job(workflow, targets), Observer(), threading.Event())
        for notice in outcome.warnings:
            warnings.warn(str(notice), stacklevel=2)
        if outcome.failure:
            raise JobError(outcome)
        files = [file.path(folders) for file in outcome.files]
        return Result(files, outcome.values, list(outcome.seconds))

    def close(self) -> None:
        self.worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _plain(value: Any) -> Any:
    """Scripts get their numbers from NumPy and their names from pathlib."""
    if isinstance(value, np.generic):
        return value.item()
    return value.as_posix() if isinstance(value, PurePath) else value


def run(
    workflow: WorkflowSource,
    inputs: Mapping[str, Any] | None = None,
    *,
    targets: Sequence[str] | None = None,
    **settings: Any,
) -> Result:
    """Run one workflow in a `Runner` of its own."""
    with Runner(**settings) as runner:
        return runner.run(workflow, inputs, targets=targets)
