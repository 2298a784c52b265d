"""Finding a checkpoint's text encoders."""

from collections.abc import Mapping

from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, Family
from diffusion.networks.clip import ClipConfig, TextEncoder
from diffusion.recipe import Recipe
from diffusion.text.encoder import Clip, Role, roles
from diffusion.weights.files import WeightsFile
from diffusion.weights.names import from_open_clip, from_transformers_clip
from diffusion.weights.parts import Absent, Naming, count, find_part
from diffusion.weights.traits import Traits

Place = tuple[str, Naming]

_TOKENS = "embeddings.token_embedding.weight"
_HEAD_WIDTH = 64

_SD1: Place = ("cond_stage_model.transformer.", from_transformers_clip)
_SD2: Place = ("cond_stage_model.model.", from_open_clip)
_SDXL_L: Place = ("conditioner.embedders.0.transformer.", from_transformers_clip)
_SDXL_G: Place = ("conditioner.embedders.1.model.", from_open_clip)
_SOLE_EMBEDDER: Place = ("conditioner.embedders.0.model.", from_open_clip)

_PLACES: Mapping[str, tuple[tuple[Place, ...], ...]] = {
    SD1.name: ((_SD1, _SDXL_L),),
    SD2.name: ((_SD2, _SOLE_EMBEDDER, _SD1),),
    SDXL.name: ((_SDXL_L,), (_SDXL_G,)),
    SDXL_REFINER.name: ((_SOLE_EMBEDDER,),),
}


def places(family: Family) -> tuple[tuple[Place, ...], ...]:
    """Where files keep each of a family's encoders, the usual place first."""
    return _PLACES.get(family.name, _PLACES[SD1.name])


def find_clip(file: WeightsFile, family: Family) -> Clip:
    encoders = (_encoder(file, family, index, role) for index, role in enumerate(roles(family)))
    return Clip(tuple(encoders), family)


def _encoder(file: WeightsFile, family: Family, index: int, role: Role) -> Recipe[TextEncoder]:
    part = find_part(file, places(family)[index], _TOKENS)
    if part is None:
        problem = (
            f"{file.name} has no text encoder ({role.name}). Add a LoadCheckpoint for a whole "
            f"{family.name} checkpoint, and take `clip` from that."
        )
        return Recipe(ClipConfig(), Absent(file.name, problem))
    traits, width = Traits.of(file), part.size(_TOKENS, 1)
    config = ClipConfig(
        width=width,
        layers=count(part.shapes, "encoder.layers"),
        heads=traits.text_heads[index] if traits.text_heads else max(width // _HEAD_WIDTH, 1),
        hidden_width=part.size("encoder.layers.0.mlp.fc1.weight", 0),
        quick_gelu=(
            traits.text_quick_gelu[index] if traits.text_quick_gelu else role.name == "clip_l"
        ),
        pooled_width=part.size("text_projection.weight", 0) if role.pools else 0,
        vocabulary=max(part.size(_TOKENS, 0), ClipConfig.vocabulary),
    )
    return Recipe(config, part)
