"""ComfyUI's folder layout, and its `extra_model_paths.yaml`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from graph.folders import MEDIA_KINDS
from sfumato.settings import expanded

MODEL_KINDS = (
    "annotators",
    "checkpoints",
    "clip_vision",
    "configs",
    "controlnet",
    "diffusion_models",
    "embeddings",
    "freecontrol",
    "ipadapter",
    "loras",
    "text_encoders",
    "upscale_models",
    "vae",
    "vae_approx",
)
OTHER_NAMES = {"clip": "text_encoders", "unet": "diffusion_models", "t2i_adapter": "controlnet"}
PACK_FOLDERS = {"annotators": "custom_nodes/comfyui_controlnet_aux/ckpts"}


class ExtraPath(NamedTuple):
    kind: str
    folder: Path
    is_default: bool
    """It is searched before the others, and gets new files."""


def standard_paths(base: Path, kind: str) -> list[Path]:
    names = [kind, *(name for name, meaning in OTHER_NAMES.items() if meaning == kind)]
    packs = [base / PACK_FOLDERS[kind]] if kind in PACK_FOLDERS else []
    return [*(base / "models" / name for name in names), *packs]


def read_extra_paths(file: Path) -> Iterator[ExtraPath]:
    try:
        with file.open("rb") as stream:
            sections = yaml.safe_load(stream) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(sections, dict) or not all(
        isinstance(section, dict | None) for section in sections.values()
    ):
        raise ValueError(f"{file} must hold named sections, each of `kind: path` lines.")
    for section in filter(None, sections.values()):
        base = file.absolute().parent / _expanded(str(section.get("base_path") or ""))
        for kind, lines in section.items():
            # As in ComfyUI, pictures stay where they are. A `temp` named here would be pruned.
            if kind in ("base_path", "is_default", *MEDIA_KINDS) or lines is None:
                continue
            for line in map(str, lines) if isinstance(lines, list) else str(lines).splitlines():
                if line.strip():
                    folder = base / _expanded(line.strip())
                    is_default = bool(section.get("is_default"))
                    yield ExtraPath(OTHER_NAMES.get(kind, str(kind)), folder, is_default)


def _expanded(path: str) -> Path:
    return expanded(os.path.expandvars(path))
