from dataclasses import replace
from functools import partial

import diffusers
import pytest
import torch

from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.runtime.hardware import Hardware
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.sampling.samplers import Sampler
from diffusion.sampling.solvers import Step
from graph import Cancelled
from nodes import custom_sampling as custom
from nodes.control import apply_control_net
from nodes.latents import empty_latent_image, latent_from_batch
from nodes.sampling import k_sampler_advanced, model_sampling_continuous_edm
from tests import tiny
from tests.studio import assert_differs, assert_same, prompt, random, studio_fixture  # noqa: F401


def test_a_seed_decides_the_picture_and_leaves_torchs_generator_alone(studio):
    state = torch.get_rng_state()
    first, again, other = (
        studio.sample(seed=seed, sampler_name="euler_ancestral").samples
        for seed in (2**64 - 1, 2**64 - 1, 0)
    )
    assert torch.equal(first, again)
    assert_differs(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_steps_report_progress_and_previews(studio):
    studio.sample(steps=3, sampler_name="heun")
    assert studio.context.steps == [(1, 3), (2, 3), (3, 3)]
    assert [picture.size for picture in studio.context.previews] == [(9, 9)] * 3


def test_a_cancelled_job_stops_and_spoils_nothing(studio):
    before = studio.sample().samples
    studio.context.cancelled = True
    with pytest.raises(Cancelled):
        studio.sample(steps=10000)
    studio.context.cancelled = False
    assert torch.equal(studio.sample().samples, before)


def test_a_nan_weight_fails_the_sampler(studio):
    weights = tiny.weights(studio.model.recipe.config)
    weights["out.2.bias"][0] = torch.nan
    recipe = replace(studio.model.recipe, source=tiny.InMemory("broken.safetensors", weights))
    with pytest.raises(DiffusionError, match=r"broken\.safetensors gave NaN"):
        studio.sample(model=replace(studio.model, recipe=recipe))


def test_no_denoising_returns_the_latent(studio):
    latent = Latent(random(1, 4, 9, 9))
    assert studio.sample(latent_image=latent, denoise=0) is latent
    assert studio.sample(k_sampler_advanced, latent_image=latent, start_at_step=2) is latent


def test_two_samplers_can_share_a_schedule(studio):
    half = studio.sample(
        k_sampler_advanced, steps=4, end_at_step=2, return_with_leftover_noise=True
    )
    rest = studio.sample(
        k_sampler_advanced, steps=4, start_at_step=2, add_noise=False, latent_image=half
    )
    assert_same(rest.samples, studio.sample(steps=4).samples)


@pytest.mark.parametrize(
    ("sampler_name", "hints"),
    [("euler", 4), ("euler_ancestral", 4), ("dpmpp_2m_sde", 4), ("euler", 3), ("euler", 5)],
)
def test_one_picture_of_a_batch_can_be_made_alone(studio, sampler_name, hints):
    batch = empty_latent_image(72, 72, 4)
    positive, _ = apply_control_net(
        prompt(1), control_net=tiny.control(), image=random(hints, 72, 72, 3)
    )
    together, alone = (
        studio.sample(latent_image=latent, positive=positive, sampler_name=sampler_name, steps=3)
        for latent in (batch, latent_from_batch(batch, 2))
    )
    assert_same(alone.samples, together.samples[2:3])


def test_a_sampler_from_elsewhere_takes_the_place_of_the_named_one(studio):
    def guess_once(denoise, x, sigmas, noise):
        denoised = denoise(x, sigmas[0])
        yield Step(denoised, denoised)

    assert_same(studio.sample(sampler=Sampler(guess_once)).samples, studio.sample(steps=1).samples)


def test_the_parts_add_up_to_ksampler(studio):
    sigmas = custom.basic_scheduler(studio.model, "karras", 3)
    sampler = custom.k_sampler_select("euler", eta=1.0)
    output, denoised = custom.sampler_custom(
        studio.context, sampler=sampler, sigmas=sigmas, **studio.inputs
    )
    expected = studio.sample(steps=3, scheduler="karras", sampler_name="euler_ancestral").samples
    assert_same(output.samples, expected)
    assert_same(denoised.samples, expected)


@pytest.mark.parametrize(("style", "scales"), [("regular", (3, 1)), ("nested", (1.5, 2))])
def test_dual_guidance_with_equal_lower_stages_is_plain_guidance(studio, style, scales):
    guider = custom.dual_cfg_guider(studio.model, prompt(1), prompt(2), prompt(2), *scales, style)
    output, _ = custom.sampler_custom_advanced(
        studio.context,
        custom.random_noise(),
        guider,
        custom.k_sampler_select(),
        custom.basic_scheduler(studio.model, "normal", 2),
        studio.inputs["latent_image"],
    )
    assert_same(output.samples, studio.sample().samples)


@pytest.mark.parametrize("sigmas", [(1.0, 2.0, 0.0), (2.0, 0.0, 0.0), (torch.nan, 1.0, 0.0)])
def test_unusable_schedules_are_refused(studio, sigmas):
    sampler = custom.k_sampler_select()
    with pytest.raises(DiffusionError, match="Sigmas must fall"):
        custom.sampler_custom(studio.context, sampler=sampler, sigmas=sigmas, **studio.inputs)


def test_eta_is_refused_where_it_means_nothing():
    with pytest.raises(ValueError, match="heun has no eta"):
        custom.k_sampler_select("heun", eta=0.5)


def test_a_step_that_cannot_fit_in_memory_is_refused(studio, monkeypatch):
    monkeypatch.setattr(Hardware, "memory", 10**6)
    studio.sample()
    with pytest.raises(OutOfMemoryError, match="72x72 with a batch of 16"):
        studio.sample(latent_image=empty_latent_image(72, 72, 16))


def test_only_some_samplers_follow_flipped_sigmas(studio):
    sigmas = custom.flip_sigmas((2.0, 1.0, 0.0))
    assert sigmas == (0.0001, 1.0, 2.0)
    run = partial(custom.sampler_custom, studio.context, sigmas=sigmas, **studio.inputs)
    assert run(sampler=custom.k_sampler_select("euler"), add_noise=False).output.samples.any()
    for sampler in (("euler", 1.0), ("uni_pc",)):
        with pytest.raises(DiffusionError, match="cannot follow rising sigmas"):
            run(sampler=custom.k_sampler_select(*sampler))


@pytest.mark.parametrize(("cfg", "rescaling"), [(1.0, 0.0), (2.0, 0.7)])
def test_cfg_pp_keeps_the_noise_that_the_negative_prompt_sees(studio, cfg, rescaling):
    latent = Latent(random(1, 4, 9, 9), (random(1, 9, 9, seed=1) > 0.5).float())
    model = replace(studio.model, rescaling=rescaling)

    def step(name, **inputs):
        inputs = {**studio.inputs, "model": model, "cfg": cfg, "latent_image": latent, **inputs}
        sampler = custom.k_sampler_select(name)
        return custom.sampler_custom(studio.context, sampler=sampler, sigmas=(2.0, 1.0), **inputs)

    plain = step("euler")
    negative = step("euler", model=studio.model, cfg=0.0, latent_image=Latent(latent.samples))
    gap = plain.denoised_output.samples - negative.denoised_output.samples
    assert_same(step("euler_cfg_pp").output.samples, plain.output.samples + gap / 2)


def test_aligned_steps_stretch_the_published_ten():
    # diffusers has them rounded to whole timesteps.
    published = diffusers.schedulers.AysSchedules["StableDiffusionXLSigmas"]
    aligned = partial(custom.align_your_steps_scheduler, "SDXL")
    assert aligned(20)[::2] == pytest.approx(published, abs=5e-3)
    assert aligned(10, 0.3) == pytest.approx(published[7:], abs=5e-3)


def test_schedules_that_would_overflow_are_refused(studio):
    with pytest.raises(DiffusionError, match="too small for these sigmas"):
        custom.karras_scheduler(rho=0.001)
    with pytest.raises(DiffusionError, match="no Turbo steps"):
        custom.sd_turbo_scheduler(model_sampling_continuous_edm(studio.model))
