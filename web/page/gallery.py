"""The example workflows, and the files that each of them lacks."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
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
    """Those that can run as they are come first."""
    examples = await asyncio.to_thread(lambda: list(_examples(request)))
    return web.json_response(sorted(examples, key=lambda example: bool(example["missing"])))


@routes.get("/sfumato/examples/first")
async def first_example(request: web.Request) -> web.Response:
    """The workflow that the page opens on."""
    ready = (example["workflow"] for example in _examples(request) if not example["missing"])
    blank = to_document(Workflow({}))
    return web.json_response(await asyncio.to_thread(lambda: next(ready, blank)))


def _examples(request: web.Request) -> Iterator[dict[str, Any]]:
    gallery, registry = request.app[GALLERY], request.app[BACKEND].environment.registry
    paths = gallery.directory.glob("*.json")
    for path in sorted(paths, key=lambda path: (path.stem != FIRST, path.stem)):
        workflow = read_file(path, registry)
        missing = [file._asdict() for file in gallery.missing_files(workflow)]
        yield {"name": path.stem, "workflow": to_document(workflow), "missing": missing}
