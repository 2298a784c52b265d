import pytest
import torch

from diffusion.latent import Latent
from diffusion.sampling.noise import first_noise
from nodes import latents as nodes


@pytest.mark.parametrize(
    ("inputs", "size"),
    [
        ({"width": 100, "height": 200}, (25, 12)),
        ({"width": 0, "height": 160}, (20, 30)),
        ({"width": 0, "height": 0, "scale_by": 1.5}, (15, 22)),
    ],
)
def test_upscaling_sizes(inputs, size):
    assert (
        nodes.latent_upscale(nodes.empty_latent_image(120, 80), **inputs).samples.shape[2:] == size
    )


def test_compositing_fades_inner_edges_and_cuts_overhang():
    base, layer = Latent(torch.zeros(2, 4, 6, 6)), Latent(torch.ones(1, 4, 6, 6))
    result = nodes.latent_composite(base, layer, x=16, feather=16).samples
    assert torch.equal(result, torch.tensor([0, 0, 0.5, 1, 1, 1]).expand(2, 4, 6, 6))
    assert not base.samples.any()


def test_cropping_stays_inside():
    latent = Latent(torch.arange(12.0).expand(1, 4, 8, 12))
    assert nodes.latent_crop(latent, 64, 64, x=999).samples[0, 0, 0].tolist() == [*range(4, 12)]


@pytest.mark.parametrize("exact", [True, False])
def test_parts_of_a_batch_keep_their_noise_and_masks(exact):
    batch = Latent(torch.zeros(4, 4, 8, 8), torch.arange(4.0).view(4, 1, 1))
    part = nodes.latent_from_batch(nodes.latent_from_batch(batch, 1, 3, exact), 1, 9, exact)
    assert torch.equal(first_noise(part, 5), first_noise(batch, 5)[2:])
    assert part.noise_mask.flatten().tolist() == [2, 3]
    assert nodes.repeat_latent_batch(part, 2).batch_indices == (2, 3, 4, 5)


def test_a_batch_too_large_for_any_machine_is_refused():
    with pytest.raises(ValueError, match="smaller size or batch"):
        nodes.empty_latent_image(16384, 16384, 4096)


def test_turning_is_clockwise_and_flips_are_named_by_their_axis():
    latent = Latent(torch.tensor([[1, 2], [3, 4]]).expand(1, 4, 2, 2))
    assert nodes.latent_rotate(latent, "90 degrees").samples[0, 0].tolist() == [[3, 1], [4, 2]]
    assert nodes.latent_flip(latent, "x-axis: vertically").samples[0, 0].tolist() == [
        [3, 4],
        [1, 2],
    ]


def test_a_latent_of_other_channels_cannot_be_laid_over():
    with pytest.raises(ValueError, match="3 channels and the destination 4"):
        nodes.latent_composite(Latent(torch.ones(1, 4, 2, 2)), Latent(torch.ones(1, 3, 2, 2)))
