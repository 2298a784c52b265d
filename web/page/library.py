"""Workflows saved on the server."""

import asyncio
import hashlib
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web

from graph.files import write_whole
from graph.folders import FileNameError, relative_name
from graph.reading import read_bytes
from web.backend import BACKEND

SHELVES = web.AppKey("shelves", Mapping[str, Path])

routes = web.RouteTableDef()


def shelves_in(base_directory: Path) -> Mapping[str, Path]:
    """ComfyUI's workflows are only read: it could not open what we would save over them."""
    comfy = base_directory / "user" / "default" / "workflows"
    return {"saved": base_directory / "workflows", "comfy": comfy}


@routes.get("/sfumato/library")
async def list_workflows(request: web.Request) -> web.Response:
    """The latest first."""

    def listing() -> list[dict[str, object]]:
        found = [
            (path.stat().st_mtime, shelf, path.relative_to(folder).as_posix())
            for shelf, folder in request.app[SHELVES].items()
            for path in folder.rglob("[!.]*.json")
            if path.is_file()
        ]
        return [
            {"name": name.removesuffix(".json"), "shelf": shelf, "modified": seconds * 1000}
            for seconds, shelf, name in sorted(found, reverse=True)
        ]

    return web.json_response(await asyncio.to_thread(listing))


@routes.get("/sfumato/library/{shelf:saved|comfy}/{name:.+}")
async def read_workflow(request: web.Request) -> web.Response:
    if not (path := _path(request)).is_file():
        raise web.HTTPNotFound(text="There is no such workflow.")
    data = await asyncio.to_thread(path.read_bytes)
    headers = {"ETag": _version(data), "Cache-Control": "no-store"}
    return web.Response(body=data, content_type="application/json", headers=headers)


@routes.put("/sfumato/library/{shelf:saved}/{name:.+}")
async def save_workflow(request: web.Request) -> web.Response:
    """A file is replaced only if `If-Match` gives its version or `*`, so no tab undoes another."""
    path, data = _path(request), await request.read()
    await asyncio.to_thread(read_bytes, data, request.app[BACKEND].environment.registry)
    # Nothing is awaited from here on, so no other request comes between the look and the write.
    try:
        expected = request.headers.get("If-Match")
        if path.exists() and expected not in ("*", _version(path.read_bytes())):
            raise web.HTTPPreconditionFailed(text="Another version is saved under this name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data, overwrite=True)
    except OSError as error:
        raise FileNameError(f"Cannot save {path.name}: {error.strerror}.") from None
    return web.Response(headers={"ETag": _version(data)})


def _path(request: web.Request) -> Path:
    name = relative_name(request.match_info["name"] + ".json")
    if name.rpartition("/")[2].startswith("."):
        raise FileNameError("A workflow's name cannot be empty or start with a dot.")
    return request.app[SHELVES][request.match_info["shelf"]] / name


def _version(data: bytes) -> str:
    return f'"{hashlib.sha256(data).hexdigest()}"'
