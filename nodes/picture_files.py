"""Picture files to tensors and back."""

import struct
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError
from torch import Tensor

from diffusion.pixels import Array, strips, to_levels
from graph.files import PICTURE_FORMATS

MAX_FILE_PIXELS = 2**27
"""Over all frames: 134 megapixels, which take 1.6 GB as floats."""

_HEADER_END = 33
"""A PNG's signature and header chunk, after which text may go."""


class _TooLarge(Exception):
    pass


def read_frames(path: Path, warn: Callable[[str], None]) -> list[Array]:
    """Upright, as [height, width, grey, RGB or RGBA]: bytes, or floats up to 1 from deep files."""
    try:
        with Image.open(path, formats=PICTURE_FORMATS) as file:
            return _frames(file, path.name, warn)
    except (_TooLarge, Image.DecompressionBombError):
        limit = MAX_FILE_PIXELS // 10**6
        raise ValueError(f"{path.name} has over {limit} megapixels. Scale it down.") from None
    except UnidentifiedImageError:
        formats = ", ".join(PICTURE_FORMATS)
        raise ValueError(f"{path.name} is not a picture in any of {formats}.") from None
    except (OSError, SyntaxError, EOFError, ValueError, struct.error) as error:
        raise ValueError(f"{path.name} cannot be read: {error}. Copy or save it again.") from error


def encode_png(picture: Tensor, text: Mapping[str, str]) -> bytes:
    """One [height, width, channels] picture."""
    levels: Array = to_levels(picture)
    if (channels := levels.shape[2]) > 1:
        order = cv2.COLOR_RGB2BGR if channels == 3 else cv2.COLOR_RGBA2BGRA
        for rows in strips(*levels.shape[:2]):
            levels[rows] = cv2.cvtColor(levels[rows], order)
    # OpenCV's default encoder is over twice as fast as Pillow at level 1, and no larger.
    png = cv2.imencode(".png", levels)[1].data
    chunks = [_text_chunk(key, value) for key, value in text.items()]
    return b"".join([png[:_HEADER_END], *chunks, png[_HEADER_END:]])


def _text_chunk(key: str, text: str) -> bytes:
    body = b"tEXt" + key.encode("latin-1") + b"\0" + text.encode("latin-1")
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def _frames(file: Image.Image, name: str, warn: Callable[[str], None]) -> list[Array]:
    frames: list[Array] = []
    pixels = 0
    for frame in ImageSequence.Iterator(file):
        pixels += frame.width * frame.height
        if pixels > MAX_FILE_PIXELS:
            raise _TooLarge
        frame.load()  # This turns a TIFF upright, and finds a PNG's late tags.
        is_turned = frame.getexif().get(ExifTags.Base.Orientation, 1) != 1
        upright = ImageOps.exif_transpose(frame) if is_turned else frame
        if frames and frames[0].shape[:2] != (upright.height, upright.width):
            warn(f"{name} has frames of other sizes than its first, which are left out.")
        elif upright.mode.startswith(("I", "F")):
            frames.append(_deep_grey(upright, name, warn))
        else:
            frames.append(_eight_bit(upright))
        # A camera's further frames are thumbnails and depth maps.
        if file.format == "MPO":
            break
    return frames


def _eight_bit(frame: Image.Image) -> Array:
    """In strips, since Pillow would make three whole copies."""
    mode = "RGBA" if frame.has_transparency_data else "L" if frame.mode == "L" else "RGB"
    levels = np.empty((frame.height, frame.width, len(mode)), np.uint8)
    for rows in strips(frame.height, frame.width):
        strip = frame.crop((0, rows.start, frame.width, rows.stop)).convert(mode)
        levels[rows] = np.atleast_3d(np.asarray(strip))
    return levels


def _deep_grey(frame: Image.Image, name: str, warn: Callable[[str], None]) -> Array:
    """16-bit, 32-bit and floating-point greys, which Pillow's own conversion would clip."""
    levels = np.asarray(frame, np.float32)
    if not np.isfinite(levels).all():
        raise ValueError("some values are not finite numbers")
    white = 1 if frame.mode == "F" else 65535
    low, high = float(levels.min()), float(levels.max())
    if low >= 0 and high <= white:
        grey = levels / white
    else:
        warn(f"{name} has values from {low:g} to {high:g}, which were scaled to black and white.")
        grey = (levels - low) / (high - low or 1)
    key = frame.info.get("transparency")
    return grey[..., None] if key is None else np.stack([grey, grey, grey, levels != key], axis=2)
