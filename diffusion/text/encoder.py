"""From a prompt to a `Condition`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from diffusion.conditioning import Condition
from diffusion.errors import DiffusionError
from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, Family
from diffusion.networks.clip import ClipConfig, TextEncoder
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.text.chunks import Token, framed, split_into_chunks
from diffusion.text.prompt import parse
from diffusion.text.tokenizer import END, tokenize
from diffusion.weights.embeddings import load_embedding
from diffusion.weights.files import WeightsFile
from diffusion.weights.parts import Absent

Warn = Callable[[str], None]

_VECTOR = -1
"""The id of a token that comes from an embedding."""


class Role(NamedTuple):
    """How a family uses one text encoder."""

    name: str
    padding: int
    last_layer: int
    normalises: bool
    pools: bool = False


_CLIP_G = Role("clip_g", padding=0, last_layer=-2, normalises=False, pools=True)

ROLES: Mapping[str, tuple[Role, ...]] = {
    SD1.name: (Role("clip_l", padding=END, last_layer=-1, normalises=True),),
    SD2.name: (Role("clip_h", padding=0, last_layer=-2, normalises=True),),
    SDXL.name: (Role("clip_l", padding=END, last_layer=-2, normalises=False), _CLIP_G),
    SDXL_REFINER.name: (_CLIP_G,),
}


def roles(family: Family) -> tuple[Role, ...]:
    """A family that `ROLES` lacks reads text as SD1 does."""
    return ROLES.get(family.name, ROLES[SD1.name])


@dataclass(frozen=True)
class Clip:
    """A family's text encoders, in the order of its roles. Their outputs are joined by width."""

    encoders: tuple[Recipe[TextEncoder], ...]
    family: Family
    last_layer: int | None = None
    """Counted from the end, -1 being the last. By default, the one the family was trained on."""


@dataclass(frozen=True)
class _Reading:
    """A prompt as one encoder sees it."""

    chunks: list[list[Token]]
    vectors: list[Tensor] = field(default_factory=list)


def encode(
    engine: Engine,
    clip: Clip,
    prompt: str | Sequence[str],
    embeddings: Mapping[str, WeightsFile] | None = None,
    warn: Warn = warnings.warn,
) -> Condition:
    """Encodes one prompt, or one for each encoder. `embeddings` has the files that they name."""
    prompts = [prompt] * len(clip.encoders) if isinstance(prompt, str) else prompt
    encoders = list(zip(clip.encoders, roles(clip.family), strict=True))
    problems: list[str] = []
    readings = [
        _read(text, recipe, role, embeddings or {}, problems.append)
        for text, (recipe, role) in zip(prompts, encoders, strict=True)
    ]
    length = max(len(reading.chunks) for reading in readings)
    outputs = [
        _run(engine, recipe, _at_layer(role, recipe, clip, problems.append), reading, length)
        for reading, (recipe, role) in zip(readings, encoders, strict=True)
    ]
    for problem in dict.fromkeys(problems):
        warn(problem)
    return Condition(torch.cat([context for context, _ in outputs], dim=-1), outputs[-1][1])


def _config(recipe: Recipe[TextEncoder]) -> ClipConfig:
    if isinstance(recipe.source, Absent):
        raise DiffusionError(recipe.source.problem)
    return cast(ClipConfig, recipe.config)


def _read(
    prompt: str,
    recipe: Recipe[TextEncoder],
    role: Role,
    embeddings: Mapping[str, WeightsFile],
    warn: Warn,
) -> _Reading:
    width = _config(recipe).width
    runs, vectors = [], []
    for text, weight, is_embedding in parse(prompt):
        if not is_embedding:
            if "embedding:" in text:
                warn("An embedding was read as plain words. Write ' embedding:name', with a space.")
            runs.append([Token(token, weight) for token in tokenize(text)])
        elif text not in embeddings:
            warn(f"embedding:{text} was skipped: no file in the embeddings folder has that name.")
        elif (found := load_embedding(embeddings[text], role.name, width)) is None:
            warn(
                f"{embeddings[text].name} is for another model family: it has no vectors "
                f"{width} wide, so {role.name} of {recipe.source.name} skipped it."
            )
        else:
            runs.append([Token(_VECTOR, weight)] * len(found))
            vectors.append(found)
    return _Reading(split_into_chunks(runs), vectors)


def _at_layer(role: Role, recipe: Recipe[TextEncoder], clip: Clip, warn: Warn) -> Role:
    """The role with the user's layer, which is now counted from the front."""
    present = _config(recipe).layers
    # SD2 never reads the last of its 24 layers, and some files leave it out.
    layers = present + present % 2 if clip.family.name == SD2.name else present
    depth = layers + 1 + (clip.last_layer or role.last_layer)
    if depth > present:
        raise DiffusionError(
            f"{recipe.source.name} lacks the last layer of its text encoder. Stop at layer -2."
        )
    if depth < 1:
        warn(f"{role.name} has only {layers} layers, so the choice of a last layer was ignored.")
        return role._replace(last_layer=present, normalises=True)
    return role._replace(last_layer=depth)


def _run(
    engine: Engine, recipe: Recipe[TextEncoder], role: Role, reading: _Reading, length: int
) -> tuple[Tensor, Tensor | None]:
    """The context, [1, tokens, width] for `length` chunks, and the pooled output."""
    # A weight moves a token away from what the empty prompt has at its position.
    weighted = any(token.weight != 1 for chunk in reading.chunks for token in chunk)
    chunks = reading.chunks + [[]] * (length - len(reading.chunks) + weighted)
    rows = [framed(chunk, role.padding) for chunk in chunks]
    ids = [[token.id for token in row] for row in rows]
    forward = partial(
        TextEncoder.forward,
        depth=role.last_layer,
        normalise=role.normalises,
        pool_at=ids[0].index(END) if role.pools else None,
    )
    vectors = [torch.cat(reading.vectors)] if reading.vectors else []
    outputs = engine.run(recipe, forward, torch.tensor(ids), *vectors)
    context, *pooled = (output.float() for output in outputs)
    if not all(output.sum().isfinite() for output in (context, *pooled)):
        raise DiffusionError(
            f"The text encoder of {recipe.source.name} gave NaN at or before layer "
            f"{role.last_layer}. Stop at an earlier layer with CLIPSetLastLayer, or look for a "
            "damaged checkpoint, LoRA or embedding."
        )
    if weighted:
        weights = torch.tensor([[token.weight for token in row] for row in rows[:-1]])
        context = context[-1:].lerp(context[:-1], weights[..., None])
    return context.flatten(0, 1)[None], pooled[0] if pooled else None
