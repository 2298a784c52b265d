"""Values as packs know them, and back."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from diffusion.latent import Latent
from graph import SavedFile
from graph.folders import MEDIA_KINDS, FileNameError, relative_name
from graph.ports import ANY

from ..copies import copied


@dataclass(frozen=True)
class ExecutionBlocker:
    """In place of an output, it skips all that follows."""

    message: str | None = None


def to_pack(value: Any) -> Any:
    """A copy. Models and conditionings stay our own objects, which a pack can only pass on."""
    if isinstance(value, list):
        return [to_pack(item) if isinstance(item, Latent) else copied(item) for item in value]
    if not isinstance(value, Latent):
        return copied(value)
    fields = {
        "samples": value.samples,
        "noise_mask": None if value.noise_mask is None else value.noise_mask[:, None],
        "batch_index": value.batch_indices and list(value.batch_indices),
        "drawn_among": value.drawn_among,
    }
    return {name: copied(part) for name, part in fields.items() if part is not None}


def from_pack(value: Any, port_type: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, torch.Tensor) and port_type in ("IMAGE", "MASK"):
        return value.cpu()
    match value:
        case {"samples": torch.Tensor() as samples} if port_type in ("LATENT", ANY):
            mask, indices = value.get("noise_mask"), value.get("batch_index")
            return Latent(
                samples.cpu(),
                None if mask is None else mask.reshape(-1, *mask.shape[-2:]).cpu(),
                tuple(indices) if indices else None,
                value.get("drawn_among"),
            )
    return value


def shown_items(items: Any) -> list[object]:
    """One entry of a node's `ui`, as JSON values and the files that it names."""
    text = json.dumps(list(items), default=str)
    return [_file_or_value(item) for item in json.loads(text, parse_constant=lambda _: None)]


def _file_or_value(item: Any) -> object:
    match item:
        case {"filename": str(name), "subfolder": str(subfolder), "type": kind, **rest}:
            # A file outside our folders is not ours to watch, or to fetch from a worker.
            with suppress(FileNameError):
                if kind in MEDIA_KINDS and not rest:
                    return SavedFile(relative_name(name), relative_name(subfolder), kind)
    return item
