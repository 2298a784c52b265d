import math

import pytest
import torch

from diffusion.sampling.samplers import SAMPLERS
from diffusion.sampling.schedulers import SCHEDULERS
from diffusion.sampling.uvit import ContinuousLevels, DiscreteLevels
from tests import conformance

CONTINUOUS = (ContinuousLevels(), "dpm_solver", "dpm_solver")
DISCRETE = (DiscreteLevels(), "dpm_solver_data", "sgm_uniform")
METHODS = {
    "continuous": CONTINUOUS,
    "discrete": DISCRETE,
    "ode": (ContinuousLevels(), "euler_maruyama_ode", "normal"),
    "sde": (ContinuousLevels(), "euler_maruyama", "normal"),
}
CASES = [(name, steps) for name in ("continuous", "discrete") for steps in (25, 30, 50)]


def solve(method, steps, denoise, start, noise):
    levels, sampler, scheduler = METHODS[method]
    sigmas = SCHEDULERS[scheduler](levels, steps)
    x = start * math.hypot(sigmas[0], 1)
    taken = list(SAMPLERS[sampler].solve(denoise, x, sigmas, lambda *_: next(noise)))
    assert len(taken) == steps
    return taken[-1].x


@pytest.mark.parametrize(("method", "steps"), [*CASES, ("ode", 50), ("sde", 50)])
def test_matches_the_authors_code(method, steps):
    case, times, inputs = conformance.reference("sampler_uvit"), [], []

    def denoise(x, sigma):
        times.append(time := METHODS[method][0].timestep(sigma))
        inputs.append(scaled := x / math.hypot(sigma, 1))
        null, positive = (
            math.tanh(time / 200) * scaled + 0.05 * (scaled + time / 10 + c).sin() for c in (0, 1)
        )
        return x - sigma * null.lerp(positive, 1.4)

    final = solve(method, steps, denoise, case["in.x"], iter(case["in.sde_noise"]))
    found = {"model_t": torch.tensor(times), "model_x": torch.cat(inputs), "final": final}
    for name, value in found.items():
        tolerance = 2e-3 if method == "continuous" else 1e-4
        conformance.assert_matches(value, case[f"out.{method}{steps}.{name}"], tolerance)


@pytest.mark.parametrize(
    ("method", "steps"), [("continuous", 50), ("discrete", 50), ("ode", 500), ("sde", 500)]
)
def test_the_exact_denoiser_of_a_gaussian_gives_that_gaussian(method, steps):
    generator = torch.Generator().manual_seed(0)
    noise = iter(lambda: torch.randn(4000, generator=generator), None)
    samples = solve(method, steps, lambda x, sigma: x / (1 + 4 * sigma**2), next(noise), noise)
    assert samples.std().item() == pytest.approx(0.5, rel=0.04)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_the_fewest_steps_stay_finite(method, steps):
    ones = torch.ones(2)
    assert solve(method, steps, lambda x, sigma: x / 9, ones, iter([ones] * 4)).isfinite().all()
