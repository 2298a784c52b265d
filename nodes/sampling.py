"""The everyday samplers, and how a model relates noise to time."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from diffusion.conditioning import Conditioning
from diffusion.control.notes import notes
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.sampling.guidance import cfg_sides
from diffusion.sampling.levels import ConsistencyLevels, EdmLevels, NoiseLevels, Prediction
from diffusion.sampling.loop import Guider, Watcher, sample
from diffusion.sampling.noise import Noise
from diffusion.sampling.previews import preview
from diffusion.sampling.samplers import SAMPLERS, Sampler, schedule
from diffusion.sampling.schedulers import SCHEDULERS, Sigmas
from graph import Choices, Range, node

from .context import Context
from .ports import Fraction, Seed

MAX_STEPS = 10000

Steps = Annotated[int, Range(1, MAX_STEPS), "More steps are slower, and finer up to a point."]
StepIndex = Annotated[int, Range(0, MAX_STEPS)]
Cfg = Annotated[float, Range(0, 100, 0.1), "How hard to follow the prompt. 1 ignores the negative."]
SamplerName = Annotated[str, Choices(lambda: SAMPLERS), "How each step is taken."]
SchedulerName = Annotated[str, Choices(lambda: SCHEDULERS), "Which noise levels the steps visit."]
Denoise = Annotated[Fraction, "How much of the latent to replace. 1 starts from pure noise."]
AddNoise = Annotated[bool, "Off to go on from another sampler's leftover noise."]
OtherSampler = Annotated[Sampler | None, "Takes the place of `sampler_name`, as a plugin's does."]


@node("KSampler")
def k_sampler(
    context: Context,
    model: Model,
    seed: Seed = 0,
    steps: Steps = 20,
    cfg: Cfg = 8.0,
    sampler_name: SamplerName = "euler",
    scheduler: SchedulerName = "normal",
    *,
    positive: Conditioning,
    negative: Conditioning,
    latent_image: Latent,
    denoise: Denoise = 1.0,
    sampler: OtherSampler = None,
) -> Latent:
    """Add noise to a latent, and remove it step by step as the prompts direct."""
    sampler = sampler or SAMPLERS[sampler_name]
    sigmas = schedule(
        SCHEDULERS[scheduler], model.levels, steps, denoise, sampler.skips_lowest_level
    )
    if denoise < 1 and latent_image.hole_is_blank:
        context.warn(
            f"VAEEncodeForInpaint paints the masked area grey, and denoise {denoise:g} keeps some "
            "of that grey. Use denoise 1, or InpaintModelConditioning to start from the picture."
        )
    guider = Guider(model, cfg_sides(positive, negative, cfg))
    return run(context, guider, latent_image, sampler, sigmas, Noise(seed))[0]


@node("KSamplerAdvanced")
def k_sampler_advanced(
    context: Context,
    model: Model,
    add_noise: AddNoise = True,
    noise_seed: Seed = 0,
    steps: Steps = 20,
    cfg: Cfg = 8.0,
    sampler_name: SamplerName = "euler",
    scheduler: SchedulerName = "normal",
    *,
    positive: Conditioning,
    negative: Conditioning,
    latent_image: Latent,
    start_at_step: Annotated[StepIndex, "How many of the steps to skip."] = 0,
    end_at_step: Annotated[StepIndex, "Stop after this step, counted from 1."] = MAX_STEPS,
    return_with_leftover_noise: Annotated[bool, "On if another sampler goes on."] = False,
    sampler: OtherSampler = None,
) -> Latent:
    """Run a part of a schedule, so that models or prompts can take turns on one picture."""
    sampler = sampler or SAMPLERS[sampler_name]
    sigmas = schedule(SCHEDULERS[scheduler], model.levels, steps, 1, sampler.skips_lowest_level)
    sigmas = sigmas[start_at_step : end_at_step + 1]
    if not return_with_leftover_noise:
        sigmas = (*sigmas[:-1], 0.0)
    guider = Guider(model, cfg_sides(positive, negative, cfg))
    return run(context, guider, latent_image, sampler, sigmas, Noise(noise_seed, add_noise))[0]


@node("ModelSamplingDiscrete")
def model_sampling_discrete(
    model: Model,
    sampling: Literal["eps", "v", "x0", "lcm"] = "eps",
    zsnr: Annotated[bool, "The model was trained with zero terminal signal."] = False,
) -> Model:
    """Say what a model predicts, where its file does not."""
    levels = ConsistencyLevels("eps", zsnr) if sampling == "lcm" else NoiseLevels(sampling, zsnr)
    return replace(model, levels=levels)


@node("ModelSamplingContinuousEDM")
def model_sampling_continuous_edm(
    model: Model,
    sampling: Prediction = "v",
    sigma_max: Annotated[float, Range(0.0001, 1000, 0.001)] = 120.0,
    sigma_min: Annotated[float, Range(0.0001, 1000, 0.001)] = 0.002,
) -> Model:
    """For a model trained on continuous noise levels between these two."""
    if sigma_min >= sigma_max:
        raise ValueError(f"sigma_min ({sigma_min:g}) must be below sigma_max ({sigma_max:g}).")
    return replace(model, levels=EdmLevels(sampling, lowest=sigma_min, highest=sigma_max))


def run(
    context: Context, guider: Guider, latent: Latent, sampler: Sampler, sigmas: Sigmas, noise: Noise
) -> tuple[Latent, Latent]:
    """`sample`, with the job's progress and previews."""
    for note in notes(guider.model, guider.sides, latent, sigmas):
        context.warn(note)
    watcher = Watcher(context.progress)
    if context.wants_previews:
        family = guider.model.family
        watcher = replace(watcher, preview=lambda x: context.preview(partial(preview, x, family)))
    return sample(context.engine, guider, latent, sampler, sigmas, noise, watcher)
