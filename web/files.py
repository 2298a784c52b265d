"""Uploading and viewing files."""

import asyncio
import io
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from graph.files import write_whole
from graph.folders import MEDIA_KINDS, FileNameError, MissingFileError, relative_name, split_tag
from graph.problems import malformed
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

routes = web.RouteTableDef()


@routes.get("/view")
async def view(request: web.Request) -> web.StreamResponse:
    query = request.query
    path = _find(request, query)
    headers = {"Content-Security-Policy": "sandbox", "Cache-Control": "no-cache"}
    if "preview" in query or query.get("channel") in ("rgb", "a"):
        arguments = path, query.get("preview"), query.get("channel")
        body, content_type = await asyncio.to_thread(_converted, *arguments)
        return web.Response(body=body, content_type=content_type, headers=headers)
    headers["Content-Type"] = PICTURE_TYPES.get(path.suffix.lower(), "application/octet-stream")
    if path.suffix.lower() not in PICTURE_TYPES:
        headers["Content-Disposition"] = "attachment"
    return web.FileResponse(path, headers=headers)


@routes.post("/upload/image")
async def upload_image(request: web.Request) -> web.Response:
    return await _upload(request, lambda form, data: data)


@routes.post("/upload/mask")
async def upload_mask(request: web.Request) -> web.Response:
    """Stores a copy of the picture at `original_ref`, with the upload's alpha."""

    def masked(form: Mapping[str, Any], data: bytes) -> bytes:
        original = parse_object((field(form, "original_ref", str) or "").encode())
        return _with_alpha(_find(request, original), data)

    return await _upload(request, masked)


async def _upload(
    request: web.Request, content: Callable[[Mapping[str, Any], bytes], bytes]
) -> web.Response:
    try:
        form = await request.post()
    except (ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError):
        raise malformed("The form cannot be read. Send multipart/form-data.") from None
    if not isinstance(file := form.get("image"), web.FileField):
        raise malformed('Send the file in a form field called "image".')
    kind = _kind(field(form, "type", str) or "input")
    name = _joined(field(form, "subfolder", str) or "", file.filename)
    path = request.app[BACKEND].environment.folders.directory(kind) / name
    overwrite = form.get("overwrite") in ("true", "1")
    try:
        path = await asyncio.to_thread(
            lambda: _store(path, content(form, file.file.read()), overwrite)
        )
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise FileNameError(f"{name!r} clashes with a file or folder. Use another name.") from None
    except OSError as error:
        raise web.HTTPInsufficientStorage(text=f"Cannot store it: {error.strerror}.") from None
    finally:
        file.file.close()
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


def _upright(source: Path | io.BytesIO) -> Image.Image:
    with Image.open(source, formats=["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"]) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip a 16-bit depth map to white, and a floating-point one to black.
        scale = 255 if picture.mode == "F" else 255 / 65535
        picture = picture.convert("F").point(lambda level: level * scale + 0.5).convert("L")
    return picture.convert("RGBA")


def _with_alpha(original: Path, mask: bytes) -> bytes:
    buffer, text = io.BytesIO(), PngInfo()
    try:
        picture, alpha = _upright(original), _upright(io.BytesIO(mask)).getchannel("A")
        picture.putalpha(alpha.resize(picture.size))
        for key, value in picture.info.items():
            if isinstance(value, str):
                text.add_text(str(key), value)
        picture.save(buffer, "PNG", pnginfo=text, compress_level=1)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise malformed("The mask or its original is not a picture that can be read.") from None
    return buffer.getvalue()


def _converted(path: Path, preview: str | None, channel: str | None) -> tuple[bytes, str]:
    """`preview` is a format and a quality, as in "webp;90"."""
    wanted, _, quality = (preview or "").partition(";")
    file_format = "png" if preview is None else "jpeg" if wanted == "jpeg" else "webp"
    buffer = io.BytesIO()
    try:
        picture = _upright(path)
        if channel == "a":
            alpha, picture = picture.getchannel("A"), Image.new("RGBA", picture.size)
            picture.putalpha(alpha)
        if channel == "rgb" or file_format == "jpeg":
            picture = picture.convert("RGB")
        picture.save(buffer, file_format, quality=min(int(quality or 90), 100))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise malformed("The file cannot be converted in that way.") from None
    return buffer.getvalue(), f"image/{file_format}"
