import cv2
import numpy as np
import pytest
from PIL import Image

from sfumato.folders import BUNDLED
from sfumato.runner import Runner


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with Runner(base_directory=tmp_path_factory.mktemp("base"), device="cpu") as runner:
        yield runner


@pytest.mark.parametrize(("colour", "channel"), [("red", 0), ("green", 1)])
def test_a_users_outline_is_filled_with_the_named_colour(runner, colour, channel):
    outline = np.array([[90, 440], [120, 130], [250, 250], [400, 110], [430, 440]], np.int32)
    page = cv2.polylines(np.full((512, 512), 255, np.uint8), [outline], True, 0, 8)
    folder = runner.environment.folders.directory("input")
    folder.mkdir(exist_ok=True)
    Image.fromarray(page).save(folder / "crown.png")

    inputs = {"sketch.image": "crown.png", "prompt.text": f"a {colour} crown in the snow"}
    (file,) = runner.run(BUNDLED / "starter.json", inputs | {"sampler.steps": 8}).files
    picture = np.asarray(Image.open(file), int)
    painted = picture[..., channel] - np.delete(picture, channel, 2).max(2) > 25
    wanted = cv2.fillPoly(np.zeros((128, 128), np.uint8), [outline // 4], 1) > 0
    assert (painted & wanted).sum() / (painted | wanted).sum() > 0.85


def test_the_bundled_models_stay_within_25_megabytes():
    assert 0 < sum(file.stat().st_size for file in BUNDLED.rglob("*.safetensors")) <= 25e6
