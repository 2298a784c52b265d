"""U-ViT's two kinds of time, and the solvers that its authors sample with.

They are published for latents of unit variance. Here they act on `clean + sigma * noise`, as
every solver does, which is the same thing divided by the signal's amplitude.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from diffusion.sampling.levels import TIMESTEPS, NoiseLevels
from diffusion.sampling.noise import StepNoise
from diffusion.sampling.solvers import Denoiser, Step, Steps

_BETA_START, _BETA_SLOPE = 0.1, 19.9
_LAST_TIME = 1e-4


def _sigma(time: float) -> float:
    return math.sqrt(math.expm1(_BETA_START * time + _BETA_SLOPE * time**2 / 2))


def _time(sigma: float) -> float:
    area = 2 * math.log1p(sigma**2)
    return area / (_BETA_START + math.sqrt(_BETA_START**2 + _BETA_SLOPE * area))


@dataclass(frozen=True)
class ContinuousLevels(NoiseLevels):
    """The variance-preserving process of Song et al. (2021). The network receives 999 t."""

    @property
    def table(self) -> Tensor:
        times = torch.arange(1, TIMESTEPS + 1, dtype=torch.float64) / TIMESTEPS
        return (_BETA_START * times + _BETA_SLOPE * times**2 / 2).expm1().sqrt().float()

    def timestep(self, sigma: float) -> float:
        return 999 * _time(sigma)

    def sigma(self, timestep: float) -> float:
        return _sigma(timestep / 999)


@dataclass(frozen=True)
class DiscreteLevels(NoiseLevels):
    """Stable Diffusion's levels, counted from 1 and unrounded: log amplitude is linear between."""

    def timestep(self, sigma: float) -> float:
        return float(np.interp(math.log1p(sigma**2), self._areas(), np.arange(1, TIMESTEPS + 1)))

    def sigma(self, timestep: float) -> float:
        area = np.interp(timestep, np.arange(1, TIMESTEPS + 1), self._areas())
        return math.sqrt(math.expm1(area))

    def _areas(self) -> list[float]:
        return self.table.double().square().log1p().tolist()


def _orders(calls: int) -> list[int]:
    thirds, rest = divmod(calls, 3)
    return [3] * thirds + [rest] if rest else [3] * (thirds - 1) + [2, 1]


def dpm_solver_schedule(levels: NoiseLevels, steps: int) -> tuple[float, ...]:
    """Solver steps of equal length in log sigma, each split evenly among its model calls."""
    orders = _orders(steps)
    first, last = math.log(levels.sigma_max), math.log(_sigma(_LAST_TIME))
    places = (index + call / order for index, order in enumerate(orders) for call in range(order))
    return (*(math.exp(first + (last - first) * place / len(orders)) for place in places), 0.0)


def dpm_solver(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, data: bool = False
) -> Steps:
    """Single-step DPM-Solver of order 3 (Lu et al., 2022), with one model call a level.

    It extrapolates the noise or, with `data`, the clean latent. Log sigma cannot reach zero, so
    it ends at the lowest level of the models that use each form.
    """
    finishes = sigmas[-1] == 0
    if finishes:
        floor = NoiseLevels().sigma_min if data else _sigma(_LAST_TIME)
        sigmas = (*sigmas[:-1], min(floor, sigmas[-2] * 0.999))
    done = 0
    for order in _orders(len(sigmas) - 1):
        start, origin, *targets = x, *sigmas[done : done + order + 1]
        sigma, outputs, lengths = origin, list[Tensor](), list[float]()
        for target in targets:
            denoised = denoise(x, sigma)
            outputs.append(denoised if data else (x - denoised) / sigma)
            h = math.log(target / origin if data else origin / target)
            carried, weight = (target / origin, 1.0) if data else (1.0, target)
            x = carried * start - weight * math.expm1(h) * outputs[0]
            if lengths and h:
                gain = math.expm1(h) / 2 if order == 2 else math.expm1(h) / h - 1
                x = x - weight * gain * h / (lengths[-1] or h) * (outputs[-1] - outputs[0])
            lengths.append(h)
            sigma, done = target, done + 1
            last = finishes and done == len(sigmas) - 1
            yield Step(x / math.hypot(sigma, 1) if last else x, denoised)


def euler_maruyama(
    denoise: Denoiser,
    x: Tensor,
    sigmas: Sequence[float],
    noise: StepNoise,
    stochastic: bool = True,
) -> Steps:
    """The reverse SDE in continuous time or, unless `stochastic`, its probability flow."""
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        time, scale = _time(sigma), math.hypot(sigma, 1)
        variance = (_BETA_START + _BETA_SLOPE * time) * (time - _time(target))
        pull = variance * (1.0 if stochastic else 0.5) * scale / sigma**2
        x = x * ((1 + variance / 2) / scale) - pull * (x - denoised)
        if stochastic and target > 0:
            x = x + math.sqrt(variance) * noise(sigma, target)
        x = x * math.hypot(target, 1)
        yield Step(x, denoised)
