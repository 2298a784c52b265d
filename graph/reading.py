"""From the bytes of any file that holds a workflow to a `Workflow`."""

import io
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from PIL import Image

from graph.comfy.api import from_prompt
from graph.definition import Registry
from graph.problems import WorkflowError, brief, malformed
from graph.workflow import Workflow, from_document

MAX_FILE_BYTES = 100 * 2**20
MAX_DEPTH = 64
PNG_KEY = "sfumato"
"""The text chunk in which a saved picture carries its workflow."""


def read_file(path: Path, registry: Registry) -> Workflow:
    with path.open("rb") as file:
        return read_bytes(file.read(MAX_FILE_BYTES + 1), registry)


def read_bytes(data: bytes, registry: Registry) -> Workflow:
    if len(data) > MAX_FILE_BYTES:
        raise malformed(f"The file is over {MAX_FILE_BYTES >> 20} MB, too large for a workflow.")
    text = _text_in_png(data) if data.startswith(b"\x89PNG") else data
    return read_document(parse_json(text), registry)


def read_document(document: Any, registry: Registry) -> Workflow:
    """Read parsed JSON in whichever format it has."""
    if not isinstance(document, dict):
        raise malformed(f"A workflow is a JSON object, not {brief(document)}.")
    if is_ours(document):
        return from_document(document)
    if isinstance(document.get("nodes"), list):
        raise malformed("This is ComfyUI's editor format. Save it there with Export (API).")
    if isinstance(document.get("nodes"), dict) and "class_type" not in document["nodes"]:
        raise malformed('The workflow has no format version. Add "sfumato": 1 at its top.')
    return from_prompt(document, registry)


def is_ours(document: dict[str, Any]) -> bool:
    # In ComfyUI's format, "sfumato" could be the id of a node.
    return not isinstance(document.get("sfumato", {}), dict)


def parse_json(data: bytes | str) -> Any:
    """NaN and infinities, which real files hold, become None so that we never write them."""
    too_deep = malformed(f"The JSON is nested over {MAX_DEPTH} levels deep.")
    try:
        document = json.loads(
            data, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_unique
        )
    except RecursionError:
        raise too_deep from None
    except WorkflowError:
        raise
    except UnicodeDecodeError:
        raise malformed("This is not Unicode text. Give JSON saved as UTF-8, or a PNG.") from None
    except ValueError as error:
        raise malformed(f"This is not valid JSON. {error}.") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return document
    raise too_deep


def _finite(digits: str) -> float | None:
    number = float(digits)
    return number if math.isfinite(number) else None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise malformed(f"The key {brief(key)} appears twice in one object. Rename or remove one.")
    return merged


def _text_in_png(data: bytes) -> str:
    try:
        chunks = Image.open(io.BytesIO(data), formats=["PNG"]).info
    except (OSError, ValueError, Image.DecompressionBombError):
        raise malformed("The PNG is damaged or too large to read.") from None
    if text := chunks.get(PNG_KEY) or chunks.get("prompt"):
        return str(text)
    raise malformed("The picture carries no workflow. Many sites and editors strip it.")
