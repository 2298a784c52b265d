import numpy as np
import pytest
import torch
from scipy import ndimage

from nodes import masks as nodes
from tests.studio import random


@pytest.mark.parametrize("tapered", [True, False])
@pytest.mark.parametrize("expand", [-37, -2, 0, 3, 17, 70])
@pytest.mark.parametrize("size", [(1, 1), (3, 120), (90, 100)])
def test_growing_matches_scipy(expand, tapered, size):
    mask = random(2, *size)
    expected, footprint = mask.numpy(), ndimage.generate_binary_structure(2, 1 if tapered else 2)
    change = ndimage.grey_dilation if expand > 0 else ndimage.grey_erosion
    for _ in range(abs(expand)):
        expected = change(expected, footprint=footprint[None])
    assert np.array_equal(nodes.grow_mask(mask, expand, tapered), expected)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("multiply", [0, 0, 0, 1]),
        ("add", [0, 1, 1, 1]),
        ("subtract", [0, 0, 1, 0]),
        ("and", [0, 0, 0, 1]),
        ("or", [0, 1, 1, 1]),
        ("xor", [0, 1, 1, 0]),
    ],
)
def test_combining_changes_only_the_overlap(operation, expected):
    destination, source = torch.tensor([[0.5, 0, 0, 1, 1]]), torch.tensor([[0.0, 1, 0, 1, 1]])
    result = nodes.mask_composite(destination, source, x=1, operation=operation)
    assert result.tolist() == [[[0.5, *expected]]]


def test_feathering():
    faded = nodes.feather_mask(nodes.solid_mask(1, 6, 1), left=4)
    assert faded.tolist() == [[[0.25, 0.5, 0.75, 1, 1, 1]]]


def test_masks_and_pictures_convert():
    mask = random(2, 5, 4)
    assert torch.equal(nodes.image_to_mask(nodes.mask_to_image(mask), "blue"), mask)
    colours = torch.tensor([[[[1.0, 0, 0], [0, 0, 1]]]])
    assert nodes.image_color_to_mask(colours, 0xFF0000).tolist() == [[[1, 0]]]
    with pytest.raises(ValueError, match="no alpha channel"):
        nodes.image_to_mask(colours, "alpha")


def test_a_mask_becomes_transparency():
    joined = nodes.join_image_with_alpha(torch.zeros(2, 4, 4, 3), torch.full((1, 2, 2), 0.25))
    assert torch.equal(joined, torch.tensor([0, 0, 0, 0.75]).expand(2, 4, 4, 4))
