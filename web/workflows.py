"""Routes of our own about node types and workflows. None of them runs anything."""

import asyncio
from dataclasses import asdict
from typing import Any

from aiohttp import web

from executor.jobs import Job
from graph.catalogue import prepared
from graph.comfy.aliases import ALIASES
from graph.problems import WorkflowError
from graph.reading import read_bytes
from graph.schema import describe, workflow_schema
from graph.validation import validate
from graph.workflow import to_document
from web.backend import BACKEND

routes = web.RouteTableDef()


@routes.get("/sfumato/nodes")
async def nodes(request: web.Request) -> web.Response:
    environment = request.app[BACKEND].environment

    def catalogue() -> dict[str, Any]:
        registry, folders = prepared(environment.registry), environment.folders
        types = {name: describe(each, folders) for name, each in registry.items()}
        for name, alias in ALIASES.items():
            if alias.type in types and name not in types:
                aliases = types[alias.type].setdefault("aliases", {})
                aliases[name] = {**alias.defaults, **alias.fixed}
        return types

    return web.json_response(await asyncio.to_thread(catalogue))


@routes.get("/sfumato/schema")
async def schema(request: web.Request) -> web.Response:
    registry = request.app[BACKEND].environment.registry
    return web.json_response(await asyncio.to_thread(lambda: workflow_schema(prepared(registry))))


@routes.post("/sfumato/convert")
async def convert(request: web.Request) -> web.Response:
    registry = request.app[BACKEND].environment.registry
    workflow = await asyncio.to_thread(read_bytes, await request.read(), registry)
    if "notes" in request.query:
        return web.json_response({"workflow": to_document(workflow), "warnings": workflow.notes})
    return web.json_response(to_document(workflow))


@routes.post("/sfumato/check")
async def check(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    registry, folders = backend.environment.registry, backend.environment.folders
    targets = request.query.getall("target", None)

    def report(body: bytes) -> dict[str, Any]:
        try:
            workflow = read_bytes(body, registry)
        except WorkflowError as error:
            return {"problems": list(map(asdict, error.problems)), "run": [], "cached": []}
        plan = validate(workflow, registry, folders, targets)
        run = backend.queue.worker.would_run(Job(workflow, plan.targets))
        cached = sorted(plan.steps.keys() - run)
        return {"problems": list(map(asdict, plan.problems)), "run": run, "cached": cached}

    return web.json_response(await asyncio.to_thread(report, await request.read()))
