"""Turns conditions into the tensors that networks prepare: a row a picture and condition."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.models import SDXL_REFINER, Model
from diffusion.networks.unet import UNetConfig
from diffusion.resize import fit_batch
from diffusion.runtime.layers import sinusoids
from diffusion.sampling.terms import Term

AESTHETIC_SCORES = (6.0, 2.5)
"""The refiner's defaults, for the positive side and the negative."""


def context_rows(model: Model, terms: Sequence[Term], pictures: int) -> Tensor:
    """Shorter prompts are repeated to a common length, which attention cannot tell."""
    contexts = [term.condition.context for term in terms]
    config = model.recipe.config
    if isinstance(config, UNetConfig):
        for context in contexts:
            if context.shape[-1] != config.context_width:
                raise _wrong_encoder(model)
    tokens = math.lcm(*(context.shape[1] for context in contexts))
    return _rows([each.repeat(1, tokens // each.shape[1], 1) for each in contexts], pictures)


def label_rows(model: Model, terms: Sequence[Term], shape: Sequence[int]) -> Tensor | None:
    config = model.recipe.config
    if not isinstance(config, UNetConfig):
        labels = [term.condition.pooled for term in terms]
        given = [label for label in labels if label is not None]
        return _rows(given, shape[0]) if len(given) == len(labels) else None
    if not config.label_width:
        return None
    return _rows([_sdxl_label(model, config.label_width, term, shape) for term in terms], shape[0])


def _rows(tensors: Sequence[Tensor], pictures: int) -> Tensor:
    return torch.stack([fit_batch(tensor, pictures) for tensor in tensors], dim=1).flatten(0, 1)


def _sdxl_label(model: Model, width: int, term: Term, shape: Sequence[int]) -> Tensor:
    """The pooled prompt, followed by sinusoids of the sizes."""
    pooled, framing = term.condition.pooled, term.condition.framing
    picture_size = (shape[2] * CELL, shape[3] * CELL)
    numbers: list[float] = [*(framing.size or picture_size), *framing.crop]
    if model.family != SDXL_REFINER:
        numbers += framing.target_size or picture_size
    elif framing.aesthetic_score is None:
        numbers.append(AESTHETIC_SCORES[min(term.side, 1)])
    else:
        numbers.append(framing.aesthetic_score)
    if pooled is None or (width - pooled.shape[1]) % len(numbers):
        raise _wrong_encoder(model)
    sizes = sinusoids(torch.tensor(numbers), (width - pooled.shape[1]) // len(numbers))
    return torch.cat([pooled, sizes.flatten().expand(len(pooled), -1)], dim=1)


def _wrong_encoder(model: Model) -> DiffusionError:
    return DiffusionError(
        f"A prompt was encoded for another kind of model than {model.recipe.source.name} "
        f"({model.family.name}). Encode it with that checkpoint's own clip output."
    )
