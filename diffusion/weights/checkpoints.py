"""Recognising a checkpoint from its header."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from diffusion.models import SD2, Family, Model, Vae
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe
from diffusion.sampling.levels import Prediction
from diffusion.text.encoder import Clip
from diffusion.weights.clips import find_clip
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import refuse_unsupported, unsupported, wrong_kind
from diffusion.weights.names import from_diffusers_unet
from diffusion.weights.parts import Absent, Part, as_stored, find_part
from diffusion.weights.traits import Traits
from diffusion.weights.unets import read_family, read_unet_config
from diffusion.weights.uvits import find_uvit
from diffusion.weights.vaes import find_vae

UNET_PREFIX = "model.diffusion_model."
V_MARKER = "v_pred"
ZERO_SNR_MARKER = "ztsnr"

_PLACES = ((UNET_PREFIX, as_stored), ("", as_stored), ("", from_diffusers_unet))
_UNSUPPORTED = {
    "^edm_mean$": "a Playground 2.5 model",
    r"^edm_vpred\.": "a CosXL model",
    r"\.time_stack\.|\.temporal_": "a video model",
    r"cond_proj\.weight$": "a model that embeds its guidance scale",
}
_UNSUPPORTED_INPUTS = {5: "a depth-to-image model", 7: "an upscaler"}

# SD2's two kinds agree in every shape. ComfyUI tells them apart by the spread of this bias.
_TELLING_BIAS = "output_blocks.11.1.transformer_blocks.0.norm1.bias"
_V_SPREAD = 0.09


class Checkpoint(NamedTuple):
    model: Model
    clip: Clip
    vae: Vae


def find_unet(file: WeightsFile) -> Model | None:
    part = find_part(file, _PLACES, "output_blocks.0.0.in_layers.0.weight")
    if part is None:
        return None
    refuse_unsupported(file, _UNSUPPORTED)
    traits = Traits.of(file)
    family = read_family(part, traits)
    config = read_unet_config(part, family, traits)
    channels = config.in_channels
    if channels not in (config.out_channels, 2 * config.out_channels, 2 * config.out_channels + 1):
        raise unsupported(file, _UNSUPPORTED_INPUTS.get(channels, f"a {channels}-channel model"))
    levels = traits.levels(_prediction(part, family), ZERO_SNR_MARKER in file.shapes)
    return Model(Recipe(config, part), family, levels)


DENOISERS: tuple[Callable[[WeightsFile], Model | None], ...] = (find_uvit, find_unet)
"""One function for each architecture. It returns None for the files of the others."""


def load_checkpoint(file: WeightsFile) -> Checkpoint:
    """Recipes for a file's networks. One that the file lacks is an error only when it is used."""
    model, clip, vae = checkpoint = _recognised(file)
    if Traits.of(file).prediction or not settings_say_v(file.path):
        return checkpoint
    return Checkpoint(replace(model, levels=replace(model.levels, prediction="v")), clip, vae)


@lru_cache(maxsize=64)
def _recognised(file: WeightsFile) -> Checkpoint:
    model = next(filter(None, (find(file) for find in DENOISERS)), None)
    if model is None:
        raise wrong_kind(file, "a checkpoint that can be loaded")
    no_vae = Absent(file.name, f"{file.name} has no VAE. Add a VAELoader, and take `vae` from it.")
    vae = find_vae(file) or Vae(Recipe(VaeConfig(), no_vae))
    return Checkpoint(model, find_clip(file, model.family), vae)


def prediction_doubt(file: WeightsFile, model: Model) -> str | None:
    """What to tell the user if the kind of prediction rests on a guess or on a description."""
    source = model.recipe.source
    if is_only_described_as_v(file):
        reason = "its metadata or YAML file says so"
    elif isinstance(source, Part) and _must_guess(source, model.family):
        reason = "SD2 files do not say"
    else:
        return None
    return (
        f"{file.name} was taken to predict {model.levels.prediction}: {reason}. "
        "If pictures come out wrong, choose the other kind with ModelSamplingDiscrete."
    )


def is_only_described_as_v(file: WeightsFile) -> bool:
    """By its metadata or its YAML file, either of which a merge can inherit by mistake."""
    if V_MARKER in file.shapes or Traits.of(file).prediction:
        return False
    return _stated_prediction(file) == "v" or settings_say_v(file.path)


def _must_guess(part: Part, family: Family) -> bool:
    is_stated = _stated_prediction(part.file)
    is_plain = part.size("input_blocks.0.0.weight", 1) == 4
    return family.name == SD2.name and is_plain and _TELLING_BIAS in part.shapes and not is_stated


def _prediction(part: Part, family: Family) -> Prediction:
    if _must_guess(part, family):
        return "v" if part.open()[_TELLING_BIAS].float().std(correction=0) > _V_SPREAD else "eps"
    return _stated_prediction(part.file) or "eps"


def _stated_prediction(file: WeightsFile) -> Prediction | None:
    if V_MARKER in file.shapes:
        return "v"
    says_v = file.metadata.get("modelspec.prediction_type") == "v"
    return Traits.of(file).prediction or ("v" if says_v else None)


def settings_say_v(checkpoint: Path) -> bool:
    """Some models are published with a YAML file of their own name, which alone tells."""
    return (read_settings(checkpoint.with_suffix(".yaml")) or {}).get("parameterization") == "v"


def read_settings(path: Path) -> dict[str, Any] | None:
    """The `model: params:` of the YAML file that a checkpoint was published with, if it is one."""
    try:
        return dict(yaml.safe_load(path.read_bytes())["model"]["params"])
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return None
