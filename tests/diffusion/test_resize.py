import math

import numpy as np
import pytest
import torch
from PIL import Image

from diffusion.resize import crop_to_aspect, fit_batch, resize, resize_pictures


def test_cropping_keeps_the_centre():
    x = torch.arange(12.0).expand(1, 1, 4, 12)
    assert resize(x, 4, 4, "nearest-exact", crop=True)[0, 0, 0].tolist() == [4, 5, 6, 7]
    assert crop_to_aspect(x, 1, 5000).shape == (1, 1, 2, 12)


@pytest.mark.parametrize("method", ["nearest-exact", "bilinear", "area", "bicubic"])
def test_pictures_resize_as_in_torch(method, monkeypatch):
    monkeypatch.setattr("diffusion.pixels.STRIP_PIXELS", 200)
    random = np.random.default_rng(0)
    for _ in range(100):
        rows, columns, height, width = random.choice([1, 2, 3, 6, 12, 25, 61], 4).tolist()
        image = torch.from_numpy(random.random((2, rows, columns, random.integers(1, 6)), "f"))
        expected = torch.nn.functional.interpolate(
            image.movedim(-1, 1), (height, width), mode=method
        )
        ours = resize_pictures(image, height, width, method)
        torch.testing.assert_close(ours, expected.movedim(1, -1), atol=2e-5, rtol=0)


def test_bislerp_turns_vectors_and_fades_their_length():
    x = torch.tensor([[1.0, 0.0], [0.0, 3.0]]).view(1, 2, 1, 2)
    quarter = resize(x, 1, 4, "bislerp")[0, :, 0, 1].tolist()
    assert quarter == pytest.approx([1.5 * math.cos(math.pi / 8), 1.5 * math.sin(math.pi / 8)])
    assert not resize(torch.zeros(1, 4, 3, 3), 5, 5, "bislerp").any()


def test_lanczos_is_pillows():
    picture = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    expected = np.array(Image.fromarray(picture).resize((12, 5), Image.Resampling.LANCZOS))
    ours = resize(torch.from_numpy(picture).movedim(-1, 0)[None] / 255, 5, 12, "lanczos")
    assert np.array_equal((ours[0].movedim(0, -1) * 255).round(), expected)


def test_batches_are_cut_or_cycled():
    assert fit_batch(torch.arange(3), 2).tolist() == [0, 1]
    assert fit_batch(torch.arange(3), 5).tolist() == [0, 1, 2, 0, 1]
