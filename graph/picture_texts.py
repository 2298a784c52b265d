"""The texts that a saved picture carries, read without decoding its pixels."""

import io
import struct
import zlib
from collections.abc import Collection, Iterator

from PIL import Image

from graph.problems import malformed

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_MAX_CHUNKS = 100_000
_MAX_TEXT_BYTES = 100 * 2**20


def is_picture(data: bytes) -> bool:
    is_webp = data.startswith(b"RIFF") and data[8:12] == b"WEBP"
    return is_webp or data.startswith((b"\x89PNG", b"\xff\xd8\xff"))


def texts_in(data: bytes, keys: Collection[str]) -> dict[str, bytes]:
    """From a PNG's text chunks, or the `key:text` entries in the EXIF of a WebP or a JPEG."""
    try:
        return _png_texts(data, keys) if data.startswith(b"\x89PNG") else _exif_texts(data, keys)
    except (
        OSError,
        ValueError,
        SyntaxError,
        struct.error,
        zlib.error,
        Image.DecompressionBombError,
    ):
        raise malformed("The picture is damaged or too large to read.") from None


def _png_texts(data: bytes, keys: Collection[str]) -> dict[str, bytes]:
    """Pillow skips ComfyUI's `comf` chunks, and reads text after the pixels only with them."""
    texts = {}
    for kind, body in _chunks(data):
        key, _, text = body.partition(b"\0")
        if (name := key.decode("latin-1")) not in keys or name in texts:
            continue
        if kind == b"iTXt":
            _, _, content = text[2:].split(b"\0", 2)
            texts[name] = _inflated(content) if text.startswith(b"\1") else content
        else:
            texts[name] = (
                (_inflated(text[1:]) if kind == b"zTXt" else text).decode("latin-1").encode()
            )
    return texts


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    place = len(_PNG_SIGNATURE)
    for _ in range(_MAX_CHUNKS):
        length, kind = struct.unpack_from(">I4s", data, place)
        if kind == b"IEND":
            return
        if kind in (b"tEXt", b"zTXt", b"iTXt", b"comf"):
            yield kind, data[place + 8 : place + 8 + length]
        place += length + 12


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _MAX_TEXT_BYTES)


def _exif_texts(data: bytes, keys: Collection[str]) -> dict[str, bytes]:
    with Image.open(io.BytesIO(data), formats=["WEBP", "JPEG"]) as picture:
        entries = [value for value in picture.getexif().values() if isinstance(value, str)]
    # Pillow reads EXIF text as Latin-1, so this gives back the bytes that were written.
    pairs = (entry.partition(":") for entry in entries)
    return {key.lower(): text.encode("latin-1") for key, _, text in pairs if key.lower() in keys}
