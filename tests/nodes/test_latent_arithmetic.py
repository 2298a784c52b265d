import pytest
import torch

from diffusion.latent import Latent
from diffusion.sampling.noise import first_noise
from nodes import latent_arithmetic as nodes


def filled(cell, count=1, side=4):
    return Latent(torch.tensor(cell).float().view(1, -1, 1, 1).expand(count, -1, side, side))


@pytest.mark.parametrize(
    ("node", "option", "cell"),
    [
        (nodes.latent_blend, 0.25, (0.5, 3)),
        (nodes.latent_add, False, (2, 4)),
        (nodes.latent_add, True, (2, -4)),
        (nodes.latent_interpolate, 0.5, (4.5**0.5, 4.5**0.5)),
    ],
)
def test_latents_of_other_sizes_and_batches_mix(node, option, cell):
    mixed = node(filled((2, 0), count=3), filled((0, 4), count=2, side=6), option)
    torch.testing.assert_close(mixed.samples, filled(cell, count=3).samples)


def test_joined_batches_keep_their_noise():
    parts = filled((1,), count=2), filled((2,))
    expected = torch.cat([first_noise(part, 3) for part in parts])
    assert torch.equal(first_noise(nodes.latent_batch(*parts), 3), expected)


def test_latents_of_other_channels_are_refused():
    with pytest.raises(ValueError, match="2 and 1 channels"):
        nodes.latent_add(filled((1, 2)), filled((1,)))
