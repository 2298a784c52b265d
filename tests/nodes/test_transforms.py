import pytest
import torch

from nodes import transforms as nodes
from tests.studio import random


@pytest.mark.parametrize(
    ("inputs", "size"),
    [
        ({"width": 10, "height": 7}, (7, 10)),
        ({"width": 15, "height": 0}, (10, 15)),
        ({"width": 0, "height": 0, "scale_by": 0.01}, (1, 1)),
    ],
)
def test_scaling_sizes(inputs, size):
    assert nodes.image_scale(random(2, 20, 30, 3), **inputs).shape == (2, *size, 3)


def test_scaling_to_an_area():
    scaled = nodes.image_scale_to_total_pixels(random(1, 10, 40, 3), megapixels=1 / 16)
    assert scaled.shape == (1, 128, 512, 3)


def test_compositing_through_a_mask():
    base, mask = torch.zeros(2, 1, 4, 4), torch.tensor([[1, 0.5, 0]])
    result = nodes.image_composite_masked(base, torch.ones(1, 1, 3, 3), x=2, mask=mask)
    assert torch.equal(result, torch.tensor([0, 0, 1, 0.5]).view(4, 1).expand(2, 1, 4, 4))
    assert torch.equal(nodes.image_composite_masked(base, base + 1, x=99), base)


def test_batching_fits_the_second_to_the_first():
    first = random(1, 4, 4, 3)
    batch = nodes.image_batch(first, torch.ones(2, 9, 20, 4))
    assert torch.equal(nodes.image_from_batch(batch, 0), first)
    torch.testing.assert_close(nodes.image_from_batch(batch, 1, 9), torch.ones(2, 4, 4, 3))


def test_joining_batches_has_the_limit_of_making_them():
    large = torch.zeros(()).expand(2, 16384, 16384, 3)
    with pytest.raises(ValueError, match="smaller size or batch"):
        nodes.image_batch(large, large)
