"""Picture files to tensors and back."""

import struct
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from torch import Tensor

MAX_FILE_PIXELS = 2**27
"""Over all frames: 134 megapixels, which take 1.6 GB as floats."""

# Pillow reads more, but hands some formats to other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM", "TGA")
_HEADER_END = 33
"""A PNG's signature and header chunk, after which text may go."""

Pixels = NDArray[np.float32]


class _TooLarge(Exception):
    pass


def read_picture(path: Path, warn: Callable[[str], None]) -> tuple[Tensor, Tensor | None]:
    """Upright RGB frames from 0 to 1, and their opacity if any frame has one."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            frames = _frames(file, path.name, warn)
    except (_TooLarge, Image.DecompressionBombError):
        limit = MAX_FILE_PIXELS // 10**6
        raise ValueError(f"{path.name} has over {limit} megapixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise ValueError(f"{path.name} is not a picture in any of {', '.join(FORMATS)}.") from None
    except (OSError, SyntaxError, EOFError, ValueError, struct.error) as error:
        raise ValueError(f"{path.name} cannot be read: {error}. Copy or save it again.") from error
    colours = torch.from_numpy(np.stack([colour for colour, _ in frames]))
    if all(alpha is None for _, alpha in frames):
        return colours, None
    opaque = np.ones(colours.shape[1:3], np.float32)
    return colours, torch.from_numpy(np.stack([opaque if a is None else a for _, a in frames]))


def to_levels(picture: Tensor) -> NDArray[np.uint8]:
    """Truncated and not rounded, as in ComfyUI."""
    return picture.detach().float().mul(255).clamp_(0, 255).to(torch.uint8).cpu().numpy()


def encode_png(picture: Tensor, text: Mapping[str, str]) -> bytes:
    """One [height, width, channels] picture."""
    # OpenCV's default encoder is over twice as fast as Pillow at level 1, and no larger.
    import cv2

    levels: NDArray[Any] = to_levels(picture)
    if levels.shape[2] > 1:
        order = cv2.COLOR_RGB2BGR if levels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
        levels = cv2.cvtColor(levels, order)
    png = cv2.imencode(".png", levels)[1].tobytes()
    chunks = [_text_chunk(key, value) for key, value in text.items()]
    return b"".join([png[:_HEADER_END], *chunks, png[_HEADER_END:]])


def _text_chunk(key: str, text: str) -> bytes:
    body = b"tEXt" + key.encode("latin-1") + b"\0" + text.encode("latin-1")
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def _frames(
    file: Image.Image, name: str, warn: Callable[[str], None]
) -> list[tuple[Pixels, Pixels | None]]:
    frames: list[tuple[Pixels, Pixels | None]] = []
    pixels = 0
    for frame in ImageSequence.Iterator(file):
        pixels += frame.width * frame.height
        if pixels > MAX_FILE_PIXELS:
            raise _TooLarge
        upright = ImageOps.exif_transpose(frame)
        if frames and frames[0][0].shape[:2] != (upright.height, upright.width):
            warn(f"{name} has frames of other sizes than its first, which are left out.")
        elif upright.mode.startswith(("I", "F")):
            frames.append(_deep_grey(upright, name, warn))
        else:
            frames.append(_eight_bit(upright))
        # A camera's further frames are thumbnails and depth maps.
        if file.format == "MPO":
            break
    return frames


def _eight_bit(frame: Image.Image) -> tuple[Pixels, Pixels | None]:
    mode = "RGBA" if frame.has_transparency_data else "RGB"
    values = np.asarray(frame.convert(mode), np.float32)
    values /= 255
    return values[..., :3], values[..., 3] if mode == "RGBA" else None


def _deep_grey(
    frame: Image.Image, name: str, warn: Callable[[str], None]
) -> tuple[Pixels, Pixels | None]:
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
    alpha = None if key is None else (levels != key).astype(np.float32)
    return np.repeat(grey[..., None], 3, axis=2), alpha
