from functools import partial, reduce

import pytest
import torch

from diffusion.conditioning import Area
from diffusion.sampling.fitting import mask_bounds
from nodes import conditioning as nodes
from tests.studio import assert_differs, assert_same, prompt, studio_fixture  # noqa: F401


def text(conditioning):
    return conditioning.conditions[0].context


def test_averaging_pads_or_cuts_the_second_prompt(studio):
    short = prompt(1)
    long = nodes.conditioning_concat(studio.context, prompt(2), prompt(3))
    padded = text(nodes.conditioning_average(studio.context, long, short, 0.25))
    assert_same(padded[:, :77], 0.25 * text(prompt(2)) + 0.75 * text(short))
    assert_same(padded[:, 77:], 0.25 * text(prompt(3)))
    assert_same(text(nodes.conditioning_average(studio.context, short, long, 0)), text(prompt(2)))


def test_only_the_first_of_a_combination_is_appended(studio):
    both = nodes.conditioning_combine(prompt(2), prompt(3))
    assert text(nodes.conditioning_concat(studio.context, prompt(1), both)).shape[1] == 154
    assert "only the first" in studio.context.warnings[0]


def test_an_area_in_shares_is_the_same_area_in_pixels(studio):
    areas = (
        nodes.conditioning_set_area(prompt(3), 48, 72, 24, 0),
        nodes.conditioning_set_area_percentage(prompt(3), 2 / 3, 1, 1 / 3, 0),
    )
    in_pixels, in_shares = (
        studio.sample(positive=nodes.conditioning_combine(prompt(1), area)).samples
        for area in areas
    )
    assert_same(in_shares, in_pixels)
    assert_differs(in_pixels, studio.sample().samples)


@pytest.mark.parametrize(
    "silenced",
    [
        nodes.conditioning_set_mask(prompt(3), torch.zeros(1, 5, 5)),
        nodes.conditioning_set_area_strength(prompt(3), 0),
        nodes.conditioning_set_timestep_range(prompt(3), 0.4, 0.6),
    ],
)
def test_a_prompt_counts_only_where_and_when_it_is_set(studio, silenced):
    positive = nodes.conditioning_combine(prompt(1), silenced)
    assert_same(studio.sample(positive=positive).samples, studio.sample().samples)


def test_mask_bounds():
    mask = torch.zeros(2, 32, 32)
    mask[0, 3, 20] = mask[1, 14, 22] = 0.1
    assert mask_bounds(mask, 32, 32) == Area(top=3, left=20, height=12, width=8)


@pytest.mark.parametrize("join", ["combine", "concat"])
def test_a_conditioning_cannot_double_for_ever(studio, join):
    node = {
        "combine": nodes.conditioning_combine,
        "concat": partial(nodes.conditioning_concat, studio.context),
    }[join]
    with pytest.raises(ValueError, match="fewer"):
        reduce(lambda each, _: node(each, each), range(12), prompt(1))


@pytest.mark.parametrize("node", [nodes.conditioning_average, nodes.conditioning_concat])
def test_prompts_for_different_models_do_not_mix(studio, node):
    with pytest.raises(ValueError, match="one clip"):
        node(studio.context, prompt(1), nodes.amended(prompt(2), context=torch.ones(1, 77, 24)))
