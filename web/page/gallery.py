"""The example workflows, and the files that each of them lacks."""

import asyncio
from pathlib import Path
from typing import Any

from aiohttp import web

from executor.environment import Environment
from graph.reading import read_file
from graph.validation import validate
from graph.workflow import Workflow, to_document
from web.backend import BACKEND

EXAMPLES = web.AppKey("examples", Path)
FIRST = "starter"

routes = web.RouteTableDef()


@routes.get("/sfumato/examples")
async def list_examples(request: web.Request) -> web.Response:
    """The starter first, then those that can run as they are."""
    environment = request.app[BACKEND].environment

    def describe(path: Path) -> dict[str, Any]:
        workflow = read_file(path, environment.registry)
        missing = _missing_files(workflow, environment)
        return {"name": path.stem, "workflow": to_document(workflow), "missing": missing}

    examples = await asyncio.to_thread(lambda: [*map(describe, _paths(request))])
    return web.json_response(sorted(examples, key=lambda example: bool(example["missing"])))


@routes.get("/sfumato/examples/first")
async def first_example(request: web.Request) -> web.Response:
    """What the page opens on."""
    registry = request.app[BACKEND].environment.registry
    return web.json_response(to_document(read_file(_paths(request)[0], registry)))


def _paths(request: web.Request) -> list[Path]:
    paths = request.app[EXAMPLES].glob("*.json")
    return sorted(paths, key=lambda path: (path.stem != FIRST, path.stem))


def _missing_files(workflow: Workflow, environment: Environment) -> list[dict[str, str | None]]:
    registry, folders = environment.registry, environment.folders
    missing = {}
    for problem in validate(workflow, registry, folders).problems:
        if problem.code == "missing_file" and problem.node and problem.input:
            node = workflow.nodes[problem.node]
            name = node.inputs[problem.input]
            folder = folders.directory(registry[node.type].inputs[problem.input].folder or "")
            missing[name] = {"name": name, "folder": str(folder), "command": None}
    return list(missing.values())
