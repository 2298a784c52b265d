"""Jobs and their outcomes as ComfyUI's queue items, history entries and messages."""

from typing import Any

from executor.jobs import Job, Outcome, Shown
from executor.records import Record
from graph.folders import SavedFile

Message = tuple[str, dict[str, Any]]


def shown_json(shown: Shown) -> dict[str, list[object]]:
    return {
        kind: [item._asdict() if isinstance(item, SavedFile) else item for item in items]
        for kind, items in shown.items()
    }


def queue_item(job: Job) -> list[Any]:
    prompt, extra_data = job.request.get("prompt", {}), job.request.get("extra_data", {})
    return [job.priority, job.id, prompt, extra_data, job.targets]


def history_entry(record: Record) -> dict[str, Any]:
    job, outcome = record.job, record.outcome
    succeeded = outcome.state == "succeeded"
    return {
        "prompt": queue_item(job),
        "outputs": {node: shown_json(shown) for node, shown in outcome.shown.items()},
        "status": {
            "status_str": "success" if succeeded else "error",
            "completed": succeeded,
            "messages": [*opening(record), ending(job, outcome, record.finished)],
        },
        "meta": {
            node: {"node_id": node, "display_node": node, "parent_node": None, "real_node_id": node}
            for node in outcome.shown
        },
        "warnings": [notice._asdict() for notice in outcome.warnings],
    }


def stamped(kind: str, job: Job, seconds: float, **data: Any) -> Message:
    return kind, {**data, "prompt_id": job.id, "timestamp": int(seconds * 1000)}


def opening(record: Record) -> list[Message]:
    return [
        stamped("execution_start", record.job, record.started),
        stamped("execution_cached", record.job, record.started, nodes=record.outcome.cached),
    ]


def ending(job: Job, outcome: Outcome, seconds: float) -> Message:
    if (failure := outcome.failure) is None:
        return stamped("execution_success", job, seconds)
    place = {"node_id": failure.node, "node_type": failure.node_type}
    if outcome.state == "cancelled":
        return stamped("execution_interrupted", job, seconds, **place, executed=[*outcome.seconds])
    return stamped(
        "execution_error",
        job,
        seconds,
        **place,
        executed=[*outcome.seconds],
        exception_message=failure.message,
        exception_type=failure.exception_type,
        traceback=failure.traceback,
        current_inputs={name: [summary] for name, summary in failure.inputs.items()},
        current_outputs=[*outcome.cached, *outcome.seconds],
    )
