"""From a latent and a seed to a sampled latent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from diffusion.errors import DiffusionError, nan_error
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.resize import fit_batch, resize_mask
from diffusion.runtime.engine import Engine
from diffusion.sampling.fitting import fitted
from diffusion.sampling.guidance import guided
from diffusion.sampling.masking import mask_over_time, masked
from diffusion.sampling.noise import Noise, first_noise, step_noise
from diffusion.sampling.pacing import finished
from diffusion.sampling.samplers import Sampler
from diffusion.sampling.solvers import Denoiser, Steps
from diffusion.sampling.terms import Side


@dataclass(frozen=True, eq=False)
class Guider:
    """A model, and the conditionings whose predictions are summed with these coefficients."""

    model: Model
    sides: Sequence[Side]


@dataclass(frozen=True)
class Watcher:
    """Told of each finished step. Either function may raise to stop the job."""

    progress: Callable[[int, int], None] = lambda done, total: None
    preview: Callable[[Tensor], None] | None = None
    """Gets the first picture's predicted clean latent, on the CPU."""


UNWATCHED = Watcher()


def sample(
    engine: Engine,
    guider: Guider,
    latent: Latent,
    sampler: Sampler,
    sigmas: Sequence[float],
    noise: Noise,
    watcher: Watcher = UNWATCHED,
) -> tuple[Latent, Latent]:
    """The latent at the last sigma, and the clean latent that the last step predicted."""
    if len(sigmas) < 2:
        return latent, latent
    _check_sigmas(sigmas, sampler)
    model, shape = guider.model, latent.samples.shape
    sides = fitted(guider.sides, model, latent)
    with torch.no_grad(), guided(engine, model, sides, shape, sampler.sees_negative) as denoise:
        steps = solve(engine, denoise, model, latent, sampler, sigmas, noise)
        for done, (step, preview) in enumerate(finished(steps, bool(watcher.preview)), 1):
            last = step
            if watcher.preview and preview is not None:
                watcher.preview(preview)
            watcher.progress(done, len(sigmas) - 1)
        x, denoised = engine.download(torch.stack(last)) / model.family.latent_scale
    if not x.isfinite().all():
        raise nan_error(f"Sampling with {model.recipe.source.name}", "It, a LoRA or a ControlNet")
    result = replace(latent, samples=x, hole_is_blank=False)
    return result, replace(result, samples=denoised)


def solve(
    engine: Engine,
    denoise: Denoiser,
    model: Model,
    latent: Latent,
    sampler: Sampler,
    sigmas: Sequence[float],
    noise: Noise,
) -> Steps:
    """A sampler's steps over any denoiser, on the device and in the denoiser's units."""
    clean = latent.samples.float() * model.family.latent_scale
    start = first_noise(latent, noise.seed) if noise.added else torch.zeros_like(clean)
    from_scratch = sigmas[0] >= model.levels.sigma_max * (1 - 1e-5) or (
        sampler.unit_start and not clean.any()
    )
    x = clean.add(start, alpha=math.hypot(sigmas[0], 1) if from_scratch else sigmas[0])
    if latent.noise_mask is not None:
        mask = fit_batch(resize_mask(latent.noise_mask, *clean.shape[2:]), len(clean))
        if sampler.own_mask_noise:
            among = latent if latent.drawn_among else replace(latent, batch_indices=None)
            start = first_noise(among, (noise.seed + 1) % 2**64)
        mask_at = mask_over_time(engine.upload(mask), model, sigmas)
        denoise = masked(denoise, mask_at, engine.upload(clean), engine.upload(start))
    fresh = step_noise(sampler.noise, latent, noise.seed, sigmas, engine.device, engine.upload)
    return sampler.solve(denoise, engine.upload(x), sigmas, fresh)


def _check_sigmas(sigmas: Sequence[float], sampler: Sampler) -> None:
    falls = all(a >= b for a, b in pairwise(sigmas)) and sigmas[-2] > 0 and sigmas[-1] >= 0
    rises = all(0 < a <= b for a, b in pairwise(sigmas))
    if not (falls or rises):
        raise DiffusionError("Sigmas must fall or rise throughout, and only the last may be zero.")
    if not (falls or sampler.climbs):
        raise DiffusionError("This sampler cannot follow rising sigmas. Use euler or dpmpp_2m.")
