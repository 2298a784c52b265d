"""Assembles the server."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterable

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from executor.environment import Environment
from executor.queue import JobQueue, QueueFullError
from executor.worker import Worker
from graph.folders import FileNameError
from graph.problems import Problem, WorkflowError
from web import files, jobs, workflows
from web.backend import BACKEND, Backend
from web.comfy import catalogue, prompts
from web.comfy import socket as comfy_socket
from web.comfy.errors import refusal
from web.comfy.events import Broadcaster
from web.guard import add_safe_headers, same_site_only
from web.requests import MAX_BODY_BYTES
from web.sockets import Hub

ROUTE_TABLES = (
    catalogue.routes,
    comfy_socket.routes,
    files.routes,
    jobs.routes,
    prompts.routes,
    workflows.routes,
)
"""Each route also answers under `/api`."""

log = logging.getLogger(__name__)


def create_app(
    environment: Environment, worker: Worker, allowed_hosts: Iterable[str] = ()
) -> web.Application:
    middlewares = [same_site_only(allowed_hosts), _refuse_plainly]
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
    for table in ROUTE_TABLES:
        for route in table:
            assert isinstance(route, web.RouteDef)
            paths = route.path, f"/api{route.path}"
            app.add_routes([web.route(route.method, path, route.handler) for path in paths])

    async def run_queue(app: web.Application) -> AsyncIterator[None]:
        hub = Hub()
        queue = JobQueue(worker, Broadcaster(hub))
        app[BACKEND] = Backend(environment, queue, hub)
        yield
        await asyncio.to_thread(queue.close)

    app.cleanup_ctx.append(run_queue)
    app.on_shutdown.append(_close_sockets)
    app.on_response_prepare.append(add_safe_headers)
    return app


def serve_forever(app: web.Application, address: str, port: int) -> None:
    """Returns after an interrupt or a termination signal, once running jobs have stopped."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        cure = "Try another --port or --listen."
        raise OSError(f"Cannot listen on {address}, port {port}: {reason}. {cure}") from None
    host, port, *_ = listener.getsockname()
    if not ipaddress.ip_address(host).is_loopback:
        log.warning("Whoever can reach this address can run workflows and read the pictures.")
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def announce(_: str) -> None:
        print(f"Sfumato is at {url}", flush=True)

    web.run_app(app, sock=listener, print=announce, access_log=None, shutdown_timeout=2)


@web.middleware
async def _refuse_plainly(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
    try:
        return await handler(request)
    except WorkflowError as error:
        return web.json_response(refusal(error.problems), status=400)
    except (FileNameError, QueueFullError, web.RequestPayloadError) as error:
        status = 429 if isinstance(error, QueueFullError) else 400
        return web.json_response(refusal([Problem("refused", str(error))]), status=status)


async def _close_sockets(app: web.Application) -> None:
    clients = app[BACKEND].hub.everyone()
    closing = [client.socket.close(code=WSCloseCode.GOING_AWAY, drain=False) for client in clients]
    await asyncio.gather(*(asyncio.wait_for(each, 1) for each in closing), return_exceptions=True)
