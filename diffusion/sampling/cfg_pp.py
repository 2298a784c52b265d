"""CFG++ (Chung et al., 2024): the noise that a step keeps is the one that the negative side sees.

Their denoiser gives the guided prediction's channels, and then the negative side's.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor

from diffusion.sampling.noise import StepNoise
from diffusion.sampling.solvers import Denoiser, Step, Steps, ancestral, renoised


def euler(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise, eta: float = 0.0
) -> Steps:
    for sigma, target in pairwise(sigmas):
        denoised, negative = denoise(x, sigma).chunk(2, dim=1)
        down, up = ancestral(sigma, target, eta)
        x = renoised(denoised.add(x - negative, alpha=down / sigma), noise, sigma, target, up)
        yield Step(x, denoised)


def dpmpp_2m(denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise) -> Steps:
    earlier: tuple[float, Tensor] | None = None
    for sigma, target in pairwise(sigmas):
        denoised, negative = denoise(x, sigma).chunk(2, dim=1)
        x = denoised.add(x - negative, alpha=target / sigma)
        if 0 < target < sigma:
            if earlier:
                near = math.log(earlier[0] / sigma) / math.log(sigma / target)
                x = x.add(denoised - earlier[1], alpha=(1 - target / sigma) / (2 * near))
            earlier = sigma, negative
        yield Step(x, denoised)
