from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from diffusion.conditioning import Area, Conditioning
from diffusion.networks.variations import Variation
from diffusion.sampling.guidance import cfg_sides, guided
from nodes.control import apply_control_net
from nodes.model_patches import add_downscale, free_u, limit_guidance, rescale_cfg, reuse_features
from tests import adapters, tiny
from tests.studio import assert_differs, assert_same, prompt, random, studio_fixture  # noqa: F401

X = 6 * random(2, 4, 12, 9) - 3
PLAIN = (prompt(1), prompt(2))
HINT = random(1, 96, 72, 3)
STEERED = apply_control_net(
    *apply_control_net(*PLAIN, control_net=tiny.control(), image=HINT),
    control_net=adapters.t2i_adapter(),
    image=HINT,
)


def denoised(studio, model, sigmas=(2.0,), cfg=5.0, sides=PLAIN):
    with guided(studio.context.engine, model, cfg_sides(*sides, cfg), X.shape) as denoise:
        return [denoise(X, sigma) for sigma in sigmas]


@pytest.mark.parametrize("size", [(8, 8), (5, 3), (2, 1)])
@pytest.mark.parametrize("adaptive", [False, True])
def test_freeu_scales_half_the_backbone_and_the_skips_lowest_frequencies(size, adaptive):
    (addon,) = free_u(tiny.models().model, 1.1, 1.5, 0.9, 0.2, adaptive).addons
    h, skip = random(2, *size, 32), random(2, *size, 5, seed=1)
    boosted, filtered = addon.variation([0, 1]).join(h, skip)

    spectrum = torch.fft.fft2(skip, dim=(1, 2))
    for row in {0, size[0] - 1}:
        for column in {0, size[1] - 1}:
            spectrum[:, row, column] *= 0.2
    assert_same(filtered, torch.fft.ifft2(spectrum, dim=(1, 2)).real)
    factors = (boosted / h).flatten(1, 2)
    assert_same(factors[..., 16:], torch.tensor(1.0))
    assert_same(factors[..., :16].amax(1), torch.tensor(1.5))
    assert_same(factors[..., :16].amin(1), torch.tensor(1.0 if adaptive else 1.5))


def test_downscale_shrinks_the_inner_blocks_within_its_window(studio):
    class Halving(Variation):
        def enter(self, number, h):
            return resized(h, (3, 2)) if number == 4 else h

        def join(self, h, skip):
            return resized(h, skip.shape[1:3]), skip

    def resized(h, size):
        return functional.interpolate(h.movedim(-1, 1), size, mode="bicubic").movedim(1, -1)

    early, late = denoised(studio, add_downscale(studio.model), (10.0, 1.0), cfg=1)
    assert late.equal(denoised(studio, studio.model, (1.0,), cfg=1)[0])
    with studio.context.engine.lease(studio.model.recipe, plain=True) as unet:
        time = torch.full((2,), studio.model.levels.timestep(10.0))
        prepared = unet.prepare(prompt(1).conditions[0].context.expand(2, -1, -1))
        noise = unet(X.movedim(1, -1) / 101**0.5, time, prepared, Halving())
    assert_same(early, X - 10 * noise.movedim(-1, 1))


@pytest.mark.parametrize("after_skip", [False, True])
def test_controls_and_reuse_work_on_a_shrunk_picture(studio, after_skip):
    shrunk = add_downscale(studio.model, 1, 2, 0, 1, after_skip, "area", "bilinear")
    (whole,) = denoised(studio, shrunk, (10.0,), sides=STEERED)
    assert_differs(whole, denoised(studio, shrunk, (10.0,))[0])
    first, second = denoised(studio, reuse_features(shrunk), (10.0, 10.0), sides=STEERED)
    assert_same(first, whole)
    assert_same(second, whole)


@pytest.mark.parametrize("regional", [False, True])
def test_rescaling_gives_v_the_spread_of_the_positive_side(studio, regional):
    part = replace(prompt(3).conditions[0], area=Area(4, 0, 8, 9))
    sides = (Conditioning(prompt(1).conditions + (part,) * regional), prompt(2))
    positive, plain, rescaled, half = (
        X / 5 - denoised(studio, rescale_cfg(studio.model, share), cfg=cfg, sides=sides)[0]
        for share, cfg in ((0, 1), (0, 5), (1, 5), (0.5, 5))
    )
    ratio = positive.std((1, 2, 3), keepdim=True) / plain.std((1, 2, 3), keepdim=True)
    assert_same(rescaled, plain * ratio)
    assert_same(half, (plain + rescaled) / 2)


def test_outside_its_window_guidance_never_reads_the_negative(studio):
    limited = limit_guidance(studio.model, 0, 0.5)
    assert denoised(studio, limited, (10.0,))[0].equal(denoised(studio, studio.model, (10.0,))[0])
    broken = Conditioning((replace(prompt(2).conditions[0], context=torch.zeros(1, 77, 3)),))
    (late,) = denoised(studio, limited, (0.5,), sides=(prompt(1), broken))
    assert late.equal(denoised(studio, studio.model, (0.5,), cfg=1)[0])


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_reused_features_of_the_same_input_give_the_same_result(studio, depth):
    model = rescale_cfg(free_u(studio.model))
    (expected,) = denoised(studio, model, sides=STEERED)
    for actual in denoised(studio, reuse_features(model, 2, depth), (2.0, 2.0), sides=STEERED):
        assert_same(actual, expected)


def test_features_are_renewed_at_the_interval_and_when_noise_rises(studio):
    sigmas = (9.0, 7.0, 5.0, 3.0, 1.0, 8.0)
    results = denoised(studio, reuse_features(studio.model, 3), sigmas)
    pairs = zip(results, denoised(studio, studio.model, sigmas), strict=True)
    exact = [bool((ours - whole).abs().max() < 1e-4) for ours, whole in pairs]
    assert exact == [True, False, False, True, False, True]


def test_blocks_that_the_unet_lacks_are_refused():
    model = tiny.models().model
    with pytest.raises(ValueError, match="at most 11"):
        add_downscale(model, 12)
    with pytest.raises(ValueError, match="at most 3"):
        reuse_features(model, depth=4)
    with pytest.raises(ValueError, match="has none"):
        free_u(tiny.models(widths=(16, 16, 16, 16)).model)
