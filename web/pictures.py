"""Picture files as a browser needs them: upright, reduced, split into channels or painted over."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from graph.files import PICTURE_FORMATS
from graph.problems import malformed

MAX_SIDE = 16383
"""The most that WebP holds."""

_SIDEWAYS = (5, 6, 7, 8)


class Outline(NamedTuple):
    """Of the upright picture."""

    width: int
    height: int
    has_alpha: bool


def outline(path: Path) -> Outline:
    """Decodes no pixels."""
    with _opened(path) as file:
        # A PNG's own `getexif` decodes it, in case the tags come last, which no camera does.
        turn = Image.Image.getexif(file).get(ExifTags.Base.Orientation)
        width, height = file.size
        # Pillow gives a TIFF's size upright already.
        if turn in _SIDEWAYS and file.format != "TIFF":
            width, height = height, width
        return Outline(width, height, file.has_transparency_data)


def converted(
    path: Path, preview: str | None, channel: str | None, max_side: int | None
) -> tuple[bytes, str]:
    """The bytes and their media type. `preview` is a format and a quality, as in "webp;90"."""
    wanted, _, quality = (preview or "").partition(";")
    is_exact = preview is None and channel in ("rgb", "a")
    file_format = "png" if is_exact else "jpeg" if wanted == "jpeg" else "webp"
    with _opened(path) as file:
        if max_side:
            scale = max_side / max(file.size)
            file.draft(None, (int(file.width * scale) or 1, int(file.height * scale) or 1))
        has_alpha = file.has_transparency_data and channel != "rgb" and file_format != "jpeg"
        picture = _upright(file, "RGBA" if has_alpha or channel == "a" else "RGB")
        if channel == "a":
            picture = picture.getchannel("A")
        if max_side:
            picture.thumbnail((max_side, max_side), reducing_gap=1)
        if channel == "a":
            alpha, picture = picture, Image.new("RGBA", picture.size)
            picture.putalpha(alpha)
        if file_format == "jpeg":
            picture = picture.convert("RGB")
        quickly = {"compress_level": 1, "method": 0, "quality": min(int(quality or 90), 100)}
        picture.save(buffer := io.BytesIO(), file_format, **quickly)
    return buffer.getvalue(), f"image/{file_format}"


def painted(original: Path, mask: bytes, ink: bytes | None) -> bytes:
    """A PNG of the original under the ink, with the mask's alpha."""
    with _opened(original) as file:
        picture = _upright(file, "RGB")

        def layer(data: bytes) -> Image.Image:
            with _opened(io.BytesIO(data)) as upload:
                return _upright(upload, "RGBA")

        if ink is not None:
            strokes = layer(ink).resize(picture.size)
            picture.paste(strokes, mask=strokes)
            del strokes
        picture.putalpha(layer(mask).getchannel("A").resize(picture.size))
        text = PngInfo()
        for key, value in picture.info.items():
            if isinstance(value, str):
                text.add_text(str(key), value)
        picture.save(buffer := io.BytesIO(), "PNG", pnginfo=text, compress_level=1)
    return buffer.getvalue()


@contextmanager
def _opened(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    try:
        with Image.open(source, formats=PICTURE_FORMATS) as file:
            yield file
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        name = source.name if isinstance(source, Path) else "The upload"
        raise malformed(f"{name} is not a picture that can be converted in that way.") from None


def _upright(picture: Image.Image, mode: str) -> Image.Image:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip a 16-bit depth map to white, and a floating-point one to black.
        scale = 255 if picture.mode == "F" else 255 / 65535
        picture = picture.convert("F").point(lambda level: level * scale + 0.5).convert("L")
    picture = picture.convert(mode)
    picture.info.pop("transparency", None)  # A key colour would outlive the alpha, as holes.
    return picture
