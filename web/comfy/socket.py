"""`/ws`."""

import asyncio
import uuid

from aiohttp import WSMsgType, web

from graph.problems import WorkflowError
from graph.reading import parse_json
from web.backend import BACKEND
from web.comfy.events import Broadcaster, send, status
from web.comfy.extras import FEATURES
from web.sockets import Client

MAX_MESSAGE_BYTES = 2**16
BROADCASTER = web.AppKey("broadcaster", Broadcaster)

routes = web.RouteTableDef()


@routes.get("/ws")
async def connect(request: web.Request) -> web.WebSocketResponse:
    backend = request.app[BACKEND]
    socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False)
    await socket.prepare(request)

    def drop() -> None:
        if request.transport:
            request.transport.abort()

    client = Client(request.query.get("clientId") or uuid.uuid4().hex, socket, drop)
    send([client], "status", {**status(len(backend.queue)), "sid": client.id})
    request.app[BROADCASTER].catch_up(client, backend.queue.history)
    backend.hub.add(client)
    delivery = asyncio.create_task(client.deliver())
    try:
        async for message in socket:
            if message.type is WSMsgType.TEXT:
                _negotiate(client, message.data)
    finally:
        backend.hub.remove(client)
        delivery.cancel()
    return socket


def _negotiate(client: Client, text: str) -> None:
    try:
        message = parse_json(text)
    except WorkflowError:
        return
    match message:
        case {"type": "feature_flags", "data": dict(flags)}:
            client.wants_previews = flags.get("supports_preview_metadata") is True
            client.wants_timings = flags.get("sfumato_timing") is True
            send([client], "feature_flags", FEATURES)
