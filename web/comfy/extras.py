"""Routes that mostly ComfyUI's own editor asks for. Those about its user's data only read."""

import asyncio
import struct
from pathlib import Path
from typing import Any

from aiohttp import web

from graph.problems import WorkflowError
from graph.reading import parse_json
from web.backend import BACKEND
from web.files import found
from web.requests import MAX_BODY_BYTES

FEATURES = {"supports_preview_metadata": True, "sfumato_timing": True}

routes = web.RouteTableDef()


@routes.get("/features")
async def features(request: web.Request) -> web.Response:
    return web.json_response({**FEATURES, "max_upload_size": MAX_BODY_BYTES})


@routes.get("/extensions")
async def extensions(request: web.Request) -> web.Response:
    """Packs' scripts are never served."""
    return web.json_response([])


@routes.get("/users")
async def users(request: web.Request) -> web.Response:
    return web.json_response({"storage": "server", "migrated": True})


@routes.get("/settings")
async def settings(request: web.Request) -> web.Response:
    """Those in a ComfyUI folder are not ours, and may hold keys to other services."""
    return web.json_response({})


@routes.get("/userdata")
async def list_workflows(request: web.Request) -> web.Response:
    """Of the user's data, only the saved workflows are offered."""
    folders, query = request.app[BACKEND].environment.folders, request.query
    if not (directory := query.get("dir", "").strip("/")):
        raise web.HTTPBadRequest(text='Name a folder in "dir".')
    top, _, inner = f"{directory}/".partition("/")
    if top != "workflows":
        raise web.HTTPNotFound(text="There is no such folder.")

    def describe(name: str) -> object:
        if query.get("full_info") != "true":
            return [name, *name.split("/")] if query.get("split") == "true" else name
        status = folders.find("workflows", inner + name).stat()
        return {"path": name, "size": status.st_size, "modified": status.st_mtime}

    def listing() -> list[object]:
        names = [name[len(inner) :] for name in folders.names(top) if name.startswith(inner)]
        return [
            describe(name) for name in names if query.get("recurse") == "true" or "/" not in name
        ]

    return web.json_response(await asyncio.to_thread(listing))


@routes.get("/userdata/{file}")
async def read_workflow(request: web.Request) -> web.StreamResponse:
    top, _, name = request.match_info["file"].partition("/")
    if top != "workflows" or not name.endswith(".json"):
        raise web.HTTPNotFound(text="There is no such file.")
    return web.FileResponse(found(request, top, name))


@routes.get("/view_metadata/{kind}")
async def view_metadata(request: web.Request) -> web.Response:
    kind, name = request.match_info["kind"], request.query.get("filename", "")
    is_model = kind in request.app[BACKEND].environment.folders.kinds()
    if not (is_model and name.endswith(".safetensors")):
        raise web.HTTPNotFound(text="Name a kind of model and a safetensors file.")
    if not (metadata := await asyncio.to_thread(_metadata, found(request, kind, name))):
        raise web.HTTPNotFound(text="The file has no metadata.")
    return web.json_response(metadata)


def _metadata(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            return parse_json(file.read(length) if length < 2**24 else b"")["__metadata__"]
    except (OSError, struct.error, WorkflowError, LookupError, TypeError):
        return None
