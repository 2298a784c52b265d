import numpy as np
import pytest
import torch
from PIL import Image, ImageChops
from scipy import ndimage

from nodes import filters as nodes
from tests.studio import random


@pytest.mark.parametrize("mode", ["multiply", "screen", "overlay"])
def test_blends_match_pillow(mode):
    base, layer = ((random(1, 8, 8, 3, seed=seed) * 255).byte() for seed in (1, 2))
    expected = getattr(ImageChops, mode)(*(Image.fromarray(x[0].numpy()) for x in (base, layer)))
    ours = nodes.image_blend(base / 255, layer / 255, 1, mode)[0].numpy() * 255
    assert np.abs(ours - np.array(expected)).max() < 2


def test_blurring_and_sharpening_match_scipy():
    image = random(2, 12, 9, 3)
    soft = ndimage.gaussian_filter(image.numpy(), 1.5, mode="mirror", radius=3, axes=(1, 2))
    soft = torch.from_numpy(soft)
    torch.testing.assert_close(nodes.image_blur(image, 3, 0.5), soft)
    sharp = nodes.image_sharpen(image, 3, 0.5, 0.1)
    torch.testing.assert_close(sharp, (2 * image - soft).clamp(0, 1))


def test_canny_keeps_a_strong_edge_and_drops_a_lone_weak_one():
    row = torch.tensor([0.0] * 8 + [0.4] + [0.8] * 8 + [0.9] + [1.0] * 8)
    image = row.view(-1, 1).expand(1, 10, 26, 3)
    assert nodes.canny(image)[0, 5, :, 0].nonzero().flatten().tolist() == [8]
    assert nodes.canny(image, 0.1, 0.3)[0, 5, :, 0].nonzero().flatten().tolist() == [8, 17]


def test_batches_of_other_lengths_and_grey_pictures_blend():
    grey = torch.tensor([0.2, 0.6]).view(2, 1, 1, 1).expand(2, 4, 4, 1)
    blended = nodes.image_blend(torch.zeros(3, 4, 4, 3), grey, 1.0)
    torch.testing.assert_close(blended, grey[[0, 1, 0]].expand(3, 4, 4, 3))
