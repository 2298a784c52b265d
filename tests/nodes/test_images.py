import json

import cv2
import numpy as np
import PIL.Image
import pytest
import torch

from nodes import picture_files
from nodes.images import empty_image, image_invert, load_image, load_image_mask, save_image
from nodes.logic import switch
from sfumato.testing import RecordingContext

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture
def context(tmp_path):
    return RecordingContext(tmp_path)


@pytest.fixture
def reload(context, tmp_path):
    def reload(picture, name="a.png", **options):
        picture.save(tmp_path / name, **options)
        return load_image(context, tmp_path / name)

    return reload


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("RGB", (255, 51, 0), "a.bmp", (1, 0.2, 0)),
        ("1", 1, "a.png", (1, 1, 1)),
        ("L", 51, "a.jpg", (0.2, 0.2, 0.2)),
        ("P", (255, 51, 0), "a.gif", (1, 0.2, 0)),
        ("CMYK", (0, 204, 255, 0), "a.jpg", (1, 0.2, 0)),
        ("LAB", (255, 128, 128), "a.tif", (1, 1, 1)),
        ("I;16", 13107, "a.png", (0.2, 0.2, 0.2)),
        ("I;16B", 13107, "a.tif", (0.2, 0.2, 0.2)),
        ("I", 13107, "a.tif", (0.2, 0.2, 0.2)),
        ("F", 0.2, "a.tif", (0.2, 0.2, 0.2)),
    ],
)
def test_every_mode_gives_its_colour(reload, mode, colour, name, expected):
    image, mask = reload(PIL.Image.new(mode, (6, 4), colour), name)
    torch.testing.assert_close(
        image, torch.tensor(expected).float().expand(1, 4, 6, 3), atol=0.01, rtol=0
    )
    assert mask.shape == (1, 64, 64) and not mask.any()


def test_sixteen_bit_colour_is_right_to_eight_bits(context, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), RGB[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(load_image(context, tmp_path / "a.png").image[0], RGB / np.float32(255))


def test_values_past_white_are_scaled_with_a_warning(reload, context):
    image, _ = reload(PIL.Image.fromarray(np.float32([[100, 150, 300]])), "a.tif")
    assert image[0, 0, :, 0].tolist() == [0, 0.25, 1]
    assert "from 100 to 300" in context.warnings[0]


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (9, 9, 9, 51), {}, 0.8),
        ("LA", (9, 51), {}, 0.8),
        ("P", (9, 9, 9), {"transparency": 0}, 1),
        ("RGB", (9, 9, 9), {"transparency": (9, 9, 9)}, 1),
        ("I;16", 9 * 257, {"transparency": 9 * 257}, 1),
    ],
)
def test_transparency_becomes_the_mask_and_keeps_the_colour(
    reload, mode, colour, options, expected
):
    image, mask = reload(PIL.Image.new(mode, (6, 4), colour), **options)
    torch.testing.assert_close(mask, torch.full((1, 4, 6), float(expected)))
    torch.testing.assert_close(image, torch.full((1, 4, 6, 3), 9 / 255))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright(reload, name, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    turned = RGB.transpose(1, 0, 2) if orientation > 4 else RGB
    upright = np.flip(turned, [(), (1,), (0, 1), (0,)][(orientation - 1) % 4])
    image, _ = reload(PIL.Image.fromarray(RGB), name, exif=exif, lossless=True)
    assert np.array_equal(image[0], upright / np.float32(255))


def test_frames_become_a_batch_but_a_cameras_extras_do_not(reload, context):
    red, blue = (PIL.Image.new("RGB", (6, 4), colour) for colour in ("red", "blue"))
    image, _ = reload(red, "a.gif", save_all=True, append_images=[blue])
    assert image[:, 0, 0].tolist() == [[1, 0, 0], [0, 0, 1]]
    assert len(reload(red, "a.mpo", save_all=True, append_images=[blue]).image) == 1
    assert len(reload(red, "a.tif", save_all=True, append_images=[blue.resize((2, 2))]).image) == 1
    assert len(context.warnings) == 1


def test_a_channel_can_be_a_mask(context, tmp_path):
    PIL.Image.fromarray(RGB).save(tmp_path / "a.png")
    mask = load_image_mask(context, tmp_path / "a.png", "green")
    assert np.array_equal(mask[0], RGB[..., 1] / np.float32(255))
    PIL.Image.fromarray(RGB[..., 1]).save(tmp_path / "a.png")
    assert torch.equal(load_image_mask(context, tmp_path / "a.png", "blue"), mask)


def test_bad_files_are_named(reload, context, tmp_path, monkeypatch):
    path = tmp_path / "a.png"
    reload(PIL.Image.fromarray(RGB))
    for data, words in [
        (path.read_bytes()[:60], "cannot be read"),
        (b"<html>", "is not a picture"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=f"a.png {words}"):
            load_image(context, path)
    monkeypatch.setattr(picture_files, "MAX_FILE_PIXELS", 10)
    with pytest.raises(ValueError, match="megapixels"):
        reload(PIL.Image.fromarray(RGB))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_saved_pictures_are_truncated_numbered_and_carry_their_workflow(context, channels):
    images = torch.rand(2, 4, 6, channels, generator=torch.Generator().manual_seed(0)) * 1.2 - 0.1
    context.metadata["sfumato"] = json.dumps({"title": "café"})
    save_image(context, images, "sub/%width%x%height%")
    for index, file in enumerate(context.shown["images"]):
        assert file == (f"6x4_0000{index + 1}_.png", "sub", "output")
        with PIL.Image.open(file.path(context.folders)) as saved:
            expected = np.clip(255 * images[index].numpy(), 0, 255).astype(np.uint8)
            assert np.array_equal(np.atleast_3d(saved), expected)
            assert json.loads(saved.text["sfumato"]) == {"title": "café"}
            assert json.loads(saved.text["sfumato_batch"]) == {"index": index, "size": 2}
    assert index == 1


def test_nan_is_never_saved(context, tmp_path):
    images = torch.zeros(2, 4, 4, 3)
    images[1, 0, 0, 0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        save_image(context, images)
    assert not list(tmp_path.iterdir())


def test_plain_pictures_and_their_negatives():
    image = switch(lambda: image_invert(empty_image(6, 4, 2, 0xFF3300)), pytest.fail)
    torch.testing.assert_close(image, torch.tensor([0, 0.8, 1]).expand(2, 4, 6, 3))
    with pytest.raises(ValueError, match="smaller size"):
        empty_image(16384, 16384, 4096)
