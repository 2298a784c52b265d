"""Turns the executor's events into WebSocket messages."""

import asyncio
import io
import json
import logging
import struct
import time
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

from executor import events
from executor.jobs import Job, Notice, Outcome
from web.comfy.messages import ending, shown_json, stamped
from web.sockets import Client, Hub

STATUS_SECONDS = 0.1
PREVIEW_SIDE = 512
PREVIEW_WITH_METADATA = 4

log = logging.getLogger(__name__)


class Broadcaster(events.Observer):
    """Takes events from the jobs' threads, and does all the work on the event loop."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[Job, events.Event]] = deque()
        self._is_woken = False
        self._remaining = 0
        self._informed: Iterable[Client] | None = None
        """Who has heard the latest count, unless everyone has."""
        self._started: dict[str, float] = {}

    def notify(self, job: Job, event: events.Event) -> None:
        self._inbox.append((job, event))
        # Waking the loop is a system call, which a burst of events can share.
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon_threadsafe(self._drain)

    def wants_previews(self, job: Job) -> bool:
        return any(client.wants_previews for client in self._hub.named(job.client))

    def _drain(self) -> None:
        self._is_woken = False
        for _ in range(len(self._inbox)):
            self._dispatch(*self._inbox.popleft())

    def _dispatch(self, job: Job, event: events.Event) -> None:
        clients = self._hub.named(job.client)

        def about(node: str | None, **data: Any) -> dict[str, Any]:
            return {**data, "node": node, "display_node": node, "prompt_id": job.id}

        match event:
            case events.Queued():
                self._count(+1, clients)
            case events.Started():
                self._started[job.id] = time.monotonic()
                send(clients, *stamped("execution_start", job, time.time()))
            case events.Reused(nodes):
                send(clients, *stamped("execution_cached", job, time.time(), nodes=nodes))
            case events.NodeStarted(node):
                send(clients, "executing", about(node))
            case events.Progress(node, done, total):
                audience = self._hub.everyone() if job.client is None else clients
                send(audience, "progress", about(node, value=done, max=total))
            case events.Preview():
                for client in clients:
                    if client.wants_previews:
                        client.send_preview(partial(_preview_frame, job, event))
            case events.Warned(node, message):
                log.warning("Warning: %s", Notice(node, message))
                send(clients, "sfumato_warning", about(node, message=message))
            case events.NodeFinished(node, shown, seconds):
                if shown:
                    send(clients, "executed", about(node, output=shown_json(shown)))
                timed = [client for client in clients if client.wants_timings]
                send(timed, "sfumato_timing", about(node, seconds=seconds))
            case events.Finished(outcome):
                self._finish(job, outcome, clients)

    def _finish(self, job: Job, outcome: Outcome, clients: Iterable[Client]) -> None:
        # A job that never started may end amid its client's running one, and must not pass for it.
        if (started := self._started.pop(job.id, None)) is None:
            self._count(-1, clients)
            return
        seconds = time.monotonic() - started
        if outcome.state == "failed":
            log.error("Job %s failed. %s", job.id, outcome.failure)
        else:
            log.info("Job %s %s in %.2f s", job.id, outcome.state, seconds)
        is_public = job.client is None and outcome.state == "cancelled"
        send(self._hub.everyone() if is_public else clients, *ending(job, outcome, time.time()))
        self._count(-1, clients)
        send(clients, "executing", {"node": None, "prompt_id": job.id})

    def _count(self, change: int, concerned: Iterable[Client]) -> None:
        """Bystanders hear a few times a second, or messages would grow with jobs times clients."""
        self._remaining += change
        send(concerned, "status", status(self._remaining))
        if self._informed is None:
            self._loop.call_later(STATUS_SECONDS, self._tell_bystanders)
        self._informed = concerned

    def _tell_bystanders(self) -> None:
        informed, self._informed = self._informed or (), None
        others = (client for client in self._hub.everyone() if client not in informed)
        send(others, "status", status(self._remaining))


def status(remaining: int) -> dict[str, Any]:
    return {"status": {"exec_info": {"queue_remaining": remaining}}}


def send(clients: Iterable[Client], kind: str, data: dict[str, Any]) -> None:
    text = ""
    for client in clients:
        text = text or json.dumps({"type": kind, "data": data})
        client.send(text)


def _preview_frame(job: Job, preview: events.Preview) -> bytes:
    picture = preview.render().convert("RGB")
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    nodes = dict.fromkeys(["node_id", "display_node_id", "real_node_id"], preview.node)
    header = json.dumps({**nodes, "prompt_id": job.id, "image_type": "image/jpeg"}).encode()
    return struct.pack(">II", PREVIEW_WITH_METADATA, len(header)) + header + jpeg.getvalue()
