"""The mathematics, against the authors' code."""

import math

import pytest
import torch

from diffusion.control.freecontrol import energy
from diffusion.control.freecontrol.basis import Components, Scatter
from diffusion.control.freecontrol.guide import inversion
from diffusion.control.freecontrol.steering import descended
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.solvers import ddim_original
from tests import conformance
from tests.conformance import assert_matches

LEVELS = NoiseLevels()
SIGMAS = LEVELS.table.tolist()


@pytest.fixture
def case():
    return conformance.reference("freecontrol")


def test_analysis(case):
    scatter = Scatter()
    for keys in case["in.seed_keys"].unbind(1):
        scatter.add(keys)
    means, axes = scatter.components(8)
    assert_matches(means, case["out.mean"])
    signs = (axes * case["out.basis"]).sum(2, keepdim=True).sign()
    assert_matches(axes * signs, case["out.basis"])


def test_mask(case):
    tokens = torch.zeros(77).index_fill(0, torch.tensor([5, 6]), 1)
    attention = sum(
        energy.token_attention(queries[:, None], case["in.cross_keys"][:, None], 4, tokens)
        for queries in case["in.cross_queries"]
    )
    token_map = energy.stretched(attention, dim=1)[0]
    assert_matches(token_map, case["out.token_map"])
    assert torch.equal(token_map > 0.3, case["out.mask"])


def test_energies_and_gradient(case):
    components, mask = (
        Components(case["out.mean"], case["out.basis"]),
        case["out.mask"][None].float(),
    )
    guide_keys, keys, sibling_keys = case["in.keys"].split(1, dim=1)
    own, guide = (energy.structure(each, components) for each in (keys, guide_keys))
    terms = {
        "foreground": energy.foreground(own, guide, mask),
        "background": energy.background(own, guide, mask),
        "appearance": energy.appearance(keys, sibling_keys, components),
        "unmasked": energy.foreground(own, guide, torch.ones_like(mask)),
    }
    for name, term in terms.items():
        assert_matches(term[:, 0], case[f"out.{name}"])

    keys, factors = keys.clone().requires_grad_(), energy.Factors(10, 0.05)
    total = 800 * 0.4 * energy.energy(keys, guide_keys, sibling_keys, mask, components, factors)
    assert_matches(total[None], case["out.total"])
    assert_matches(torch.autograd.grad(total, keys)[0][:, 0], case["out.gradient"])


def test_update(case):
    sigma, target = SIGMAS[796], SIGMAS[791]
    x = case["in.step.x"] * math.hypot(sigma, 1)
    (step,) = ddim_original(lambda x, s: x - s * case["in.step.eps"], x, (sigma, target), None)
    step = descended(step, case["in.step.gradient"], sigma, target)
    assert_matches(step.x / math.hypot(target, 1), case["out.step.x"])


def test_inversion(case):
    def denoise(x, sigma):
        seen, time = x / math.hypot(sigma, 1), LEVELS.timestep(sigma)
        return x - sigma * (math.tanh(time / 200) * seen + 0.05 * (seen + time / 10 + 1).sin())

    latents = list(inversion(denoise, case["in.step.x"], SIGMAS))
    guides = [latents[t] / math.hypot(SIGMAS[t], 1) for t in (1, 6, 501, 996)]
    assert_matches(torch.cat(guides), case["out.inversion"])
