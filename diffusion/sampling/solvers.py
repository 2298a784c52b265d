"""Ways to step down a schedule. Each is a generator over a denoiser, and knows no model.

Every step is a weighted sum of a few tensors. The weights are Python floats, so that no branch
waits for the device. `eta` is the share of a step's noise that is replaced by fresh noise.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.noise import StepNoise

Denoiser = Callable[[Tensor, float], Tensor]
"""From a noisy latent and its sigma to the clean latent that it suggests."""


class Step(NamedTuple):
    x: Tensor
    denoised: Tensor


Steps = Iterator[Step]
Solver = Callable[[Denoiser, Tensor, Sequence[float], StepNoise], Steps]


def euler(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    """First order. This is also DDIM, and with `eta` 1 it is DDPM."""
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        down, up = ancestral(sigma, target, eta)
        x = renoised(denoised.lerp(x, down / sigma), noise, sigma, target, up)
        yield Step(x, denoised)


def ddim_original(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    """DDIM as latent diffusion first shipped it: it stops at timestep 0, where noise remains."""
    if sigmas[-1] > 0:
        yield from euler(denoise, x, sigmas, noise, eta)
        return
    floor = min(NoiseLevels().sigma_min, sigmas[-2])
    for step in euler(denoise, x, (*sigmas[:-1], floor), noise, eta):
        yield step._replace(x=step.x / math.hypot(floor, 1))


def heun(denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise) -> Steps:
    """Averages the slopes at both ends of a step (Karras et al., 2022)."""
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        guess = denoised.lerp(x, target / sigma)
        if target > 0:
            far = (target - sigma) / (2 * target)
            guess = _sum((0.5, x), (0.5 + far, guess), (-far, denoise(guess, target)))
        x = guess
        yield Step(x, denoised)


def dpm_2(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    """Takes the slope halfway, in log sigma (Lu et al., 2022a)."""
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        down, up = ancestral(sigma, target, eta)
        if down == 0:
            x = denoised
        else:
            middle = _halfway(sigma, down)
            inner = denoised.lerp(x, middle / sigma)
            x = x.add(inner - denoise(inner, middle), alpha=(down - sigma) / middle)
        x = renoised(x, noise, sigma, target, up)
        yield Step(x, denoised)


def dpmpp_2s(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    """Heads for the clean latent predicted halfway, in log sigma (Lu et al., 2022b)."""
    for sigma, target in pairwise(sigmas):
        denoised = aim = denoise(x, sigma)
        down, up = ancestral(sigma, target, eta)
        if down > 0:
            middle = _halfway(sigma, down)
            aim = denoise(denoised.lerp(x, middle / sigma), middle)
        x = renoised(aim.lerp(x, down / sigma), noise, sigma, target, up)
        yield Step(x, denoised)


def dpmpp_sde(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 1.0
) -> Steps:
    """As `dpmpp_2s`, with noise on the way to the middle too."""

    def move(x: Tensor, aim: Tensor, sigma: float, target: float) -> Tensor:
        down, up = ancestral(sigma, target, eta)
        return renoised(aim.lerp(x, down / sigma), noise, sigma, target, up)

    for sigma, target in pairwise(sigmas):
        denoised = aim = denoise(x, sigma)
        if 0 < target < sigma:
            middle = _halfway(sigma, target)
            aim = denoise(move(x, denoised, sigma, middle), middle)
        x = move(x, aim, sigma, target)
        yield Step(x, denoised)


def dpmpp_multistep(
    denoise: Denoiser,
    x: Tensor,
    sigmas: Sequence[float],
    noise: StepNoise,
    order: int = 2,
    eta: float = 0.0,
    midpoint: bool = True,
) -> Steps:
    """DPM-Solver++ 2M and 3M, which extrapolate earlier predictions (Lu et al., 2022b)."""
    earlier: deque[tuple[float, Tensor]] = deque(maxlen=order - 1)
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        if target == 0:
            x = denoised
        elif target != sigma:
            h = math.log(sigma / target)
            decay = h * (1 + eta)
            gain = -math.expm1(-decay)
            phi2 = 1 - gain / decay
            # Each earlier prediction's distance back, in steps of this size, sets its weight.
            match [math.log(level / sigma) / h for level, _ in earlier]:
                case [near]:
                    weights = [-(gain / 2 if midpoint else phi2) / near]
                case [near, far]:
                    bend = (phi2 * near - phi2 / decay + 0.5) / far
                    weights = [-(phi2 + bend) / near - bend / (far - near), bend / (far - near)]
                case _:
                    weights = []
            history = zip(weights, (prediction for _, prediction in earlier), strict=True)
            x = _sum((1 - gain, x), (gain - sum(weights), denoised), *history)
            x = renoised(x, noise, sigma, target, target * math.sqrt(-math.expm1(-2 * h * eta)))
            earlier.appendleft((sigma, denoised))
        yield Step(x, denoised)


def res_multistep(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    """Second order, with the exponential integrator's exact weights (Zhang et al., 2023)."""
    earlier: tuple[float, Tensor] | None = None
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        down, up = ancestral(sigma, target, eta)
        x = denoised.lerp(x, down / sigma)
        if 0 < down < sigma:
            h = math.log(sigma / down)
            if earlier:
                x = x.add(denoised - earlier[1], alpha=(h + math.expm1(-h)) / earlier[0])
            earlier = h, denoised
        x = renoised(x, noise, sigma, target, up)
        yield Step(x, denoised)


def lms(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, order: int = 4
) -> Steps:
    """Adams-Bashforth: integrates the polynomial through the latest slopes."""
    slopes: dict[float, Tensor] = {}
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        slopes = dict([*slopes.items(), (sigma, (x - denoised) / sigma)][-order:])
        terms = []
        for level, slope in slopes.items():
            others = (Polynomial([sigma - other, 1]) for other in slopes if other != level)
            basis = math.prod(others, start=Polynomial([1]))
            terms.append((float(basis.integ()(target - sigma) / basis(level - sigma)), slope))
        x = _sum((1.0, x), *terms) if target > 0 else denoised
        yield Step(x, denoised)


def lcm(denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise) -> Steps:
    """Jumps to the clean latent and adds all the noise afresh (Luo et al., 2023)."""
    for sigma, target in pairwise(sigmas):
        denoised = denoise(x, sigma)
        x = renoised(denoised, noise, sigma, target, target)
        yield Step(x, denoised)


def uni_pc(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, bh2: bool = False
) -> Steps:
    """Predicts a step, then corrects it with the next step's own call (Zhao et al., 2023)."""
    sigmas = (*sigmas[:-1], sigmas[-1] or min(0.001, sigmas[-2] / 2))
    count = len(sigmas) - 1
    earlier: list[tuple[float, Tensor]] = []
    denoised = denoise(x, sigmas[0])
    for index, (sigma, target) in enumerate(pairwise(sigmas)):
        if target < sigma:
            earlier = earlier[: max(min(3, count - 1, count - index) - 1, 0)]
            h = math.log(sigma / target)
            places = [math.log(sigma / level) / h for level, _ in earlier]
            changes = [prediction - denoised for _, prediction in earlier]
            earlier.insert(0, (sigma, denoised))
            scale = -math.expm1(-h) if bh2 else h
            base = (1.0, denoised.lerp(x, target / sigma))
            x = _sum(base, *zip(_uni_pc_weights(places, h, scale), changes, strict=True))
            if index < count - 1:
                denoised = denoise(x, target)
                changes.append(denoised - earlier[0][1])
                weights = _uni_pc_weights([*places, 1.0], h, scale)
                x = _sum(base, *zip(weights, changes, strict=True))
        yield Step(x, denoised)


def _uni_pc_weights(places: Sequence[float], h: float, scale: float) -> list[float]:
    """For the predictions at these places, the step running from 0 to 1 over `h` in log sigma."""
    if len(places) < 2:
        return [scale / (2 * place) for place in places]
    moments, moment = [], -math.expm1(-h)
    for power in range(1, len(places) + 1):
        moment = 1 - power * moment / h
        moments.append(moment)
    powers = np.vander(places, len(places) + 1, increasing=True).T[1:]
    return [float(weight) for weight in np.linalg.solve(powers, moments)]


def ancestral(sigma: float, target: float, eta: float) -> tuple[float, float]:
    """How far down to step, and how much noise then brings the level back up to `target`."""
    up = target * min(1.0, eta * math.sqrt(max(1 - (target / sigma) ** 2, 0)))
    return math.sqrt(target**2 - up**2), up


def _halfway(sigma: float, target: float) -> float:
    """In float32: a Brownian path is rough enough for the last bit to show in its noise."""
    start, end = torch.tensor([sigma, target]).log()
    return sorted([sigma, float((start + (end - start) / 2).exp()), target])[1]


def renoised(x: Tensor, noise: StepNoise, sigma: float, target: float, amount: float) -> Tensor:
    return x.add(noise(sigma, target), alpha=amount) if amount > 0 else x


def _sum(first: tuple[float, Tensor], *rest: tuple[float, Tensor]) -> Tensor:
    total = first[1] * first[0]
    for weight, term in rest:
        total.add_(term, alpha=weight)
    return total
