"""Sorts a LoRA's keys into layers, whichever trainer named them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from diffusion.errors import ModelFileError
from diffusion.weights.embeddings import BUNDLE
from diffusion.weights.files import WeightsFile

UNET = "unet"
TEXT_ENCODERS = ("text_encoder", "text_encoder_2")

# Names are compared with underscores for dots, since kohya's cannot be split back into paths.
_OWNERS = {
    UNET: "lora_unet|lycoris|unet|(model_)?diffusion_model",
    TEXT_ENCODERS[1]: "lora_te2|text_encoder_2|text_encoders_clip_g_transformer",
    TEXT_ENCODERS[0]: "lora_te1?|text_encoder|text_encoders_clip_[lh]_transformer|text_model",
}
_OWNER = re.compile(
    "(base_model_model_)?"
    f"(({'|'.join(f'(?P<{owner}>{names})' for owner, names in _OWNERS.items())})_)?"
    "(base_model_model_)?(text_model_)?"
)
_FACTOR = re.compile(
    r"(\.lora[._]|\.lora_linear_layer\.|_lora\.)(?P<role>down|up|mid|A|B)(\.default)?\.weight$"
    r"|\.lora_(?P<magnitude>magnitude)_vector(\.default)?(\.weight)?$"
    r"|\.(?P<plain>alpha|dora_scale|diff|diff_b|[wb]_norm|hada_w[12]_[ab]|lokr_w[12](_[ab])?)$"
)
_PEFT_STEM = "adapter_model"
_SYNONYMS = {"A": "down", "B": "up", "w_norm": "diff", "b_norm": "diff_b"}
_UNSUPPORTED = {
    "hada_t1": "LoHa with Tucker factors",
    "lokr_t2": "LoKr with Tucker factors",
    "on_input": "IA3",
    "oft_blocks": "OFT",
    "oft_diag": "OFT",
    "a1.weight": "GLoRA",
}


@dataclass(frozen=True)
class LoraFile:
    weights: WeightsFile
    peft_config: WeightsFile | None = None
    """PEFT keeps alpha in a file beside the weights."""

    @classmethod
    def at(cls, path: Path) -> Self:
        config = path.with_name("adapter_config.json")
        # PEFT's own name for the weights shows which of a folder's LoRAs the settings belong to.
        is_own = path.stem == _PEFT_STEM or not any(
            path.with_name(_PEFT_STEM + ending).exists() for ending in (".safetensors", ".bin")
        )
        found = is_own and config.is_file()
        return cls(WeightsFile.at(path), WeightsFile.at(config) if found else None)


class Target(NamedTuple):
    owner: str
    """`UNET` or one of `TEXT_ENCODERS`."""
    name: str
    """The key of the changed tensor, with underscores for dots."""


class Layer(NamedTuple):
    keys: dict[str, str]
    """The file's key for each role, such as `up`, `down` and `alpha`."""
    alpha: float | None = None
    """From PEFT's settings. Other trainers store it as a tensor."""
    rank_stabilised: bool = False


@lru_cache(maxsize=64)
def read_layers(file: LoraFile) -> Mapping[Target, Layer]:
    """Each layer of a file. A key of no known form is a layer without roles."""
    layers: dict[Target, Layer] = {}
    peft: Mapping[str, Any] | None = None
    for key in file.weights.shapes:
        if key.startswith(BUNDLE):
            continue
        factor = _FACTOR.search(key)
        if factor is None:
            _refuse_unsupported(file.weights.name, key)
            layers[Target(UNET, key)] = Layer({})
            continue
        spelled = factor["role"] or factor["magnitude"] or factor["plain"]
        role, path = _SYNONYMS.get(spelled, spelled), key[: factor.start()]
        target = _target(path, "bias" if role == "diff_b" else "weight")
        layer = layers.setdefault(target, Layer({}))
        layer.keys[role.replace("diff_b", "diff")] = key
        if spelled == "A":
            peft = _peft_settings(file) if peft is None else peft
            layers[target] = _with_peft_alpha(layer, peft, target.owner, path)
    # Tools that prune layers may leave their alphas behind.
    return {target: layer for target, layer in layers.items() if set(layer.keys) != {"alpha"}}


def _target(path: str, parameter: str) -> Target:
    # Old diffusers files name an attention layer's processor, whose `to_out` is `to_out.0`.
    flat = re.sub("_to_out$", "_to_out_0", path.replace(".processor.", ".").replace(".", "_"))
    prefix = _OWNER.match(flat)
    assert prefix is not None  # Every part of the pattern is optional.
    owner = next((owner for owner in _OWNERS if prefix[owner]), UNET)
    return Target(owner, f"{flat[prefix.end() :]}_{parameter}")


def _refuse_unsupported(file_name: str, key: str) -> None:
    for ending, kind in _UNSUPPORTED.items():
        if key.endswith(f".{ending}"):
            raise ModelFileError(
                f"{file_name} is of the kind {kind} ({ending}), which is not supported. "
                "Use a LoRA, LoCon, LoHa, LoKr or DoRA file."
            )


def _peft_settings(file: LoraFile) -> Mapping[str, Any]:
    text: str | bytes | None = file.weights.metadata.get("lora_adapter_metadata")
    origin = f"The metadata of {file.weights.name}"
    if text is None and file.peft_config:
        text = file.peft_config.path.read_bytes()
        origin = f"{file.peft_config.name}, beside {file.weights.name},"
    try:
        return dict(json.loads(text or "{}"))
    except (ValueError, TypeError) as error:
        raise ModelFileError(f"{origin} is not a JSON object. Download it again.") from error


def _with_peft_alpha(layer: Layer, settings: Mapping[str, Any], owner: str, path: str) -> Layer:
    def setting(name: str) -> Any:
        return settings.get(f"{owner}.{name}", settings.get(name))

    exceptions = (
        alpha
        for ending, alpha in (setting("alpha_pattern") or {}).items()
        if f".{path}".endswith("." + ending.removeprefix("^").replace("\\", ""))
    )
    return Layer(layer.keys, next(exceptions, setting("lora_alpha")), bool(setting("use_rslora")))
