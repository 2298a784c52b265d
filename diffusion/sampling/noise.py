"""A job's randomness. All of it follows from the seed, and no generator is shared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from diffusion.latent import Latent

StepNoise = Callable[[float, float], Tensor]
"""Unit noise on the device, for the move from one sigma to another."""

NoiseKind = Literal["white", "brownian", "brownian on device"]


@dataclass(frozen=True)
class Noise:
    seed: int
    added: bool = True
    """Without it the latent is taken to be noisy already, and the seed serves the steps alone."""


def first_noise(latent: Latent, seed: int) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    generator = torch.Generator().manual_seed(seed)
    indices, shape = latent.batch_indices, latent.samples.shape
    if indices is None:
        return torch.randn(shape, generator=generator)
    if latent.drawn_among is not None:
        return torch.randn(latent.drawn_among, *shape[1:], generator=generator)[list(indices)]
    draws = (torch.randn(shape[1:], generator=generator) for _ in range(max(indices) + 1))
    wanted = set(indices)
    pictures = {index: draw for index, draw in enumerate(draws) if index in wanted}
    return torch.stack([pictures[index] for index in indices])


def step_noise(
    kind: NoiseKind,
    latent: Latent,
    seed: int,
    sigmas: Sequence[float],
    device: torch.device,
    upload: Callable[[Tensor], Tensor],
) -> StepNoise:
    shape = (latent.drawn_among or len(latent.samples), *latent.samples.shape[1:])
    if kind == "white":
        draw = _white(shape, seed, device)
    else:
        draw = _brownian(shape, seed, sigmas, torch.device("cpu") if kind == "brownian" else device)
    if latent.drawn_among is None:
        return lambda sigma, target: upload(draw(sigma, target))
    rows = upload(torch.tensor(latent.batch_indices))
    return lambda sigma, target: upload(draw(sigma, target))[rows]


def _white(shape: tuple[int, ...], seed: int, device: torch.device) -> StepNoise:
    generator = torch.Generator(device).manual_seed(seed)
    return lambda sigma, target: torch.randn(shape, generator=generator, device=device)


def _brownian(
    shape: tuple[int, ...], seed: int, sigmas: Sequence[float], device: torch.device
) -> StepNoise:
    """Increments of one Brownian path, so that other step counts give a similar picture."""
    import torchsde  # slow to import

    lowest, highest = min(filter(None, sigmas)), max(sigmas)
    path = torchsde.BrownianTree(lowest, torch.zeros(shape, device=device), highest, entropy=seed)

    def increment(sigma: float, target: float) -> Tensor:
        # The path rounds its ends to six places, and warns of whatever lies beyond them.
        change: Tensor = path(max(target, round(lowest, 6)), min(sigma, round(highest, 6)))
        return change / -math.sqrt(sigma - target)

    return increment
