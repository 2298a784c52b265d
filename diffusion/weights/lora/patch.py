"""Fitting a LoRA to a model and its text encoders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import sqrt
from typing import NamedTuple

from torch import Tensor, nn

from diffusion.errors import ModelFileError
from diffusion.models import Family, Model
from diffusion.recipe import Config, Edit, Network_co, Recipe
from diffusion.text.encoder import Clip
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import wrong_kind
from diffusion.weights.lora.algebra import change_shape, matrix_shape, merge, rank
from diffusion.weights.lora.layers import TEXT_ENCODERS, UNET, Layer, LoraFile, read_layers
from diffusion.weights.names import diffusers_names
from diffusion.weights.parts import Absent, expected_shapes
from diffusion.weights.unets import FAMILY_BY_TEXT_WIDTH

_FIRST_CONVOLUTION = "input_blocks.0.0.weight"


class Fit(NamedTuple):
    """How a LoRA's layers meet one network's keys."""

    layers: dict[str, Layer]
    misshapen: list[str]


@dataclass(frozen=True)
class LoraPatch:
    """A `Patch`: the layers that a LoRA has for one network."""

    file: LoraFile
    owner: str
    config: Config[nn.Module]
    strength: float

    def edits(self) -> Mapping[str, Edit]:
        tensors = _tensors(self.file.weights)
        edits = {}
        for key, layer in _fit(self.file, self.owner, self.config).layers.items():
            factors = {role: tensors[name] for role, name in layer.keys.items()}
            alpha = float(factors.pop("alpha")) if "alpha" in factors else layer.alpha
            size = rank(factors)
            scale = 1.0
            if alpha is not None and size:
                scale = alpha / (sqrt(size) if layer.rank_stabilised else size)
            edits[key] = partial(merge, factors, scale, self.strength)
        return edits


def apply_lora(
    file: LoraFile,
    model: Model,
    clip: Clip | None,
    model_strength: float,
    clip_strength: float,
    warn: Callable[[str], None],
) -> tuple[Model, Clip | None]:
    """Longer recipes. Every shape is checked now, from headers."""
    encoders = dict(zip(TEXT_ENCODERS, clip.encoders if clip else (), strict=False))
    recipes: dict[str, Recipe[nn.Module]] = {UNET: model.recipe, **encoders}
    fits = {
        owner: _fit(file, owner, recipe.config)
        for owner, recipe in recipes.items()
        if not isinstance(recipe.source, Absent)
    }
    _check(file, model, fits, warn)

    def patched(owner: str, recipe: Recipe[Network_co], strength: float) -> Recipe[Network_co]:
        if strength == 0 or owner not in fits or not fits[owner].layers:
            return recipe
        return recipe.patched(LoraPatch(file, owner, recipe.config, strength))

    if clip:
        new = tuple(patched(owner, recipe, clip_strength) for owner, recipe in encoders.items())
        clip = replace(clip, encoders=new)
    return replace(model, recipe=patched(UNET, model.recipe, model_strength)), clip


def lora_family(file: LoraFile) -> Family | None:
    """The published family that a LoRA is for, if its cross-attention layers show one."""
    layers = read_layers(file)
    if not any(layer.keys for layer in layers.values()):
        raise wrong_kind(file.weights, "a LoRA: none of its keys has a known form")
    for target, layer in layers.items():
        if target.name.endswith("attn2_to_k_weight") and layer.keys:
            return FAMILY_BY_TEXT_WIDTH.get(_change_shape(file, layer)[1])
    return None


def _check(
    file: LoraFile, model: Model, fits: Mapping[str, Fit], warn: Callable[[str], None]
) -> None:
    name, family = file.weights.name, lora_family(file)
    base = f"{model.recipe.source.name} ({model.family.name})"
    made_for = family.name if family else "another model"
    misfit = f"{name} is for {made_for} and does not fit {base}"
    cure = f"Choose a LoRA for {model.family.name}."
    if misshapen := [key for fit in fits.values() for key in fit.misshapen]:
        raise ModelFileError(
            f"{misfit}: {len(misshapen)} layers differ in shape, such as {misshapen[0]}. {cure}"
        )
    # Without text encoders to patch, a LoRA's text layers were left out on purpose.
    offered = sum(len(fits) > 1 or target.owner == UNET for target in read_layers(file))
    matched = sum(len(fit.layers) for fit in fits.values())
    if not offered:
        raise ModelFileError(f"{name} changes only text encoders. Give LoraLoader a `clip` for it.")
    if not matched:
        raise ModelFileError(f"{misfit}: none of its {offered} layers matches. {cure}")
    if matched < offered:
        warn(
            f"Only {matched} of the {offered} layers of {name} are in {base}. The rest are unused."
        )


@lru_cache(maxsize=128)
def _fit(file: LoraFile, owner: str, config: Config[nn.Module]) -> Fit:
    shapes, keys = expected_shapes(config), _keys_by_flat_name(config)
    fit = Fit({}, [])
    for target, layer in read_layers(file).items():
        key = keys.get(target.name)
        if target.owner != owner or key is None or not layer.keys:
            continue
        if _change_shape(file, layer) == matrix_shape(shapes[key]):
            fit.layers[key] = layer
        elif key != _FIRST_CONVOLUTION:  # Inpainting models differ there, and take the rest.
            fit.misshapen.append(key)
    return fit


def _change_shape(file: LoraFile, layer: Layer) -> tuple[int, int]:
    try:
        return change_shape({role: file.weights.shapes[key] for role, key in layer.keys.items()})
    except LookupError as error:
        raise ModelFileError(
            f"{file.weights.name} has missing or misshapen factors beside "
            f"{next(iter(layer.keys.values()))}. Download it again."
        ) from error


@lru_cache(maxsize=32)
def _keys_by_flat_name(config: Config[nn.Module]) -> dict[str, str]:
    names = diffusers_names(expected_shapes(config))
    return {name.replace(".", "_"): key for key, other in names.items() for name in (key, other)}


@lru_cache(maxsize=8)
def _tensors(file: WeightsFile) -> dict[str, Tensor]:
    """The last few LoRAs stay in memory, so that a change of strength reads nothing."""
    return dict(file.open())
