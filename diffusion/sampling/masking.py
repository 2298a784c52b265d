"""Keeping a part of a latent while the rest is repainted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from diffusion.models import Model
from diffusion.sampling.solvers import Denoiser


@dataclass(frozen=True)
class DifferentialModel(Model):
    """Takes a mask's greys as how early each place starts to change (Levin and Fried, 2023)."""

    strength: float = 1.0
    """At 0 a grey blends the old and the new at every step, as for other models."""


def masked(
    denoise: Denoiser, mask_at: Callable[[float], Tensor], clean: Tensor, noise: Tensor
) -> Denoiser:
    """Outside the mask the network sees the original at its noise level, and is overruled."""

    def within_mask(x: Tensor, sigma: float) -> Tensor:
        mask = mask_at(sigma)
        seen = denoise(clean.add(noise, alpha=sigma).lerp(x, mask), sigma)
        denoised, *negative = seen.split(x.shape[1], dim=1)
        kept = clean.lerp(denoised, mask)
        return torch.cat([kept, *negative], dim=1) if negative else kept

    return within_mask


def mask_over_time(
    mask: Tensor, model: Model, sigmas: Sequence[float]
) -> Callable[[float], Tensor]:
    if not isinstance(model, DifferentialModel):
        return lambda sigma: mask
    levels, strength = model.levels, model.strength
    first, last = levels.timestep(sigmas[0]), levels.timestep(max(sigmas[-1], levels.sigma_min))

    def mask_at(sigma: float) -> Tensor:
        remaining = (levels.timestep(sigma) - last) / (first - last) if first > last else 1.0
        return mask.lerp((mask >= remaining).float(), strength)

    return mask_at
