import numpy as np
import pytest
import torch
from PIL import Image

from diffusion import pixels
from nodes import filters, images, masks, transforms
from sfumato.testing import RecordingContext
from tests.studio import random


@pytest.fixture(autouse=True)
def narrow_strips(monkeypatch):
    """Two rows of these pictures, which leaves a last strip of one."""
    monkeypatch.setattr(pixels, "STRIP_PIXELS", 10)


@pytest.fixture
def picture():
    """Turned, so that its memory is not in order."""
    return random(2, 5, 7, 3).transpose(1, 2)


def test_a_file_comes_back_from_saving(tmp_path, picture):
    context = RecordingContext(tmp_path)
    images.save_image(context, masks.join_image_with_alpha(picture, picture[..., 0]))
    path = context.shown["images"][1].path(context.folders)
    levels = (torch.cat([picture[1], 1 - picture[1, ..., :1]], -1) * 255).byte()
    with Image.open(path) as file:
        assert np.array_equal(file, levels)
    image, mask = images.load_image(context, path)
    assert torch.equal(image[0], levels[..., :3] / 255)
    assert torch.equal(mask[0], 1 - levels[..., 3] / 255)


def test_compositing_leaves_the_unmasked_part_and_its_inputs(picture):
    source, mask = random(1, 7, 5, 3, seed=1), random(1, 7, 5, seed=2)
    mask[:, 2:4] = 0
    before = picture.clone()
    result = transforms.image_composite_masked(picture, source, mask=mask)
    torch.testing.assert_close(result, picture * (1 - mask[..., None]) + source * mask[..., None])
    assert torch.equal(result[:, 2:4], before[:, 2:4]) and torch.equal(picture, before)


def test_soft_light_is_the_w3cs(picture):
    base, layer = picture.numpy(), random(2, 7, 5, 3, seed=1).numpy()
    lighter = np.where(base <= 0.25, ((16 * base - 12) * base + 4) * base, np.sqrt(base))
    darkened = base - (1 - 2 * layer) * base * (1 - base)
    expected = np.where(layer <= 0.5, darkened, base + (2 * layer - 1) * (lighter - base))
    ours = filters.image_blend(picture, torch.from_numpy(layer), 1, "soft_light")
    np.testing.assert_allclose(ours, expected, atol=1e-6)
