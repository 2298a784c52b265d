"""Assembles the server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from executor.environment import Environment
from executor.history import History, StorageError
from executor.queue import MAX_WAITING, JobQueue, QueueFullError
from executor.upkeep import Upkeep
from executor.worker import Worker
from graph.folders import FileNameError
from graph.problems import Problem, WorkflowError
from web import files, jobs, monitoring, openapi, plugins, workflows
from web.backend import BACKEND, Backend, numbers_after
from web.comfy import catalogue, extras, prompts
from web.comfy import socket as comfy_socket
from web.comfy.errors import refusal
from web.comfy.events import Broadcaster
from web.guard import add_safe_headers, same_site_only
from web.login import token_only
from web.requests import MAX_BODY_BYTES
from web.sockets import Hub

ROUTE_TABLES = (
    catalogue.routes,
    comfy_socket.routes,
    extras.routes,
    files.routes,
    jobs.routes,
    monitoring.routes,
    openapi.routes,
    plugins.routes,
    prompts.routes,
    workflows.routes,
)
"""Each route also answers under `/api`."""

_STATUSES: dict[type, int] = {QueueFullError: 429, StorageError: 507}

log = logging.getLogger(__name__)


def create_app(
    environment: Environment,
    worker: Worker,
    allowed_hosts: Iterable[str] = (),
    *,
    token: str | None = None,
    history: History | None = None,
    max_waiting: int = MAX_WAITING,
    grace: float = 0,
    previews: bool = False,
) -> web.Application:
    """At shutdown, running jobs have `grace` seconds to end, and their clients still hear."""
    guards = [same_site_only(allowed_hosts), *([token_only(token)] if token else [])]
    app = web.Application(middlewares=[*guards, _refuse_plainly], client_max_size=MAX_BODY_BYTES)
    for table in ROUTE_TABLES:
        for route in table:
            assert isinstance(route, web.RouteDef)
            paths = route.path, f"/api{route.path}"
            app.add_routes([web.route(route.method, path, route.handler) for path in paths])

    async def run_queue(app: web.Application) -> AsyncIterator[None]:
        hub = Hub()
        broadcaster = app[comfy_socket.BROADCASTER] = Broadcaster(hub, previews)
        queue = JobQueue(worker, broadcaster, history, max_waiting)
        app[BACKEND] = Backend(environment, queue, hub, numbers_after(queue))
        upkeep = Upkeep(queue.history, environment.folders)
        upkeep.start()
        yield
        await asyncio.to_thread(upkeep.stop)

    async def stop_jobs(app: web.Application) -> None:
        queue = app[BACKEND].queue
        if len(queue):
            log.info("Stopping. Jobs that do not end within %g s run at the next start.", grace)
        await asyncio.to_thread(queue.close, grace)

    app.cleanup_ctx.extend([run_queue, files.run_converter])
    app.on_startup.append(plugins.start_loading)
    app.on_shutdown.extend([stop_jobs, _close_sockets])
    app.on_response_prepare.append(add_safe_headers)
    return app


@web.middleware
async def _refuse_plainly(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
    try:
        return await handler(request)
    except ConnectionResetError:
        # Nobody reads this answer, but it keeps a traceback out of the log.
        raise web.HTTPBadRequest(text="The connection was lost.") from None
    except WorkflowError as error:
        return web.json_response(refusal(error.problems), status=400)
    except (FileNameError, QueueFullError, StorageError, web.RequestPayloadError) as error:
        status = _STATUSES.get(type(error), 400)
        return web.json_response(refusal([Problem("refused", str(error))]), status=status)


async def _close_sockets(app: web.Application) -> None:
    clients = app[BACKEND].hub.everyone()
    closing = [client.socket.close(code=WSCloseCode.GOING_AWAY, drain=False) for client in clients]
    await asyncio.gather(*(asyncio.wait_for(each, 1) for each in closing), return_exceptions=True)
