"""Mixing two latents. The second is brought to the first's size, and the first keeps its mask."""

from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor

from diffusion.latent import CELL, Latent
from diffusion.resize import Method, cell_directions, cell_lengths, fit_batch, resize
from graph import Range, node

from .ports import Fraction
from .sizes import check_size

Share = Annotated[Fraction, "The first one's share."]


@node("LatentBlend", category="latents")
def latent_blend(samples1: Latent, samples2: Latent, blend_factor: Share = 0.5) -> Latent:
    """A weighted average of two latents. A shorter batch repeats."""
    count = max(len(samples1.samples), len(samples2.samples))
    check_size(count, *(side * CELL for side in samples1.samples.shape[2:]))
    first = fit_batch(samples1.samples, count)
    second = fit_batch(_sized_like(samples1, samples2, "bicubic"), count)
    kept = samples1 if count == len(samples1.samples) else Latent(first, samples1.noise_mask)
    return replace(kept, samples=second.lerp(first, blend_factor))


@node("LatentInterpolate", category="latents")
def latent_interpolate(samples1: Latent, samples2: Latent, ratio: Share = 1.0) -> Latent:
    """Mix the directions of two latents' cells, and their lengths apart, so contrast is kept."""
    first, second = samples1.samples, _shaped_like(samples1, samples2)
    direction = cell_directions(cell_directions(second).lerp(cell_directions(first), ratio))
    length = cell_lengths(second).lerp(cell_lengths(first), ratio)
    return replace(samples1, samples=direction * length)


@node("LatentAdd", category="latents")
def latent_add(
    samples1: Latent,
    samples2: Latent,
    subtract: Annotated[bool, "Take the second from the first, instead of adding it."] = False,
) -> Latent:
    """Add two latents."""
    other = _shaped_like(samples1, samples2)
    return replace(samples1, samples=samples1.samples.add(other, alpha=-1 if subtract else 1))


@node("LatentMultiply", category="latents")
def latent_multiply(
    samples: Latent, multiplier: Annotated[float, Range(-10, 10, 0.01)] = 1.0
) -> Latent:
    """Scale a latent's values."""
    return replace(samples, samples=samples.samples * multiplier)


@node("LatentBatch", category="latents")
def latent_batch(samples1: Latent, samples2: Latent) -> Latent:
    """Join two batches. Each picture starts from the noise that it would have had in its own."""
    first, second = (
        each.batch_indices or tuple(range(len(each.samples))) for each in (samples1, samples2)
    )
    check_size(len(first + second), *(side * CELL for side in samples1.samples.shape[2:]))
    joined = torch.cat([samples1.samples, _sized_like(samples1, samples2, "bilinear")])
    return replace(samples1, samples=joined, batch_indices=first + second, drawn_among=None)


def _shaped_like(model: Latent, other: Latent) -> Tensor:
    other = Latent(other.samples[: len(model.samples)])
    return fit_batch(_sized_like(model, other, "bilinear"), len(model.samples))


def _sized_like(model: Latent, other: Latent, method: Method) -> Tensor:
    _, channels, height, width = model.samples.shape
    if other.samples.shape[1] != channels:
        raise ValueError(
            f"The latents have {channels} and {other.samples.shape[1]} channels. Make both with "
            "one VAE."
        )
    return resize(other.samples, height, width, method, crop=True)
