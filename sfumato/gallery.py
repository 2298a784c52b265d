"""What the editor's gallery is told: which files a workflow lacks, and how to get each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from diffusion.annotators.kinds import KINDS, annotate, settings_of
from diffusion.annotators.running import Networks
from graph import Registry
from graph.folders import MissingFileError
from graph.provenance import named_files
from graph.workflow import Workflow
from nodes.annotators import FOLDER, find_weights
from sfumato.folders import DiskFolders
from web.page.gallery import MissingFile


def missing_files(
    registry: Registry, folders: DiskFolders, workflow: Workflow
) -> list[MissingFile]:
    wanted = [*_named(workflow, registry, folders), *_annotator_weights(workflow, folders)]
    return [
        MissingFile(name, str(folders.directory(kind)), folders.download_command(kind, name))
        for kind, name in dict.fromkeys(wanted)
    ]


def _named(
    workflow: Workflow, registry: Registry, folders: DiskFolders
) -> Iterator[tuple[str, str]]:
    """Validation would find the files too, but spends its time on suggesting similar names."""
    for kind, name in named_files(workflow, registry):
        try:
            folders.find(kind, name)
        except MissingFileError:
            yield kind, name
    for node in workflow.nodes.values():
        path = node.inputs.get("path") if node.type == "TrainingData" else None
        if isinstance(path, str) and not (folders.directory("input") / path).exists():
            yield "input", path


class _Asked(Exception):
    """Stops an annotator as it reaches for its network."""


def _annotator_weights(workflow: Workflow, folders: DiskFolders) -> list[tuple[str, str]]:
    """Workflows do not name these files. An annotator does, when it is given a picture."""
    missing = []

    def find(names: Sequence[str]) -> Path:
        try:
            find_weights(folders, names)
        except MissingFileError:
            missing.append((FOLDER, names[-1]))
        raise _Asked

    networks, picture = Networks(cast(Any, None), find), np.zeros((64, 64, 3), np.uint8)
    for node in workflow.nodes.values():
        kind = KINDS.get(str(node.inputs.get("kind"))) if node.type == "Annotator" else None
        if kind and "networks" in settings_of(kind):
            with suppress(_Asked):
                weights = node.inputs.get("weights")
                annotate(picture, kind, networks=networks, weights=weights, resolution=64)
    return missing
