"""Saying what a file is, when it is not what a loader wanted."""

import re
from collections.abc import Mapping

from diffusion.errors import ModelFileError
from diffusion.weights.files import WeightsFile

# Patterns of telling keys. The first that matches names the file.
_KINDS = {
    r"lora_controlnet|input_hint_block|controlnet_cond_": "a ControlNet. Use ControlNetLoader",
    r"^(adapter\.)?body\.0\.(block1|resnets|in_conv)": "a T2I-Adapter. Use ControlNetLoader",
    r"^ip_adapter\.": "an IP-Adapter. Use IPAdapterModelLoader",
    r"^vision_model\.embeddings\.class_": "a CLIP picture encoder. Use CLIPVisionLoader",
    r"lora[._]|\.hada_|\.lokr_": "a LoRA. Use LoraLoader",
    r"double_blocks\.|single_transformer_blocks\.": "a Flux model, which is not supported",
    r"joint_blocks\.|context_embedder\.": "an SD3 model, which is not supported",
    r"output_blocks\.|^up_blocks\.": "a checkpoint. Use LoadCheckpoint",
    r"^mid_block\.attn\.qkv": "a U-ViT. Use LoadUViT",
    r"^decoder\.conv_in": "a VAE. Use VAELoader",
    r"^(emb_params|clip_[lg]|\*)$": "an embedding. Name it in a prompt, as embedding:name",
}


def find_marker(file: WeightsFile, markers: Mapping[str, str]) -> str | None:
    """The value of the first pattern that one of the file's keys matches."""
    keys = "\n".join(file.shapes)
    found = (value for pattern, value in markers.items() if re.search(pattern, keys, re.MULTILINE))
    return next(found, None)


def refuse_unsupported(file: WeightsFile, markers: Mapping[str, str]) -> None:
    """For variants that would load, and give a wrong picture, if their own keys were ignored."""
    if variant := find_marker(file, markers):
        raise unsupported(file, variant)


def unsupported(file: WeightsFile, variant: str) -> ModelFileError:
    return ModelFileError(f"{file.name} is {variant}, which is not supported. Choose another file.")


def kind_of(file: WeightsFile) -> str | None:
    """What a file is, and which node loads it."""
    return find_marker(file, _KINDS)


def wrong_kind(file: WeightsFile, wanted: str) -> ModelFileError:
    kind = kind_of(file)
    cure = f"It is {kind}." if kind else "Choose another file."
    return ModelFileError(f"{file.name} is not {wanted}. {cure}")
