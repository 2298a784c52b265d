"""Examples by name, and those that need training or a long analysis first."""

import json

import pytest
from PIL import Image

from diffusion.training.fill import draw_circles
from sfumato import Runner
from sfumato.cli import main
from sfumato.folders import examples, workflow_file
from tests import tiny

BRIEFLY = "--steps 1 --batch-size 2 --preview-every 0"
SMALL_UVIT = "--size 8 --patch 4 --width 16 --layers 3 --heads 2"


@pytest.fixture
def runner(tmp_path):
    list(draw_circles(tmp_path / "input/my_pictures", 2, 64))
    with Runner(base_directory=tmp_path, device="cpu", precision="fp32") as runner:
        yield runner


def sizes(result):
    return [Image.open(file).size for file in result.files if file.suffix == ".png"]


def test_every_example_says_what_it_is_and_what_it_needs():
    documents = [json.loads(path.read_bytes()) for path in examples().values()]
    assert all(document["description"] for document in documents)
    assert len({document["title"] for document in documents}) == len(documents) > 20


def test_only_a_bare_name_that_no_file_has_means_an_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert workflow_file("edges") == examples()["edges"]
    assert not workflow_file("edges.json").exists()
    assert not workflow_file("mine/edges").exists()
    with pytest.raises(FileNotFoundError, match="Did you mean 'edges'"):
        workflow_file("egdes")
    (tmp_path / "edges").touch()
    assert workflow_file("edges").resolve() == tmp_path / "edges"


@pytest.mark.parametrize(
    ("name", "options", "inputs"),
    [("tutorial", "", {"backward.batch_size": 1}), ("uvit", SMALL_UVIT, {"sampler.steps": 3})],
)
def test_an_example_runs_on_what_its_command_trains(runner, tmp_path, name, options, inputs):
    data = tmp_path / "input/my_pictures"
    (data / "prompt.json").unlink()  # Its two subfolders are then classes.
    place = [str(data), "--base-directory", str(tmp_path), "--device", "cpu"]
    with pytest.raises(SystemExit):
        main(["train", name, *place, *f"{BRIEFLY} {options}".split()])
    assert sizes(runner.run(name, inputs))


def test_the_training_example_paints_with_its_new_controlnet(runner, tmp_path):
    tiny.checkpoint(tmp_path / "models/checkpoints/starter.safetensors")
    result = runner.run(
        "train_controlnet", {"train.steps": 1, "train.size": 64, "sampler.steps": 1}
    )
    assert sizes(result) == [(128, 128)]
    assert (tmp_path / "models/controlnet/my_canny_00001_.safetensors").exists()


def test_the_freecontrol_example_paints_at_its_guides_size(runner, tmp_path):
    tiny.checkpoint(tmp_path / "models/checkpoints/v1-5-pruned-emaonly.safetensors")
    analysis = {"steps": 2, "pictures": 2, "components": 4, "width": 64, "height": 64}
    inputs = {f"analysis.{name}": value for name, value in analysis.items()}
    inputs |= {"picture.image": "my_pictures/target/0.png", "guide.steps": 2}
    assert (64, 64) in sizes(runner.run("freecontrol", inputs))
