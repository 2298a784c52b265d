"""Sampling from parts: a sampler, a schedule, noise and guidance are each a value."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from diffusion.conditioning import Conditioning
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.sampling import schedulers, solvers
from diffusion.sampling.guidance import cfg_sides
from diffusion.sampling.loop import Guider
from diffusion.sampling.noise import Noise
from diffusion.sampling.samplers import SAMPLERS, Sampler, schedule
from graph import Port, Range, node

from .context import Context
from .ports import Seed
from .sampling import AddNoise, Cfg, Denoise, SamplerName, SchedulerName, StepIndex, Steps, run

NEARLY_CLEAN = 0.0001
"""Stands for a sigma of 0, at which no network can be asked."""

Sigmas = Annotated[schedulers.Sigmas, Port("SIGMAS")]
Sigma = Annotated[float, Range(NEARLY_CLEAN, 5000, 0.01)]
Shape = Annotated[float, Range(0.01, 50, 0.01), "Under 1, steps crowd at this end."]


class Sampled(NamedTuple):
    output: Latent
    denoised_output: Annotated[Latent, "What the last step predicted, free of leftover noise."]


class Halves(NamedTuple):
    high_sigmas: Sigmas
    low_sigmas: Sigmas


@node("SamplerCustom")
def sampler_custom(
    context: Context,
    model: Model,
    add_noise: AddNoise = True,
    noise_seed: Seed = 0,
    cfg: Cfg = 8.0,
    *,
    positive: Conditioning,
    negative: Conditioning,
    sampler: Sampler,
    sigmas: Sigmas,
    latent_image: Latent,
) -> Sampled:
    """Sample along any schedule."""
    guider, noise = cfg_guider(model, positive, negative, cfg), Noise(noise_seed, add_noise)
    return sampler_custom_advanced(context, noise, guider, sampler, sigmas, latent_image)


@node("SamplerCustomAdvanced")
def sampler_custom_advanced(
    context: Context,
    noise: Noise,
    guider: Guider,
    sampler: Sampler,
    sigmas: Sigmas,
    latent_image: Latent,
) -> Sampled:
    """Sample along any schedule, under any guidance."""
    return Sampled(*run(context, guider, latent_image, sampler, tuple(map(float, sigmas)), noise))


@node("KSamplerSelect")
def k_sampler_select(
    sampler_name: SamplerName = "euler",
    eta: Annotated[
        float | None, Range(0, 100, 0.01), "Fresh noise a step: 0 none, 1 usual."
    ] = None,
) -> Sampler:
    """One of the built-in samplers."""
    sampler = SAMPLERS[sampler_name]
    if eta is None:
        return sampler
    solve: Callable[..., solvers.Steps] = sampler.solve
    if "eta" not in inspect.signature(solve).parameters:
        raise ValueError(f"{sampler_name} has no eta. Leave it out, or choose another sampler.")
    return replace(sampler, solve=partial(solve, eta=eta), climbs=sampler.climbs and not eta)


@node("RandomNoise")
def random_noise(noise_seed: Seed = 0, add_noise: AddNoise = True) -> Noise:
    """The noise that a seed gives."""
    return Noise(noise_seed, add_noise)


@node("CFGGuider")
def cfg_guider(
    model: Model,
    positive: Conditioning,
    negative: Annotated[Conditioning | None, "Without it, cfg has no effect."] = None,
    cfg: Cfg = 8.0,
) -> Guider:
    """Classifier-free guidance: away from one prompt and towards another."""
    return Guider(model, cfg_sides(positive, negative, cfg) if negative else [(positive, 1.0)])


@node("DualCFGGuider")
def dual_cfg_guider(
    model: Model,
    cond1: Conditioning,
    cond2: Conditioning,
    negative: Conditioning,
    cfg_conds: Annotated[Cfg, "From cond2 towards cond1."] = 8.0,
    cfg_cond2_negative: Annotated[Cfg, "From the negative towards cond2."] = 8.0,
    style: Annotated[Literal["regular", "nested"], "nested multiplies the two."] = "regular",
) -> Guider:
    """Guidance in two stages, as for an instruction and the picture that it edits."""
    outer = cfg_cond2_negative
    inner = cfg_conds * outer if style == "nested" else cfg_conds
    return Guider(model, [(cond1, inner), (cond2, outer - inner), (negative, 1 - outer)])


@node("BasicScheduler")
def basic_scheduler(
    model: Model, scheduler: SchedulerName = "simple", steps: Steps = 20, denoise: Denoise = 1.0
) -> Sigmas:
    """One of KSampler's schedules."""
    return schedule(schedulers.SCHEDULERS[scheduler], model.levels, steps, denoise)


@node("SDTurboScheduler")
def sd_turbo_scheduler(
    model: Model, steps: Annotated[int, Range(1, 10)] = 1, denoise: Denoise = 1.0
) -> Sigmas:
    """The levels that SD Turbo and SDXL Turbo were distilled on."""
    return schedulers.turbo(model.levels, steps, denoise)


@node("BetaSamplingScheduler")
def beta_sampling_scheduler(
    model: Model, steps: Steps = 20, alpha: Shape = 0.6, beta: Shape = 0.6
) -> Sigmas:
    """Timesteps from a beta distribution: alpha shapes the clean end, and beta the noisy one."""
    return schedulers.beta(model.levels, steps, alpha, beta)


@node("AlignYourStepsScheduler")
def align_your_steps_scheduler(
    model_type: Literal["SD1", "SDXL"] = "SD1",
    steps: Steps = 10,
    denoise: Annotated[Denoise, "The share of the steps, from the end, that run."] = 1.0,
) -> Sigmas:
    """Levels that NVIDIA optimised for sampling in about ten steps."""
    return schedulers.aligned(model_type, steps, denoise)


@node("KarrasScheduler")
def karras_scheduler(
    steps: Steps = 20,
    sigma_max: Sigma = 14.614642,
    sigma_min: Sigma = 0.0291675,
    rho: Annotated[float, Range(0, 100, 0.1), "Higher favours low noise. 0 is exponential."] = 7.0,
) -> Sigmas:
    """Levels between two sigmas, even in sigma to the power 1/rho."""
    if rho == 0:
        return schedulers.exponential(sigma_min, sigma_max, steps)
    return schedulers.karras(sigma_min, sigma_max, steps, rho)


@node("SplitSigmas")
def split_sigmas(
    sigmas: Sigmas, step: Annotated[StepIndex, "How many steps the first part has."] = 0
) -> Halves:
    """Cut a schedule in two, for samplers that take turns."""
    return Halves(sigmas[: step + 1], sigmas[step:])


@node("FlipSigmas")
def flip_sigmas(sigmas: Sigmas) -> Sigmas:
    """Reverse a schedule. With no added noise, a sampler then takes a picture back to its noise."""
    return tuple(sigma or NEARLY_CLEAN for sigma in sigmas[::-1])


@node("SetFirstSigma")
def set_first_sigma(sigmas: Sigmas, sigma: Annotated[float, Range(0, 20000)] = 136.0) -> Sigmas:
    """Start a schedule from another level."""
    return (sigma, *sigmas[1:])
