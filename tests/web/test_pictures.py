import io
import json

import aiohttp
import numpy as np
import pytest
from PIL import ExifTags, Image


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "output").mkdir(exist_ok=True)
    return tmp_path / "output"


async def view(http, name, **options):
    response = await http.get("/view", params={"filename": name, **options})
    return Image.open(io.BytesIO(await response.read())), response.headers


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
async def test_a_large_picture_is_reduced_upright(http, folder, name):
    lying, tags = Image.new("RGB", (400, 200)), Image.Exif()
    lying.paste("white", (0, 0, 200, 200))
    tags[ExifTags.Base.Orientation] = 6
    lying.save(folder / name, exif=tags)
    picture, headers = await view(http, name, max_side=40)
    assert picture.size == (20, 40)
    assert picture.getpixel((10, 5))[0] > 240 > 15 > picture.getpixel((10, 35))[0]
    assert json.loads(headers["X-Picture"]) == {"width": 200, "height": 400, "alpha": False}


async def test_a_picture_that_fits_is_sent_as_it_is_if_browsers_show_it(http, folder):
    for name in ("a.png", "a.tif"):
        Image.new("RGB", (8, 8)).save(folder / name)
    assert (await view(http, "a.png", max_side=8))[0].format == "PNG"
    assert (await view(http, "a.tif", max_side=8))[0].format == "WEBP"


async def test_reducing_keeps_the_colours_under_a_mask(http, folder):
    Image.new("RGBA", (64, 64), (10, 20, 30, 0)).save(folder / "a.png")
    colours, headers = await view(http, "a.png", max_side=8, channel="rgb")
    assert (colours.size, colours.getpixel((4, 4))) == ((8, 8), (10, 20, 30))
    assert json.loads(headers["X-Picture"])["alpha"]


async def test_the_colours_alone_have_no_transparent_key(http, folder):
    Image.new("RGB", (8, 8), (10, 20, 30)).save(folder / "a.png", transparency=(10, 20, 30))
    assert not (await view(http, "a.png", channel="rgb"))[0].has_transparency_data


async def test_a_conversion_is_sent_again_only_if_the_file_has_changed(http, folder):
    Image.new("RGB", (64, 64)).save(folder / "a.png")
    known = {"If-None-Match": (await view(http, "a.png", max_side=8))[1]["ETag"]}
    assert (await http.get("/view?filename=a.png&max_side=8", headers=known)).status == 304
    Image.new("RGB", (200, 64), "red").save(folder / "a.png")
    assert (await http.get("/view?filename=a.png&max_side=8", headers=known)).status == 200


@pytest.mark.parametrize("side", ["0", "-1", "wide", "16384", "1e3"])
async def test_a_bad_size_is_refused(http, folder, side):
    Image.new("RGB", (8, 8)).save(folder / "a.png")
    response = await http.get("/view", params={"filename": "a.png", "max_side": side})
    assert (response.status, "max_side" in await response.text()) == (400, True)


async def test_ink_covers_only_where_it_is_opaque(http, folder, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (4, 4, 4), np.uint8)
    Image.fromarray(noise).save(folder / "a.png")
    ink = Image.new("RGBA", (4, 4))
    ink.putpixel((1, 2), (9, 8, 7, 255))
    form = aiohttp.FormData({"original_ref": json.dumps({"filename": "a.png"})})
    for name, layer in {"image": Image.new("RGBA", (1, 1), (0, 0, 0, 77)), "ink": ink}.items():
        layer.save(file := io.BytesIO(), "PNG")
        form.add_field(name, file.getvalue(), filename="b.png")
    await http.post("/upload/mask", data=form)
    noise[..., 3], noise[2, 1, :3] = 77, (9, 8, 7)
    assert (np.asarray(Image.open(tmp_path / "input/b.png")) == noise).all()
