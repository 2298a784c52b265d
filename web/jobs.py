"""Routes of our own about one job."""

from dataclasses import asdict

from aiohttp import web

from graph.workflow import to_document
from web.backend import BACKEND
from web.comfy.messages import shown_json

routes = web.RouteTableDef()


@routes.get("/sfumato/jobs/{id}")
async def describe_job(request: web.Request) -> web.Response:
    queue = request.app[BACKEND].queue
    running = queue.running()
    if (job := queue.find(request.match_info["id"])) is None:
        raise web.HTTPNotFound(text="There is no such job.")
    answer = {"id": job.id, "workflow": to_document(job.workflow)}
    if (record := queue.history.get(job.id)) is None:
        return web.json_response({**answer, "state": "running" if job in running else "waiting"})
    outcome = record.outcome
    return web.json_response(
        {
            **answer,
            "state": outcome.state,
            "started": record.started,
            "finished": record.finished,
            "failure": outcome.failure and asdict(outcome.failure),
            "warnings": [notice._asdict() for notice in outcome.warnings],
            "outputs": {node: shown_json(shown) for node, shown in outcome.shown.items()},
            "cached": outcome.cached,
            "seconds": outcome.seconds,
        }
    )


@routes.post("/sfumato/jobs/{id}/cancel")
async def cancel_job(request: web.Request) -> web.Response:
    queue = request.app[BACKEND].queue
    if (job := queue.find(request.match_info["id"])) is None:
        raise web.HTTPNotFound(text="There is no such job.")
    queue.cancel([job.id])
    return web.Response()
