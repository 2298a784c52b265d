"""Telling later which model files made a picture."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from graph.definition import Registry
from graph.files import Stamp, stamp
from graph.folders import MEDIA_KINDS, FileNameError, Folders, relative_name
from graph.workflow import Workflow

SAMPLES = 64
SAMPLE_BYTES = 2**14


def model_hashes(workflow: Workflow, registry: Registry, folders: Folders) -> dict[str, str]:
    """By `kind/name`, for each model that a node's input names."""
    hashes = {}
    for kind, name in set(model_names(workflow, registry)):
        with suppress(FileNameError, OSError):
            path = folders.find(kind, name)
            hashes[f"{kind}/{relative_name(name)}"] = _sampled_hash(path, stamp(path))
    return dict(sorted(hashes.items()))


def model_names(workflow: Workflow, registry: Registry) -> Iterator[tuple[str, str]]:
    return (file for file in named_files(workflow, registry) if file[0] not in MEDIA_KINDS)


def named_files(workflow: Workflow, registry: Registry) -> Iterator[tuple[str, str]]:
    """The kind and the name of each file in the inputs of the nodes that are switched on."""
    for node in workflow.nodes.values():
        definition = None if node.mode else registry.get(node.type)
        for name, port in definition.inputs.items() if definition else ():
            value = node.inputs.get(name, port.default)
            if port.folder and isinstance(value, str):
                yield port.folder, value


@lru_cache(maxsize=1024)
def _sampled_hash(path: Path, version: Stamp) -> str:
    """Of the size and of evenly spread pieces. Hashing all of 7 GB would delay a picture."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(SAMPLES):
            file.seek(max(size - SAMPLE_BYTES, 0) * index // (SAMPLES - 1))
            digest.update(file.read(SAMPLE_BYTES))
    return f"sampled-sha256:{digest.hexdigest()}"
