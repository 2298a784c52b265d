"""The batched, shared and cached step against one plain network call for each condition."""

from contextlib import closing
from dataclasses import replace

import pytest
import torch

from diffusion.conditioning import Area, Condition, Conditioning, Control
from diffusion.errors import DiffusionError
from diffusion.models import SD2, Window
from diffusion.networks.variations import PLAIN, Variation
from diffusion.runtime.engine import Engine
from diffusion.sampling.guidance import cfg_sides, guided
from tests import tiny

torch.manual_seed(0)
MODEL, NET = tiny.models().model, tiny.control()
X = 3 * torch.randn(2, 4, 12, 9)
HINT = torch.rand(1, 96, 72, 3)
HOUSE, BLUR, TOWER = (Condition(torch.randn(1, tokens, 16)) for tokens in (77, 77, 154))
SIGMA = 2.5


@pytest.fixture(scope="module")
def engine():
    with closing(Engine("cpu", "fp32")) as engine:
        yield engine


def denoise(engine, positive, negative, cfg=7.0, sigma=SIGMA):
    sides = cfg_sides(Conditioning(tuple(positive)), Conditioning(tuple(negative)), cfg)
    with guided(engine, MODEL, sides, X.shape) as denoiser:
        return denoiser(X, sigma)


def alone(engine, condition, strength=0.0, x=X):
    h = x.movedim(1, -1) / (SIGMA**2 + 1) ** 0.5
    time = torch.full((2,), MODEL.levels.timestep(SIGMA))
    context = condition.context.expand(2, -1, -1)
    with (
        engine.lease(MODEL.recipe, plain=True) as unet,
        engine.lease(NET.recipe, plain=True) as net,
    ):

        class Steered(Variation):
            def steer(self, skips):
                residuals = net(h, time, net.prepare(HINT.expand(2, -1, -1, -1), context))
                return [skip + strength * each for skip, each in zip(skips, residuals, strict=True)]

        noise = unet(h, time, unet.prepare(context), Steered() if strength else PLAIN)
    return x - SIGMA * noise.movedim(-1, 1)


def assert_close(actual, expected):
    assert (actual - expected).norm() / expected.norm() < 1e-4


def test_prompts_of_unequal_length(engine):
    expected = alone(engine, BLUR).lerp(alone(engine, TOWER), 7)
    assert_close(denoise(engine, [TOWER], [BLUR]), expected)


def test_at_cfg_one_the_negative_is_not_evaluated(engine):
    broken = Condition(torch.full((1, 77, 16), torch.nan))
    assert_close(denoise(engine, [HOUSE], [broken], cfg=1), alone(engine, HOUSE))


@pytest.mark.parametrize("both_sides", [False, True])
def test_a_control_on_the_positive_side(engine, both_sides):
    steered = replace(HOUSE, controls=(Control(NET, HINT, 0.6, both_sides=both_sides),))
    expected = alone(engine, BLUR, 0.6 * both_sides).lerp(alone(engine, HOUSE, 0.6), 7)
    assert_close(denoise(engine, [steered], [BLUR]), expected)


def test_stacked_controls_add_up_and_one_outside_its_window_does_nothing(engine):
    late = Control(NET, HINT * torch.nan, window=Window(0.9, 1))
    controls = (Control(NET, HINT, 0.2), Control(NET, HINT.clone(), 0.5), late)
    actual = denoise(engine, [replace(HOUSE, controls=controls)], [BLUR], cfg=1)
    assert_close(actual, alone(engine, HOUSE, 0.7))


def test_masks_and_strengths_weigh_the_average(engine):
    mask = torch.rand(1, 12, 9)
    actual = denoise(engine, [HOUSE, replace(TOWER, mask=mask, strength=2)], [BLUR], cfg=1)
    assert_close(actual, (alone(engine, HOUSE) + 2 * mask * alone(engine, TOWER)) / (1 + 2 * mask))


def test_an_area_is_guided_on_its_crop_and_fades_at_its_inner_edge(engine):
    actual = denoise(engine, [HOUSE, replace(TOWER, area=Area(4, 0, 99, 99))], [BLUR])
    expected = alone(engine, BLUR).lerp(alone(engine, HOUSE), 7)
    crop = X[:, :, 4:]
    part = alone(engine, BLUR, x=crop).lerp(alone(engine, TOWER, x=crop), 7)
    weight = torch.tensor([0.5, 1, 1, 1, 1, 1, 1, 1])[:, None]
    expected[:, :, 4:] = (expected[:, :, 4:] + weight * part) / (1 + weight)
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (Condition(torch.zeros(1, 77, 24)), "another kind of model"),
        (replace(HOUSE, area=Area(0, 9, 4, 4)), "x=72, y=0 covers none of the 72x96"),
        (replace(HOUSE, controls=(Control(tiny.control(SD2), HINT),)), "ControlNet for SD2"),
        (replace(HOUSE, controls=(Control(NET, HINT, layer_scales=(1, 1)),)), "13 layers"),
    ],
)
def test_mistakes_are_named(engine, condition, message):
    with pytest.raises(DiffusionError, match=message):
        denoise(engine, [condition], [BLUR])
