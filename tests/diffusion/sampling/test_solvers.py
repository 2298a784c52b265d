import math

import diffusers
import pytest
import torch

from diffusion.latent import Latent
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.noise import first_noise, step_noise
from diffusion.sampling.samplers import SAMPLERS
from diffusion.sampling.schedulers import SCHEDULERS, exponential
from tests import conformance

SD = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
LEVELS = NoiseLevels()
MEAN, SPREAD = 0.3, 0.5
# U-ViT's samplers are made for many steps, and are tested against their authors' code.
ONE_STEP_CAPABLE = [name for name in SAMPLERS if not name.startswith(("dpm_solver", "euler_maru"))]

pytestmark = pytest.mark.filterwarnings("ignore:__array:DeprecationWarning")


def gaussian(x, sigma):
    """The ideal denoiser for normally distributed data."""
    return MEAN + (x - MEAN) * SPREAD**2 / (SPREAD**2 + sigma**2)


def solve(name, denoise, x, sigmas, seed=1):
    sampler = SAMPLERS[name]
    noise = step_noise(sampler.noise, Latent(x), seed, sigmas, x.device, lambda tensor: tensor)

    def on_both_sides(x, sigma):
        return denoise(x, sigma).repeat(1, 2, 1, 1)

    steps = list(
        sampler.solve(on_both_sides if sampler.sees_negative else denoise, x, sigmas, noise)
    )
    assert len(steps) == len(sigmas) - 1
    return steps[-1].x


def unit_noise(side):
    return first_noise(Latent(torch.zeros(1, 4, side, side)), 0)


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("euler", 1),
        *(
            (name, 2)
            for name in ("heun", "dpm_2", "dpmpp_2m", "lms", "uni_pc_bh2", "res_multistep")
        ),
    ],
)
def test_errors_shrink_at_the_solvers_order(name, order):
    start = torch.tensor([3.0], dtype=torch.float64)
    exact = MEAN + (start - MEAN) * math.hypot(SPREAD, 0.2) / math.hypot(SPREAD, 2)
    coarse, fine = (
        abs(solve(name, gaussian, start, exponential(0.2, 2, count + 1)[:-1]) - exact)
        for count in (32, 64)
    )
    assert math.log2(coarse / fine) > order - 0.2


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "lcm" and "gpu" not in name])
def test_samples_have_the_datas_distribution(name):
    sigmas = SCHEDULERS["karras"](LEVELS, 80)
    x = solve(name, gaussian, MEAN + unit_noise(32) * sigmas[0], sigmas)
    assert float(x.mean()) == pytest.approx(MEAN, abs=0.03)
    assert float(x.std()) == pytest.approx(SPREAD, abs=0.04)


@pytest.mark.parametrize("name", ONE_STEP_CAPABLE)
@pytest.mark.parametrize("sigmas", [(5.0, 0.0), (5.0, 2.0, 2.0, 1.0, 1.0, 0.5, 0.0)])
def test_single_and_repeated_levels_reach_a_certain_answer(name, sigmas):
    x = solve(name, lambda x, sigma: torch.ones_like(x), 1 + unit_noise(2) * sigmas[0], sigmas)
    assert (x - 1).abs().max() < (0.1 if name == "ddim_original" else 0.01)


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("euler", "EulerDiscrete", {}),
        ("euler_ancestral", "EulerAncestralDiscrete", {}),
        ("heun", "HeunDiscrete", {}),
        ("dpm_2", "KDPM2Discrete", {}),
        ("lms", "LMSDiscrete", {}),
        ("dpmpp_2m", "DPMSolverMultistep", {"lower_order_final": False}),
    ],
)
def test_solvers_match_diffusers(name, reference, options):
    def wavy(x, sigma):
        return gaussian(x, sigma) + 0.1 * torch.sin(x / math.hypot(sigma, 1))

    scheduler = getattr(diffusers, f"{reference}Scheduler")(**SD, **options)
    scheduler.set_timesteps(10)
    levels = tuple(dict.fromkeys(scheduler.sigmas.tolist()))
    sigmas = (*levels[:-1], 0.0) if name != "lms" else levels[:-1]
    start = unit_noise(4) * sigmas[0]
    visited = []
    ours = solve(name, lambda x, sigma: visited.append(sigma) or wavy(x, sigma), start, sigmas)

    def scale(sigma):  # Its multistep solver keeps latents at unit variance.
        return math.hypot(sigma, 1) if name == "dpmpp_2m" else 1

    x, generator = start / scale(sigmas[0]), torch.Generator().manual_seed(1)
    extra = {"generator": generator} if name == "euler_ancestral" else {}
    for time, sigma in zip(scheduler.timesteps, visited, strict=False):
        scheduler.scale_model_input(x, time)
        epsilon = (x * scale(sigma) - wavy(x * scale(sigma), sigma)) / sigma
        x = scheduler.step(epsilon, time, x, **extra).prev_sample
    torch.testing.assert_close(ours, x, atol=2e-4, rtol=0)


def test_lcm_renoises_its_prediction_in_full():
    x = solve("lcm", lambda x, sigma: torch.zeros_like(x), unit_noise(4), (5.0, 2.0), seed=0)
    torch.testing.assert_close(x, 2 * unit_noise(4))


def test_brownian_noise_is_one_path():
    latent = Latent(torch.zeros(1, 4, 4, 4))
    noise = step_noise("brownian", latent, 3, (9.0, 1.0, 0.0), torch.device("cpu"), lambda x: x)
    torch.testing.assert_close(noise(9, 5) * 2 + noise(5, 1) * 2, noise(9, 1) * math.sqrt(8))


@pytest.mark.parametrize(("steps", "cfg"), [(20, 9), (30, 1)])
def test_the_original_ddim_matches_its_authors_code(steps, cfg):
    reference, times = conformance.reference("sampler_ddim"), []

    def denoise(x, sigma):
        times.append(time := LEVELS.timestep(sigma))
        seen = x * LEVELS.scalings(sigma).c_in
        negative, positive = (
            math.tanh(time / 200) * seen + 0.05 * torch.sin(seen + time / 10 + c) for c in (0, 1)
        )
        return x - sigma * negative.lerp(positive, cfg)

    sigmas = SCHEDULERS["ddim_original"](LEVELS, steps)
    final = solve("ddim_original", denoise, reference["in.x"] * math.hypot(sigmas[0], 1), sigmas)
    assert times == reference[f"out.steps{steps}.model_t"].tolist()
    conformance.assert_matches(final, reference[f"out.steps{steps}.final"])


@pytest.mark.parametrize("name", [name for name, sampler in SAMPLERS.items() if sampler.climbs])
def test_rising_sigmas_lead_back_to_the_noise(name):
    sigmas, start = exponential(0.05, 10, 200)[:-1], 10 * unit_noise(2)
    back = solve(name, gaussian, solve(name, gaussian, start, sigmas), sigmas[::-1])
    torch.testing.assert_close(back, start, rtol=0.03, atol=0.03)
