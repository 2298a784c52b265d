"""From the bytes of any file that holds a workflow to a `Workflow`."""

import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from graph.comfy.api import from_prompt
from graph.comfy.editor import EditorFile, is_editor_file
from graph.definition import Registry
from graph.modes import active_nodes
from graph.picture_texts import is_picture, texts_in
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
    if not data:
        raise malformed("The file is empty. Save or send the workflow again.")
    if is_picture(data):
        return _read_picture(data, registry)
    return read_document(parse_json(data), registry)


def read_document(document: Any, registry: Registry) -> Workflow:
    """Read parsed JSON in whichever format it has."""
    if not isinstance(document, dict):
        raise malformed(f"A workflow is a JSON object, not {brief(document)}.")
    if is_ours(document):
        return from_document(document)
    if is_editor_file(document):
        return EditorFile(document, registry).workflow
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


def _read_picture(data: bytes, registry: Registry) -> Workflow:
    """Ours comes first, then the file of ComfyUI's editor, and then the prompt that it sent."""
    texts = texts_in(data, (PNG_KEY, "workflow", "prompt", "parameters"))
    if PNG_KEY in texts:
        return read_document(parse_json(texts[PNG_KEY]), registry)
    if "prompt" not in texts:
        if "workflow" in texts:
            return read_document(parse_json(texts["workflow"]), registry)
        if "parameters" in texts:
            raise malformed("The picture carries settings from the A1111 web UI, not a workflow.")
        raise malformed("The picture carries no workflow. Many sites and editors strip it.")
    sent = parse_json(texts["prompt"])
    ran = read_document(sent, registry)
    with suppress(WorkflowError):
        document = parse_json(texts.get("workflow", "null"))
        if isinstance(document, dict) and is_editor_file(document):
            drawn = EditorFile(document, registry, sent).workflow
            # Some packs act in the browser, and only the prompt shows what they made of it.
            active = active_nodes(drawn, registry).items()
            if all(node.type in registry or key in ran.nodes for key, node in active):
                return drawn
    return ran
