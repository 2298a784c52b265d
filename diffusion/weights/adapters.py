"""Recognising T2I-Adapters, IP-Adapters and CLIP's picture encoders from their headers."""

import re
from functools import lru_cache
from math import isqrt

from diffusion.control.picture_prompts import ClipVision, IpAdapter
from diffusion.models import SD1, SDXL, ControlNet
from diffusion.networks.clip_vision import VisionConfig
from diffusion.networks.ip_adapter import IpAdapterConfig, ResamplerConfig
from diffusion.networks.t2i_adapter import AdapterConfig
from diffusion.recipe import Recipe
from diffusion.weights.files import Shapes, WeightsFile
from diffusion.weights.kinds import refuse_unsupported, unsupported, wrong_kind
from diffusion.weights.parts import Entry, Part, count, find_part

_LEVELS = 4
_UNSUPPORTED_IP = {
    r"_lora\.|perceiver_resampler\.": "a FaceID IP-Adapter",
    r"^image_proj\.proj\.0\.": "a face IP-Adapter",
}
_CLIP_L_WIDTH = 1024
"""OpenAI's encoders, up to this width, have heads of 64 channels and the quick GELU."""


def _from_either_naming(shapes: Shapes) -> dict[str, Entry]:
    """diffusers groups blocks by level. The original does so only in the light network."""
    is_light, blocks = "body.0.out_conv.weight" in shapes, count(shapes, "body.0.resnets")

    def flattened(found: re.Match[str]) -> str:
        return f"body.{int(found[1]) * blocks + int(found[2] or 0)}."

    def original(key: str) -> str:
        if is_light or not blocks:
            return key.replace(".resnets.", ".body.")
        return re.sub(r"^body\.(\d)\.(?:resnets\.(\d)\.)?", flattened, key)

    return {original(key): Entry(key, shape) for key, shape in shapes.items()}


def find_t2i_adapter(file: WeightsFile) -> ControlNet | None:
    places = [(prefix, _from_either_naming) for prefix in ("", "adapter.")]
    if part := find_part(file, places, "body.0.body.0.block1.weight"):
        first, blocks = "body.0.in_conv.weight", count(part.shapes, "body.0.body")
        ends = [f"body.{level}.out_conv.weight" for level in range(_LEVELS)]
        second = "body.0.body.0.block2.weight"
    elif part := find_part(file, places, "body.0.block1.weight"):
        first, blocks = "conv_in.weight", max(count(part.shapes, "body") // _LEVELS, 1)
        ends = [f"body.{level * blocks}.block1.weight" for level in range(_LEVELS)]
        second = "body.0.block2.weight"
    else:
        return None
    refuse_unsupported(file, {r"\.skep\.": "a T2I-Adapter with learned shortcuts"})
    inputs = part.size(first, 1)
    if inputs not in (64, 192, 256, 768):
        raise unsupported(file, f"a T2I-Adapter that takes {inputs} channels")
    config = AdapterConfig(
        hint_channels=1 if inputs % 3 else 3,
        widths=tuple(part.size(key, 0) for key in ends),
        blocks=blocks,
        kernel=part.size(second, 2),
        xl=inputs >= 256,
        learned_halving=any("down_opt.op" in key for key in part.shapes),
        light=first != "conv_in.weight",
    )
    return ControlNet(Recipe(config, part), SDXL if config.xl else SD1)


@lru_cache(maxsize=16)
def load_ip_adapter(file: WeightsFile) -> IpAdapter:
    part, first = Part(file), "ip_adapter.1.to_k_ip.weight"
    refuse_unsupported(file, _UNSUPPORTED_IP)
    if first not in part.shapes:
        raise wrong_kind(file, "an IP-Adapter")
    context_width = part.size(first, 1)
    numbers = range(1, count(part.shapes, "ip_adapter"), 2)
    widths = tuple(part.size(f"ip_adapter.{n}.to_k_ip.weight", 0) for n in numbers)
    resampler = None
    if "image_proj.latents" in part.shapes:
        projection, tokens = "image_proj.proj_in.weight", part.size("image_proj.latents", 1)
        resampler = ResamplerConfig(
            width=part.size(projection, 0),
            attention_width=part.size("image_proj.layers.0.0.to_q.weight", 0),
            hidden_width=part.size("image_proj.layers.0.1.1.weight", 0),
            layers=count(part.shapes, "image_proj.layers"),
        )
    else:
        projection = "image_proj.proj.weight"
        tokens = part.size(projection, 0) // context_width
    config = IpAdapterConfig(part.size(projection, 1), context_width, tokens, widths, resampler)
    return IpAdapter(Recipe(config, part))


@lru_cache(maxsize=16)
def load_clip_vision(file: WeightsFile) -> ClipVision:
    part, prefix = Part(file), "vision_model."
    if f"{prefix}embeddings.class_embedding" not in part.shapes:
        raise wrong_kind(file, "a CLIP picture encoder in transformers' key names")
    patches = f"{prefix}embeddings.patch_embedding.weight"
    width, patch = part.size(patches, 0), part.size(patches, 2)
    config = VisionConfig(
        width=width,
        layers=count(part.shapes, f"{prefix}encoder.layers"),
        heads=max(width // 64, 1) if width <= _CLIP_L_WIDTH else VisionConfig.heads,
        hidden_width=part.size(f"{prefix}encoder.layers.0.mlp.fc1.weight", 0),
        quick_gelu=width <= _CLIP_L_WIDTH,
        pooled_width=part.size("visual_projection.weight", 0),
        patch=patch,
        side=patch * isqrt(part.size(f"{prefix}embeddings.position_embedding.weight", 0) - 1),
    )
    return ClipVision(Recipe(config, part))
