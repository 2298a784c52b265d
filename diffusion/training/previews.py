"""Sampling from a network in the middle of its training, with the same noise each time."""

from collections import deque

import torch
from torch import Tensor

from diffusion.sampling.schedulers import normal
from diffusion.sampling.solvers import dpmpp_multistep
from diffusion.training.objectives import Denoising
from diffusion.training.trainer import Batch

STEPS = 20


def fixed_noise(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)


@torch.no_grad()
def sample(
    objective: Denoising, conditions: Batch, shape: tuple[int, ...], cfg: float, hinted: bool = True
) -> Tensor:
    """One latent of `shape` (channels last) for each row of the conditions."""
    device, levels = objective.table.device, objective.levels
    positive = {name: value.to(device) for name, value in conditions.items()}
    blank = {n: v.to(positive[n]).expand_as(positive[n]) for n, v in objective.blank.items()}
    count = len(positive["context"])

    def denoise(x: Tensor, sigma: float) -> Tensor:
        c_in, c_skip, c_out = levels.scalings(sigma)
        timestep = x.new_full((count,), levels.timestep(sigma))
        output = objective.predict(c_in * x, timestep, positive, hinted)
        if cfg != 1:
            output = objective.predict(c_in * x, timestep, positive | blank, hinted).lerp(
                output, cfg
            )
        return c_skip * x + c_out * output

    sigmas = normal(levels, STEPS)
    x = fixed_noise((count, *shape), device) / levels.scalings(sigmas[0]).c_in
    steps = dpmpp_multistep(denoise, x, sigmas, lambda sigma, target: torch.zeros_like(x))
    return deque(steps, maxlen=1)[0].x
