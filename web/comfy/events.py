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
from executor.history import History
from executor.jobs import Job, Notice, Outcome
from web.comfy.latecomers import Latecomers
from web.comfy.messages import ending, opening, shown_json, stamped
from web.sockets import Client, Hub

GATHER_SECONDS = 0.01
STATUS_SECONDS = 0.1
PREVIEW_SIDE = 512
PICTURE, PREVIEW_WITH_METADATA = 1, 4
JPEG, PNG = 1, 2
MAX_STATES = 100
"""`progress_state` lists the latest nodes only, or a job's messages would grow quadratically."""

log = logging.getLogger(__name__)


class Broadcaster(events.Observer):
    """Takes events from the jobs' threads, and does all the work on the event loop."""

    def __init__(self, hub: Hub, previews: bool = False) -> None:
        """With `previews`, clients get them without asking."""
        self._hub = hub
        self._previews = previews
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[Job, events.Event]] = deque()
        self._is_due = False
        self._remaining = 0
        self._informed: Iterable[Client] | None = None
        """Who has heard the latest count, unless everyone has."""
        self._started: dict[str, float] = {}
        self._states: dict[Job, dict[str, dict[str, Any]]] = {}
        self._untold: set[Job] = set()
        self._latecomers = Latecomers()

    def notify(self, job: Job, event: events.Event) -> None:
        self._inbox.append((job, event))
        # An awake loop takes the interpreter from the jobs, so only an ending wakes it at once.
        if isinstance(event, events.Finished):
            self._loop.call_soon_threadsafe(self._drain)
        elif not self._is_due:
            self._is_due = True
            self._loop.call_soon_threadsafe(self._loop.call_later, GATHER_SECONDS, self._fall_due)

    def wants_previews(self, job: Job) -> bool:
        clients = self._hub.named(job.client)
        return any(client.wants_previews or self._asks_for_previews(job) for client in clients)

    def catch_up(self, client: Client, history: History) -> None:
        """Tell a new socket, in brief, of its jobs that have just ended unheard."""
        missed = map(history.get, self._latecomers.claim(client.id))
        records = [record for record in missed if record and record.outcome.state != "cancelled"]
        for told, record in enumerate(records, 1):
            job, outcome = record.job, record.outcome
            for message in opening(record):
                send([client], *message)
            for node, shown in outcome.shown.items():
                send([client], "executed", _about(job, node, output=shown_json(shown)))
            send([client], *ending(job, outcome, record.finished))
            # A client may give up on its other jobs when it hears that none remains.
            send([client], "status", status(self._remaining + len(records) - told))
            send([client], "executing", {"node": None, "prompt_id": job.id})

    def _fall_due(self) -> None:
        self._is_due = False
        self._drain()

    def _drain(self) -> None:
        for _ in range(len(self._inbox)):
            self._dispatch(*self._inbox.popleft())
        for job in list(self._untold):
            self._tell_states(job)

    def _dispatch(self, job: Job, event: events.Event) -> None:
        clients, about = self._hub.named(job.client), partial(_about, job)
        self._latecomers.note(job, event, is_heard=bool(clients))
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
                self._note_state(job, node, "running")
            case events.Progress(node, done, total):
                send(self._audience(job), "progress", about(node, value=done, max=total))
                self._note_state(job, node, "running", value=done, max=total)
            case events.Preview():
                for client in clients:
                    if client.wants_previews or self._asks_for_previews(job):
                        frame = partial(_preview_frame, job, event, client.wants_previews)
                        client.send_preview(frame)
            case events.Sent(_, png):
                picture = struct.pack(">II", PICTURE, PNG) + png
                for client in self._audience(job):
                    client.send(picture)
            case events.Warned(node, message):
                log.warning("Warning: %s", Notice(node, message))
                send(clients, "sfumato_warning", about(node, message=message))
            case events.NodeFinished(node, shown, seconds):
                if shown:
                    send(clients, "executed", about(node, output=shown_json(shown)))
                timed = [client for client in clients if client.wants_timings]
                send(timed, "sfumato_timing", about(node, seconds=seconds))
                self._note_state(job, node, "finished")
            case events.Finished(outcome):
                self._tell_states(job)
                self._states.pop(job, None)
                self._finish(job, outcome, clients)

    def _asks_for_previews(self, job: Job) -> bool:
        method = job.request.get("extra_data", {}).get("preview_method")
        return self._previews if method in (None, "default") else bool(method != "none")

    def _audience(self, job: Job) -> Iterable[Client]:
        return self._hub.everyone() if job.client is None else self._hub.named(job.client)

    def _note_state(self, job: Job, node: str, state: str, **steps: int) -> None:
        if not self._audience(job):
            return
        states = self._states.setdefault(job, {})
        known = states.pop(node, None) or {"value": 0, "max": 1, **_place(job, node)}
        states[node] = {**known, **steps, "state": state}
        if state == "finished":
            states[node]["value"] = known["max"]
        if len(states) > MAX_STATES:
            del states[next(iter(states))]
        self._untold.add(job)

    def _tell_states(self, job: Job) -> None:
        """Each message holds the whole state, so one serves a burst of events."""
        if job in self._untold:
            self._untold.remove(job)
            data = {"prompt_id": job.id, "nodes": self._states[job]}
            send(self._audience(job), "progress_state", data)

    def _finish(self, job: Job, outcome: Outcome, clients: Iterable[Client]) -> None:
        # A job that never started may end amid its client's running one, and must not pass for it.
        if (started := self._started.pop(job.id, None)) is None:
            self._count(-1, clients)
            return
        seconds = time.monotonic() - started
        if outcome.state == "failed" and outcome.failure:
            log.error("Job %r failed. %s", job.id, outcome.failure)
            log.debug("".join(outcome.failure.traceback))
        else:
            log.info("Job %r %s in %.2f s", job.id, outcome.state, seconds)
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


def _about(job: Job, node: str, **data: Any) -> dict[str, Any]:
    return {**data, "node": node, "display_node": node, "prompt_id": job.id}


def _place(job: Job, node: str) -> dict[str, Any]:
    ids = dict.fromkeys(["node_id", "display_node_id", "real_node_id"], node)
    return {**ids, "parent_node_id": None, "prompt_id": job.id}


def _preview_frame(job: Job, preview: events.Preview, with_metadata: bool) -> bytes:
    picture = preview.render().convert("RGB")
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    if not with_metadata:
        return struct.pack(">II", PICTURE, JPEG) + jpeg.getvalue()
    header = json.dumps({**_place(job, preview.node), "image_type": "image/jpeg"}).encode()
    return struct.pack(">II", PREVIEW_WITH_METADATA, len(header)) + header + jpeg.getvalue()
