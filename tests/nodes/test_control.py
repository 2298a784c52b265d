import pytest

from diffusion.errors import DiffusionError
from nodes.control import apply_control_net
from tests import tiny
from tests.studio import assert_differs, assert_same, prompt, random, studio_fixture  # noqa: F401

HINT = {"control_net": tiny.control(), "image": random(1, 50, 60, 3)}


def test_without_a_negative_both_sides_are_steered(studio):
    positive, negative = apply_control_net(prompt(1), prompt(2), **HINT)
    both = studio.sample(positive=positive, negative=negative).samples
    assert_same(studio.sample(positive=apply_control_net(prompt(1), **HINT)[0]).samples, both)
    assert_differs(studio.sample(positive=positive).samples, both)


@pytest.mark.parametrize(
    ("mode", "softened", "steers_negative"),
    [
        ("balanced", False, True),
        ("prompt_first", True, True),
        ("control_first", False, False),
        ("guess", True, False),
    ],
)
def test_modes(mode, softened, steers_negative):
    positive, negative = apply_control_net(prompt(1), prompt(2), mode=mode, **HINT)
    (control,) = positive.conditions[0].controls
    powers = pytest.approx([0.825 ** (12 - layer) for layer in range(13)])
    assert control.layer_scales == (powers if softened else None)
    assert bool(negative.conditions[0].controls) == steers_negative


def test_chained_controls_add_up(studio):
    half, _ = apply_control_net(prompt(1), strength=0.5, **HINT)
    twice, _ = apply_control_net(half, strength=0.5, **HINT)
    whole, _ = apply_control_net(prompt(1), **HINT)
    assert_same(studio.sample(positive=twice).samples, studio.sample(positive=whole).samples)


def test_a_negative_that_never_went_in_cannot_be_sampled(studio):
    with pytest.raises(DiffusionError, match="conditioning is empty"):
        studio.sample(negative=apply_control_net(prompt(1), **HINT).negative)
