"""The example workflows, and the files that each of them lacks."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web

from graph.reading import read_file
from graph.workflow import Workflow, to_document
from web.backend import BACKEND

FIRST = "starter"


class MissingFile(NamedTuple):
    name: str
    folder: str
    command: str | None
    """One that downloads it."""


class Gallery(NamedTuple):
    directory: Path
    missing_files: Callable[[Workflow], Sequence[MissingFile]]


GALLERY = web.AppKey("gallery", Gallery)
routes = web.RouteTableDef()


@routes.get("/sfumato/examples")
async def list_examples(request: web.Request) -> web.Response:
    """The starter first, then those that can run as they are."""
    registry = request.app[BACKEND].environment.registry

    def describe(path: Path) -> dict[str, Any]:
        workflow = read_file(path, registry)
        missing = [file._asdict() for file in request.app[GALLERY].missing_files(workflow)]
        return {"name": path.stem, "workflow": to_document(workflow), "missing": missing}

    examples = await asyncio.to_thread(lambda: [*map(describe, _paths(request))])
    return web.json_response(sorted(examples, key=lambda example: bool(example["missing"])))


@routes.get("/sfumato/examples/first")
async def first_example(request: web.Request) -> web.Response:
    """What the page opens on."""
    registry = request.app[BACKEND].environment.registry
    return web.json_response(to_document(read_file(_paths(request)[0], registry)))


def _paths(request: web.Request) -> list[Path]:
    paths = request.app[GALLERY].directory.glob("*.json")
    return sorted(paths, key=lambda path: (path.stem != FIRST, path.stem))
