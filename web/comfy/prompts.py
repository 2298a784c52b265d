"""Submitting jobs, and the queue and history."""

import asyncio
import re
import sys
import uuid
from collections.abc import Mapping
from itertools import chain
from types import MappingProxyType
from typing import Any

from aiohttp import web

from executor.jobs import Job
from graph import Registry
from graph.catalogue import plugin_reports
from graph.comfy.editor import EditorFile, is_editor_file
from graph.problems import Problem, brief, malformed
from graph.reading import is_ours, read_document
from graph.validation import validate
from web.backend import BACKEND, Backend
from web.comfy.errors import node_errors, refusal
from web.comfy.messages import history_entry, queue_item
from web.listings import json_array, json_object, streamed
from web.requests import (
    SMALL_BODY_BYTES,
    field,
    ids,
    parse_object,
    read_object,
    switch,
    whole_number,
)

MAX_ID_LENGTH = 200
_PNG_KEYWORD = re.compile(r"[!-~]([ -~]{0,77}[!-~])?")

routes = web.RouteTableDef()


@routes.post("/prompt")
async def submit(request: web.Request) -> web.Response:
    """The loop must neither wait for a plugin nor run its checks, so it sees no new ones."""
    backend, raw = request.app[BACKEND], await request.read()
    registry = backend.environment.registry
    is_quick = len(raw) <= SMALL_BODY_BYTES and not plugin_reports(registry)
    # What it refuses may yet be known to a plugin that was added since the start.
    if is_quick and (answer := _submit(backend, MappingProxyType(registry), raw)).status == 200:
        return answer
    return await asyncio.to_thread(_submit, backend, registry, raw)


def _submit(backend: Backend, registry: Registry, raw: bytes) -> web.Response:
    """Outputs that no problem affects run, as in ComfyUI, unless the request is `strict`."""
    body = parse_object(raw)
    if (prompt := body.get("prompt")) is None:
        problem = Problem("malformed", 'Send the workflow as "prompt".')
        return web.json_response(refusal([problem], kind="no_prompt"), status=400)
    drawn = {}
    if isinstance(prompt, dict) and is_editor_file(prompt):
        file = EditorFile(prompt, registry)
        workflow, drawn, prompt = file.workflow, {"workflow": prompt}, file.prompt()
    else:
        workflow = read_document(prompt, registry)
    comfy_prompt = {} if is_ours(prompt) else prompt
    targets = ids(body, "partial_execution_targets")
    plan = validate(workflow, registry, backend.environment.folders, targets)
    errors = node_errors(plan, comfy_prompt)
    if not plan.targets or (plan.problems and body.get("strict")):
        return web.json_response(refusal(plan.problems, errors), status=400)

    extra_data = field(body, "extra_data", dict) or {}
    client = _identifier(body, "client_id") or _identifier(extra_data, "client_id")
    # Anyone can read the history, so the keys that ComfyUI's editor sends along are not kept.
    kept = {key: value for key, value in extra_data.items() if not key.endswith("_comfy_org")}
    job = Job(
        workflow,
        plan.targets,
        _identifier(body, "prompt_id") or str(uuid.uuid4()),
        client,
        _priority(body, backend),
        metadata={**({"prompt": prompt} if comfy_prompt else {}), **drawn, **_png_info(extra_data)},
        request={"prompt": prompt, "extra_data": kept | ({"client_id": client} if client else {})},
    )
    job = backend.queue.submit(job)
    return web.json_response({"prompt_id": job.id, "number": job.priority, "node_errors": errors})


def _identifier(fields: Mapping[str, Any], name: str) -> str | None:
    value = fields.get(name)
    if value is not None and (not isinstance(value, str | int) or len(str(value)) > MAX_ID_LENGTH):
        raise malformed(f'"{name}" must be text of at most {MAX_ID_LENGTH} characters.')
    return None if value is None else str(value)


def _priority(body: Mapping[str, Any], backend: Backend) -> float:
    if (number := body.get("number")) is None:
        return -next(backend.numbers) - 1 if body.get("front") else next(backend.numbers)
    if not isinstance(number, int | float):
        raise malformed(f'"number" must be a number, not {brief(number)}.')
    return number


def _png_info(extra_data: Mapping[str, Any]) -> Mapping[str, Any]:
    info = field(extra_data, "extra_pnginfo", dict) or {}
    for key in info:
        if not _PNG_KEYWORD.fullmatch(key):
            raise malformed(f"A PNG's keys are 1 to 79 ASCII characters, unlike {brief(key)}.")
    return info


@routes.get("/prompt")
async def remaining(request: web.Request) -> web.Response:
    return web.json_response({"exec_info": {"queue_remaining": len(request.app[BACKEND].queue)}})


@routes.get("/queue")
async def list_queue(request: web.Request) -> web.StreamResponse:
    snapshot = request.app[BACKEND].queue.snapshot()
    running, waiting = (json_array(map(queue_item, jobs)) for jobs in snapshot)
    pieces = chain(['{"queue_running": '], running, [', "queue_pending": '], waiting, ["}"])
    return await streamed(request, pieces)


@routes.post("/queue")
async def edit_queue(request: web.Request) -> web.Response:
    body, queue = await read_object(request), request.app[BACKEND].queue
    chosen = (
        [job.id for job in queue.snapshot()[1]] if switch(body, "clear") else ids(body, "delete")
    )
    await asyncio.to_thread(queue.cancel, chosen or (), running=False)
    return web.Response()


@routes.post("/interrupt")
async def interrupt(request: web.Request) -> web.Response:
    body, queue = await read_object(request), request.app[BACKEND].queue
    job_id = _identifier(body, "prompt_id")
    queue.cancel([job_id] if job_id else [job.id for job in queue.running()], waiting=False)
    return web.Response()


@routes.post("/free")
async def free(request: web.Request) -> web.Response:
    body, worker = await read_object(request), request.app[BACKEND].queue.worker
    results = switch(body, "free_memory")
    services = results or switch(body, "unload_models")
    await asyncio.to_thread(worker.free, results=results, services=services)
    return web.Response()


@routes.get("/history")
async def list_history(request: web.Request) -> web.StreamResponse:
    """Without an offset, `max_items` gives the latest."""
    history = request.app[BACKEND].queue.history
    count = max(whole_number(request, "max_items", sys.maxsize), 0)
    offset = whole_number(request, "offset", -1)
    records = history.records(-count if offset < 0 else offset, count)
    entries = ((record.job.id, history_entry(record)) for record in records)
    return await streamed(request, json_object(entries))


@routes.get("/history/{id}")
async def one_of_history(request: web.Request) -> web.Response:
    record = request.app[BACKEND].queue.history.get(request.match_info["id"])
    return web.json_response({record.job.id: history_entry(record)} if record else {})


@routes.post("/history")
async def edit_history(request: web.Request) -> web.Response:
    body, history = await read_object(request), request.app[BACKEND].queue.history
    if switch(body, "clear"):
        await asyncio.to_thread(history.clear)
    await asyncio.to_thread(history.delete, *ids(body, "delete") or ())
    return web.Response()
