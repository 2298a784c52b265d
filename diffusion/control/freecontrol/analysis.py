"""From seed pictures of a concept to its basis."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from diffusion.control.freecontrol.basis import Components, FreeControlBasis, Scatter
from diffusion.control.freecontrol.probe import Reader, main_condition, probing
from diffusion.errors import nan_error
from diffusion.latent import Latent
from diffusion.runtime.batcher import BATCH_VALUES
from diffusion.runtime.engine import Engine
from diffusion.sampling.fitting import fitted
from diffusion.sampling.guidance import guided
from diffusion.sampling.loop import Guider
from diffusion.sampling.noise import first_noise
from diffusion.sampling.schedulers import ddim_original

Progress = Callable[[int, int], None]


def guided_steps(sigmas: Sequence[float], end: float) -> int:
    return max(round(end * (len(sigmas) - 1)), 1)


def analyse(
    engine: Engine,
    guider: Guider,
    shape: Sequence[int],
    seed: int,
    steps: int,
    end: float,
    components: int,
    progress: Progress = lambda done, total: None,
) -> FreeControlBasis:
    """Samples latents of a shape, whose batch counts the seed pictures, as far as `end`.

    All seeds take a step, a few at a time, before any takes the next. So only one step's scatter
    matrices exist at once, and nothing is kept of a seed but its latent.
    """
    model = guider.model
    sigmas = ddim_original(model.levels, steps)
    count = guided_steps(sigmas, end)
    seeds = first_noise(Latent(torch.zeros(tuple(shape))), seed) * math.hypot(sigmas[0], 1)
    groups = engine.upload(seeds).split(_group_size(shape))
    shape = groups[0].shape
    sides = fitted(guider.sides, model, Latent(torch.zeros(shape)))
    found: list[Components] = []
    with probing(engine, model) as probe, guided(engine, model, sides, shape) as denoise:
        read = probe.reader([main_condition(sides[0][0])], shape)
        for step, (sigma, target) in enumerate(pairwise(sigmas[: count + 1])):
            scatter = Scatter()
            for number, x in enumerate(groups, 1):
                keys = engine.call(_keys, read, *probe.network_input(x, sigma))
                if not keys.isfinite().all():
                    raise nan_error(model.recipe.source.name, "It or a LoRA")
                engine.call(scatter.add, keys)
                if step + 1 < count:
                    x.lerp_(denoise(x, sigma), 1 - target / sigma)
                progress(step * len(groups) + number, count * len(groups))
            parts = engine.call(scatter.components, components)
            found.append(Components(*map(engine.download, parts)))
    means, axes = map(torch.stack, zip(*found, strict=True))
    return FreeControlBasis(means, axes, steps, model.recipe.source.name, model.family.name)


def _keys(read: Reader, x: Tensor, timestep: Tensor) -> Tensor:
    return read(x, timestep).keys.flatten(1, 2)


def _group_size(shape: Sequence[int]) -> int:
    """A divisor of the batch, so that every group fits one prepared denoiser."""
    most = max(BATCH_VALUES // 2 // math.prod(shape[1:]), 1)
    return max(size for size in range(1, min(most, shape[0]) + 1) if shape[0] % size == 0)
