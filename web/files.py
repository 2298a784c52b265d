"""Uploading and viewing files."""

import asyncio
import itertools
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from graph.files import stamp, write_whole
from graph.folders import MEDIA_KINDS, FileNameError, MissingFileError, relative_name, split_tag
from graph.problems import malformed
from web import pictures
from web.backend import BACKEND
from web.requests import field, parse_object

PICTURE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
    ".gif": "image/gif",
    ".bmp": "image/bmp",
    ".avif": "image/avif",
}
"""Anything else, HTML and SVG above all, is served as a download and never as a page."""

Form = Mapping[str, Any]
Result = TypeVar("Result")

_CONVERTER = web.AppKey("converter", ThreadPoolExecutor)
routes = web.RouteTableDef()


async def run_converter(app: web.Application) -> AsyncIterator[None]:
    """Few threads, so that a page of large pictures fills neither the memory nor asyncio's own."""
    pool = app[_CONVERTER] = ThreadPoolExecutor(2, "converter")
    yield
    pool.shutdown(wait=False, cancel_futures=True)


@routes.get("/view")
async def view(request: web.Request) -> web.StreamResponse:
    query = request.query
    path, max_side = _find(request, query), _max_side(query)
    media_type = PICTURE_TYPES.get(path.suffix.lower())
    headers = {"Content-Security-Policy": "sandbox", "Cache-Control": "no-cache"}
    is_converted = "preview" in query or query.get("channel") in ("rgb", "a")
    if max_side:
        width, height, has_alpha = await asyncio.to_thread(pictures.outline, path)
        headers["X-Picture"] = json.dumps({"width": width, "height": height, "alpha": has_alpha})
        is_converted |= max(width, height) > max_side or not media_type
    if is_converted:
        version = headers["ETag"] = f'"{hash(stamp(path)):x}"'
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304, headers=headers)
        how = query.get("preview"), query.get("channel"), max_side
        body, media_type = await _convert(request, lambda: pictures.converted(path, *how))
        return web.Response(body=body, content_type=media_type, headers=headers)
    headers["Content-Type"] = media_type or "application/octet-stream"
    if not media_type:
        headers["Content-Disposition"] = "attachment"
    return web.FileResponse(path, headers=headers)


@routes.post("/upload/image")
async def upload_image(request: web.Request) -> web.Response:
    async def unchanged(form: Form, data: bytes) -> bytes:
        return data

    return await _upload(request, unchanged)


@routes.post("/upload/mask")
async def upload_mask(request: web.Request) -> web.Response:
    """Stores a copy of the picture at `original_ref`, under any `ink`, with the upload's alpha."""

    async def painted(form: Form, mask: bytes) -> bytes:
        original = _find(request, parse_object((field(form, "original_ref", str) or "").encode()))
        ink = (await _read(form, "ink"))[1] if "ink" in form else None
        return await _convert(request, lambda: pictures.painted(original, mask, ink))

    return await _upload(request, painted)


def _convert(request: web.Request, work: Callable[[], Result]) -> Awaitable[Result]:
    return asyncio.get_running_loop().run_in_executor(request.app[_CONVERTER], work)


def _max_side(query: Mapping[str, str]) -> int | None:
    if (text := query.get("max_side")) is None:
        return None
    if not (re.fullmatch(r"[1-9][0-9]{0,4}", text) and int(text) <= pictures.MAX_SIDE):
        raise malformed(f'"max_side" must be a whole number from 1 to {pictures.MAX_SIDE}.')
    return int(text)


async def _read(form: Form, name: str) -> tuple[str, bytes]:
    if not isinstance(file := form.get(name), web.FileField):
        raise malformed(f'Send the file in a form field called "{name}".')
    with file.file:
        return file.filename, await asyncio.to_thread(file.file.read)


async def _upload(
    request: web.Request, content: Callable[[Form, bytes], Awaitable[bytes]]
) -> web.Response:
    try:
        form = await request.post()
    except (ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError):
        raise malformed("The form cannot be read. Send multipart/form-data.") from None
    filename, data = await _read(form, "image")
    kind = _kind(field(form, "type", str) or "input")
    name = _joined(field(form, "subfolder", str) or "", filename)
    path = request.app[BACKEND].environment.folders.directory(kind) / name
    overwrite = form.get("overwrite") in ("true", "1")
    try:
        path = await asyncio.to_thread(_store, path, await content(form, data), overwrite)
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise FileNameError(f"{name!r} clashes with a file or folder. Use another name.") from None
    except OSError as error:
        raise web.HTTPInsufficientStorage(text=f"Cannot store it: {error.strerror}.") from None
    subfolder = name.rpartition("/")[0]
    return web.json_response({"name": path.name, "subfolder": subfolder, "type": kind})


def _find(request: web.Request, fields: Mapping[str, Any]) -> Path:
    filename, tag = split_tag(field(fields, "filename", str) or "")
    name = _joined(field(fields, "subfolder", str) or "", filename)
    kind = _kind(field(fields, "type", str) or "output")
    return found(request, tag or kind, name)


def found(request: web.Request, kind: str, name: str) -> Path:
    """The file, or else a 404 that names none of the server's folders."""
    try:
        return request.app[BACKEND].environment.folders.find(kind, name)
    except MissingFileError:
        raise web.HTTPNotFound(text="There is no such file.") from None


def _kind(kind: str) -> str:
    if kind not in MEDIA_KINDS:
        raise malformed(f'"type" must be one of {", ".join(MEDIA_KINDS)}.')
    return kind


def _joined(subfolder: str, filename: str) -> str:
    if not (filename := relative_name(filename)):
        raise FileNameError("A file name is required.")
    return "/".join(filter(None, [relative_name(subfolder), filename]))


def _store(path: Path, data: bytes, overwrite: bool) -> Path:
    """A file with the same bytes is left untouched, so results made from it stay cached."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name, copies = path, itertools.count(1)
    while not (name.is_file() and name.stat().st_size == len(data) and name.read_bytes() == data):
        try:
            if overwrite or not name.exists():
                write_whole(name, data, overwrite=overwrite)
                break
        except FileExistsError:
            pass  # Another upload took the name first.
        name = path.with_name(relative_name(f"{path.stem} ({next(copies)}){path.suffix}"))
    return name
