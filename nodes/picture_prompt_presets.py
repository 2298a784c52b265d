"""Finding an IP-Adapter and its picture encoder among the installed files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

from diffusion.control.picture_prompts import ClipVision, IpAdapter, feature_widths
from diffusion.errors import ModelFileError
from diffusion.models import SD1, SDXL, Model
from diffusion.weights.files import WeightsFile
from graph import Choices, Folders, node

from .context import Context
from .picture_prompts import Adapter, load_clip_vision, load_ip_adapter

PRESETS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "LIGHT - SD1.5 only (low strength)": {SD1.name: ("sd15_light_v11", "sd15_light")},
    "STANDARD (medium strength)": {
        SD1.name: ("ip-adapter_sd15",),
        SDXL.name: ("ip-adapter_sdxl_vit-h",),
    },
    "VIT-G (medium strength)": {SD1.name: ("sd15_vit-G",), SDXL.name: ("ip-adapter_sdxl",)},
    "PLUS (high strength)": {SD1.name: ("ip-adapter-plus_sd15",), SDXL.name: ("plus_sdxl_vit-h",)},
    "PLUS FACE (portraits)": {SD1.name: ("plus-face_sd15",), SDXL.name: ("plus-face_sdxl_vit-h",)},
}
"""For each family, how the published files' names end, the best first."""

_PUBLISHED_ENCODERS = re.compile("s32B.b79K|39B.b160k", re.IGNORECASE)


class Loaded(NamedTuple):
    model: Model
    ipadapter: Adapter


def _installed(folders: Folders) -> list[WeightsFile]:
    kinds = ("ipadapter", "clip_vision")
    return [WeightsFile.at(folders.find(k, name)) for k in kinds for name in folders.names(k)]


@node("IPAdapterUnifiedLoader", category="picture_prompts", fingerprint=_installed)
def load_ip_adapter_preset(
    context: Context,
    model: Model,
    preset: Annotated[str, Choices(lambda: PRESETS)] = "STANDARD (medium strength)",
) -> Loaded:
    """Load the IP-Adapter of a kind for this model's family, with the encoder that it needs."""
    adapter = _adapter(context.folders, model, preset)
    for vision in _encoders(context.folders):
        read, given = feature_widths(adapter, vision)
        if read == given:
            return Loaded(model, replace(adapter, vision=vision))
    raise ValueError(
        f"No picture encoder in {context.folders.directory('clip_vision')} fits "
        f"{adapter.recipe.source.name}. Add CLIP {'ViT-bigG' if 'VIT-G' in preset else 'ViT-H'}."
    )


def _adapter(folders: Folders, model: Model, preset: str) -> IpAdapter:
    if not (endings := PRESETS[preset].get(model.family.name)):
        raise ValueError(f"{preset} has no adapter for {model.family.name}. Choose another preset.")
    for ending in endings:
        for name in folders.names("ipadapter"):
            if _letters(PurePosixPath(name).stem).endswith(_letters(ending)):
                return load_ip_adapter(folders.find("ipadapter", name))
    raise ValueError(
        f"No file in {folders.directory('ipadapter')} has a name that ends in {endings[0]}. Add "
        "it, or choose a file with IPAdapterModelLoader."
    )


def _encoders(folders: Folders) -> Iterator[ClipVision]:
    names = folders.names("clip_vision")
    for name in sorted(names, key=lambda name: not _PUBLISHED_ENCODERS.search(name)):
        with suppress(ModelFileError):  # The folder also holds encoders for other models.
            yield load_clip_vision(folders.find("clip_vision", name))


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
