"""Recognising a ControlNet from its header."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from diffusion.errors import ModelFileError
from diffusion.models import ControlNet, Model
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unicontrol import UniControlConfig
from diffusion.recipe import Recipe, Source
from diffusion.weights.adapters import find_t2i_adapter
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import refuse_unsupported, wrong_kind
from diffusion.weights.names import from_diffusers_unet
from diffusion.weights.offsets import Borrowed, Offsets, from_control_lora
from diffusion.weights.parts import as_stored, count, find_part
from diffusion.weights.traits import Traits
from diffusion.weights.unets import read_family, read_unet_config

CONTROL_PREFIX = "control_model."

_HINT = "input_hint_block.0.weight"
_PLACES = ((CONTROL_PREFIX, as_stored), ("", as_stored), ("", from_diffusers_unet))
_UNSUPPORTED = {
    r"task_embedding$|control_add_embedding\.|transformer_layes\.": "a Union ControlNet",
    "lllite": "a ControlNet-LLLite",
    "style_embedding$": "a style adapter",
}
_SHUFFLE = re.compile(r"_shuffle(_fp16)?$|v11e_sd15_shuffle")


def find_controlnet(file: WeightsFile) -> ControlNet | None:
    part = find_part(file, _PLACES, _HINT)
    if part is None:
        return None
    source: Source = part
    if "lora_controlnet" in file.shapes:
        part = replace(part, naming=from_control_lora)
        source = Borrowed(part)
    elif is_difference(file):
        source = Borrowed(part)

    traits = Traits.of(file)
    family = read_family(part, traits)
    hint_layers = range(0, count(part.shapes, "input_hint_block") - 1, 4)
    config = ControlNetConfig(
        read_unet_config(part, family, traits),
        hint_channels=part.size(_HINT, 1),
        hint_widths=tuple(part.size(f"input_hint_block.{n}.weight", 0) for n in hint_layers),
    )
    # diffusers gives every model's file one name, and says what it is with the folder's.
    is_nameless = file.name.startswith("diffusion_pytorch_model")
    name = file.path.parent.name if is_nameless else file.path.stem
    pools = traits.pools_residuals or bool(_SHUFFLE.search(name))
    return ControlNet(Recipe(config, source), family, pools)


def find_unicontrol(file: WeightsFile) -> ControlNet | None:
    part = find_part(file, _PLACES[:2], "task_id_hypernet.0.weight")
    if part is None:
        return None
    traits = Traits.of(file)
    family = read_family(part, traits)
    hint_layers = [
        f"input_hint_block_{n}" for n in ("list_moe.0.0", "share.0", "share.2", "share.6")
    ]
    config = UniControlConfig(
        read_unet_config(part, family, traits),
        hint_widths=tuple(part.size(f"{layer}.weight", 0) for layer in hint_layers),
    )
    return ControlNet(Recipe(config, part), family)


FORMATS: tuple[Callable[[WeightsFile], ControlNet | None], ...] = (
    find_controlnet,
    find_unicontrol,
    find_t2i_adapter,
)
"""One function for each format. It returns None for the files of the others."""


def is_difference(file: WeightsFile) -> bool:
    return "difference" in file.shapes


@lru_cache(maxsize=64)
def recognise_control(file: WeightsFile) -> ControlNet:
    refuse_unsupported(file, _UNSUPPORTED)
    if net := next(filter(None, (find(file) for find in FORMATS)), None):
        return net
    raise wrong_kind(file, "a ControlNet")


def load_controlnet(file: WeightsFile, model: Model | None = None) -> ControlNet:
    """A difference file needs the model that it is a difference from."""
    net = recognise_control(file)
    if not is_difference(file):
        return net
    if model is None:
        raise ModelFileError(
            f"{file.name} holds only differences from a model. Load it with DiffControlNetLoader."
        )
    return attach(net, model)


def attach(net: ControlNet, model: Model) -> ControlNet:
    """The ControlNet as it runs beside a model. A Control-LoRA is made of that model's weights."""
    source = net.recipe.source
    if not isinstance(source, Borrowed) or source.lender is not None:
        return net
    if net.family.name != model.family.name:
        raise ModelFileError(
            f"{source.name} is for {net.family.name}, but {model.recipe.source.name} is "
            f"{model.family.name}. Choose a ControlNet of the checkpoint's family."
        )
    patches = (Offsets(source.part, model.recipe.patches), *net.recipe.patches)
    lent = Borrowed(source.part, model.recipe.source)
    return replace(net, recipe=Recipe(net.recipe.config, lent, patches))
