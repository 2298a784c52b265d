"""U-ViT files: the published ones, known by their shapes, and ours, which describe themselves."""

import json
import math
from dataclasses import asdict
from typing import Any

from diffusion.models import SD1, Family, Model
from diffusion.networks.uvit import UViTConfig
from diffusion.recipe import Recipe
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.uvit import ContinuousLevels, DiscreteLevels
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import unsupported
from diffusion.weights.parts import Part, count
from diffusion.weights.traits import read_metadata

FAMILY = "U-ViT"

_KEY, _VERSION = "sfumato.uvit", 1
_HEADS_BY_WIDTH = {512: 8, 768: 12, 1024: 16, 1152: 16}
_HUGE_WIDTH = 1152
_COCO_SCALE = 0.23010


def find_uvit(file: WeightsFile) -> Model | None:
    if "mid_block.attn.qkv.weight" not in file.shapes:
        return None
    if _KEY in file.metadata:
        config, family, levels = read_metadata(file, _KEY, _VERSION, _described)
    else:
        config, family, levels = _published(file)
    return Model(Recipe(config, Part(file)), family, levels)


def uvit_metadata(model: Model) -> dict[str, str]:
    """What published files leave unsaid, as `find_uvit` reads it."""
    assert isinstance(model.recipe.config, UViTConfig)
    fields = {"config": asdict(model.recipe.config), "family": asdict(model.family)}
    time = {"discrete": isinstance(model.levels, DiscreteLevels), "levels": asdict(model.levels)}
    return {_KEY: json.dumps({"version": _VERSION, **fields, **time})}


def _described(fields: dict[str, Any]) -> tuple[UViTConfig, Family, NoiseLevels]:
    levels = (DiscreteLevels if fields["discrete"] else ContinuousLevels)(**fields["levels"])
    return UViTConfig(**fields["config"]), Family(**fields["family"]), levels


def _published(file: WeightsFile) -> tuple[UViTConfig, Family, NoiseLevels]:
    part, shapes = Part(file), file.shapes
    width, channels, patch = (part.size("patch_embed.proj.weight", axis) for axis in range(3))
    if width not in _HEADS_BY_WIDTH:
        raise unsupported(file, "a U-ViT of an unpublished width, whose heads cannot be told")
    labels = shapes.get("label_emb.weight", (0,))[0]
    context_width = shapes.get("context_embed.weight", (0,))[-1]
    extras = 1 + bool(labels) + UViTConfig.context_tokens * bool(context_width)
    config = UViTConfig(
        size=patch * math.isqrt(max(part.size("pos_embed", 1) - extras, 1)),
        channels=channels,
        patch=patch,
        width=width,
        layers=2 * count(shapes, "in_blocks") + 1,
        heads=_HEADS_BY_WIDTH[width],
        labels=labels,
        null_label=labels == 1001,
        context_width=context_width,
        time_mlp="time_embed.0.weight" in shapes,
        skip="concat" if "out_blocks.0.skip_linear.weight" in shapes else "none",
        final_conv="after" if "final_layer.weight" in shapes else "none",
    )
    if context_width:
        return config, Family(SD1.name, _COCO_SCALE), DiscreteLevels()
    levels = DiscreteLevels() if width == _HUGE_WIDTH else ContinuousLevels()
    return config, Family(FAMILY, 1 if channels == 3 else SD1.latent_scale), levels
