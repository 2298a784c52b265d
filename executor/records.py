"""Jobs and their outcomes as JSON text, for the history."""

import json
from dataclasses import dataclass
from typing import Any

from executor.jobs import Failure, Job, Notice, Outcome
from graph.folders import SavedFile
from graph.workflow import Workflow, from_document, to_document


@dataclass(frozen=True)
class Record:
    job: Job
    outcome: Outcome
    started: float
    """In seconds since the epoch."""
    finished: float


def write_job(job: Job) -> str:
    workflow = job.workflow
    return json.dumps({**vars(job), "workflow": to_document(workflow), "notes": workflow.notes})


def read_job(text: str, *, with_nodes: bool = True) -> Job:
    fields = json.loads(text)
    stored = from_document(fields.pop("workflow") | ({} if with_nodes else {"nodes": {}}))
    return Job(Workflow(stored.nodes, stored.annex, fields.pop("notes")), **fields)


def write_ending(record: Record) -> str:
    outcome = record.outcome
    shown = {
        node: {kind: list(map(_write_item, items)) for kind, items in kinds.items()}
        for node, kinds in outcome.shown.items()
    }
    failure = outcome.failure and vars(outcome.failure)
    fields = {**vars(outcome), "failure": failure, "shown": shown, "values": {}}
    return json.dumps([fields, record.started, record.finished])


def read_record(job: str, ending: str, *, with_nodes: bool = True) -> Record:
    fields, started, finished = json.loads(ending)
    outcome = Outcome(**fields)
    outcome.failure = fields["failure"] and Failure(**fields["failure"])
    outcome.warnings = [Notice(*notice) for notice in fields["warnings"]]
    outcome.shown = {
        node: {kind: list(map(_read_item, items)) for kind, items in kinds.items()}
        for node, kinds in fields["shown"].items()
    }
    return Record(read_job(job, with_nodes=with_nodes), outcome, started, finished)


def _write_item(item: object) -> dict[str, object]:
    return {"file" if isinstance(item, SavedFile) else "value": item}


def _read_item(entry: dict[str, Any]) -> object:
    return SavedFile(*entry["file"]) if "file" in entry else entry["value"]
