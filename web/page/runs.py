"""The queue and the history in brief, for the filmstrip."""

import asyncio
from typing import Any

from aiohttp import web

from executor.jobs import Job, files_in
from executor.queue import JobQueue
from executor.records import Record
from web.backend import BACKEND

MAX_RUNS = 100

routes = web.RouteTableDef()


@routes.get("/sfumato/runs")
async def list_runs(request: web.Request) -> web.Response:
    """The next jobs to run and the last to end, the latest first."""
    return web.json_response(await asyncio.to_thread(_runs, request.app[BACKEND].queue))


def _runs(queue: JobQueue) -> list[dict[str, Any]]:
    running, waiting = queue.snapshot()
    records = queue.history.records(-MAX_RUNS)
    # A job that ends between the two looks is in both, and its record wins.
    runs = {record.job.id: _ended(record) for record in records}
    for state, jobs in (("running", running), ("waiting", waiting[:MAX_RUNS])):
        for job in jobs:
            runs.setdefault(job.id, _brief(job, state))
    return [*reversed(runs.values())]


def _brief(job: Job, state: str) -> dict[str, Any]:
    title = job.workflow.annex.get("title")
    blank: dict[str, Any] = {"seconds": None, "failure": None, "pictures": []}
    return {"id": job.id, "state": state, "title": title, **blank}


def _ended(record: Record) -> dict[str, Any]:
    outcome = record.outcome
    shown = outcome.shown.values()
    pictures = [file for each in shown for file in files_in({"images": each.get("images", ())})]
    # Previews stand for a run only if it saved nothing.
    pictures = [file for file in pictures if file.type == "output"] or pictures[::-1]
    return _brief(record.job, outcome.state) | {
        "seconds": record.finished - record.started,
        "failure": outcome.failure and str(outcome.failure),
        "pictures": [file._asdict() for file in pictures],
    }
