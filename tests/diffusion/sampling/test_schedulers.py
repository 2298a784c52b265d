from itertools import pairwise

import pytest
import torch
from diffusers import DDIMScheduler, EulerDiscreteScheduler, LCMScheduler

from diffusion.errors import DiffusionError
from diffusion.sampling.levels import ConsistencyLevels, EdmLevels, NoiseLevels
from diffusion.sampling.samplers import schedule
from diffusion.sampling.schedulers import SCHEDULERS, turbo

SD = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
LEVELS = NoiseLevels()

pytestmark = pytest.mark.filterwarnings("ignore:__array:DeprecationWarning")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("normal", {}),
        ("karras", {"use_karras_sigmas": True}),
        ("exponential", {"use_exponential_sigmas": True}),
        ("simple", {"timestep_spacing": "trailing"}),
        ("ddim_uniform", {"timestep_spacing": "leading", "steps_offset": 1}),
    ],
)
def test_schedules_match_diffusers(name, options):
    reference = EulerDiscreteScheduler(**SD, **options)
    reference.set_timesteps(10)
    assert SCHEDULERS[name](LEVELS, 10) == pytest.approx(reference.sigmas.tolist(), rel=1e-4)


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize(
    "levels", [LEVELS, NoiseLevels("v", True), ConsistencyLevels(), EdmLevels("v")], ids=repr
)
def test_schedules_fall_to_zero(name, levels):
    for steps in (1, 2, 7, 1500):
        sigmas = SCHEDULERS[name](levels, steps)
        assert all(high >= low for high, low in pairwise(sigmas))
        assert sigmas[-2] > sigmas[-1] == 0


def test_the_original_ddim_keeps_a_stride_that_ends_past_the_table():
    timesteps = [LEVELS.timestep(sigma) for sigma in SCHEDULERS["ddim_original"](LEVELS, 3)[:-1]]
    assert timesteps == [999, 667, 334, 1]


def test_turbo_visits_the_distilled_timesteps():
    assert [LEVELS.timestep(sigma) for sigma in turbo(LEVELS, 3, 0.5)[:-1]] == [499, 399, 299]


def test_partial_denoising_runs_every_step_of_a_longer_schedule():
    normal = SCHEDULERS["normal"]
    assert schedule(normal, LEVELS, 4, 0.4) == normal(LEVELS, 10)[-5:]
    assert schedule(normal, LEVELS, 4, 0) == ()
    with pytest.raises(DiffusionError, match="Raise denoise"):
        schedule(normal, LEVELS, 20, 1e-9)


def test_zero_terminal_snr_matches_diffusers():
    signal = DDIMScheduler(**SD, rescale_betas_zero_snr=True).alphas_cumprod
    ours = 1 / (1 + NoiseLevels("v", True).table ** 2)
    torch.testing.assert_close(ours, signal, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("eps", "epsilon"), ("v", "v_prediction"), ("x0", "sample")]
)
def test_scalings_match_diffusers(ours, theirs):
    reference = EulerDiscreteScheduler(**SD, prediction_type=theirs)
    reference.set_timesteps(4)
    x, output, time = torch.tensor([2.0]), torch.tensor([0.7]), reference.timesteps[1]
    c_in, c_skip, c_out = NoiseLevels(ours).scalings(float(reference.sigmas[1]))
    torch.testing.assert_close(c_in * x, reference.scale_model_input(x, time))
    denoised = reference.step(output, time, x).pred_original_sample
    torch.testing.assert_close(c_skip * x + c_out * output, denoised)


def test_consistency_levels_match_diffusers():
    reference, levels = LCMScheduler(**SD), ConsistencyLevels()
    reference.set_timesteps(50)
    sigmas = levels.table.flip(0).tolist()
    assert [levels.timestep(sigma) for sigma in sigmas] == reference.timesteps.tolist()
    kept, predicted = reference.get_scalings_for_boundary_condition_discrete(19)
    assert levels.scalings(sigmas[-1]).c_skip == pytest.approx(kept + predicted, abs=1e-9)


def test_percentages_are_shares_of_the_timesteps():
    assert LEVELS.sigma_at(0) > 1e9
    assert LEVELS.timestep(LEVELS.sigma_at(1 / 3)) == 666
    assert LEVELS.sigma_at(1) == 0
