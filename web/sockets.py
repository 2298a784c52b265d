"""Sending to WebSocket clients, so that one which stops reading delays nobody."""

import asyncio
import logging
import socket
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from aiohttp import web

MAX_BACKLOG_BYTES = 32 * 2**20
MAX_PICTURE_BACKLOG_BYTES = 512 * 2**20
"""Counted apart, since one upscaled picture can be larger than any run of events."""

log = logging.getLogger(__name__)


@dataclass
class _Slot:
    """A preview's place among the messages. A newer preview empties it."""

    encode: Callable[[], bytes] | None


class Client:
    """One socket. Its methods belong to the event loop."""

    def __init__(self, client_id: str, socket: web.WebSocketResponse, drop: Callable[[], None]):
        self.id = client_id
        self.socket = socket
        self.wants_previews = False
        self.wants_timings = False
        self._drop = drop
        self._backlog: deque[str | bytes | _Slot] = deque()
        self._backlog_bytes: Counter[type] = Counter()
        self._latest_preview = _Slot(None)
        self._has_mail = asyncio.Event()

    def send(self, message: str | bytes) -> None:
        limit = MAX_BACKLOG_BYTES if isinstance(message, str) else MAX_PICTURE_BACKLOG_BYTES
        if self._backlog_bytes[type(message)] > limit:
            self._drop()
            return
        self._backlog_bytes[type(message)] += len(message)
        self._backlog.append(message)
        self._has_mail.set()

    def send_preview(self, encode: Callable[[], bytes]) -> None:
        """`encode` runs on another thread, and only if no newer preview comes first."""
        self._latest_preview.encode = None
        if self._backlog and self._backlog[-1] is self._latest_preview:
            self._backlog.pop()
        self._latest_preview = _Slot(encode)
        self._backlog.append(self._latest_preview)
        self._has_mail.set()

    async def deliver(self) -> None:
        with suppress(OSError):
            while await self._has_mail.wait():
                with self._corked():
                    while self._backlog:
                        await self._write(self._backlog.popleft())
                self._has_mail.clear()

    @contextmanager
    def _corked(self) -> Iterator[None]:
        """On Linux, a burst of messages leaves as one packet and wakes the client once."""
        connection = self.socket.get_extra_info("socket")
        if not (sys.platform == "linux" and connection and len(self._backlog) > 2):
            yield
            return
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        yield
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)

    async def _write(self, item: str | bytes | _Slot) -> None:
        if isinstance(item, str):
            self._backlog_bytes[str] -= len(item)
            await self.socket.send_str(item)
        elif isinstance(item, bytes):
            self._backlog_bytes[bytes] -= len(item)
            await self.socket.send_bytes(item)
        elif encode := item.encode:
            item.encode = None
            try:
                frame = await asyncio.to_thread(encode)
            except Exception:
                log.exception("A preview could not be drawn")
            else:
                await self.socket.send_bytes(frame)


class Hub:
    """The connected clients. Other threads may look, since the tuples are replaced whole."""

    def __init__(self) -> None:
        self._clients: dict[str, tuple[Client, ...]] = {}

    def add(self, client: Client) -> None:
        self._clients[client.id] = (*self.named(client.id), client)

    def remove(self, client: Client) -> None:
        if others := tuple(other for other in self.named(client.id) if other is not client):
            self._clients[client.id] = others
        else:
            del self._clients[client.id]

    def named(self, client_id: str | None) -> tuple[Client, ...]:
        return () if client_id is None else self._clients.get(client_id, ())

    def everyone(self) -> Iterable[Client]:
        return [client for clients in list(self._clients.values()) for client in clients]
