import ast
from pathlib import Path

import numpy as np
import pytest
import torch

import sfumato
from sfumato.folders import BUNDLED
from tests import tiny
from tests.toys import document, put

EXAMPLE = BUNDLED / "canny_controlnet.json"
SMALL = {
    "checkpoint.ckpt_name": "tiny.safetensors",
    "controlnet.control_net_name": "edges.safetensors",
    "canvas.width": 64,
    "canvas.height": 64,
    "sampler.steps": 2,
}


@pytest.fixture
def runner(tmp_path):
    with sfumato.Runner(base_directory=tmp_path, device="cpu", precision="fp32") as runner:
        runner.environment.folders.create()
        tiny.checkpoint(tmp_path / "models/checkpoints/tiny.safetensors")
        tiny.controlnet(tmp_path / "models/controlnet/edges.safetensors")
        yield runner


def test_a_new_seed_reruns_only_the_sampler_and_what_follows(runner):
    first = runner.run(EXAMPLE, SMALL)
    second = runner.run(EXAMPLE, SMALL | {"sampler.seed": 8})
    assert second.ran == ["sampler", "decode", "save"]
    assert first.files[0].exists() and first.files != second.files
    assert runner.run(first.files[0]).ran == []


def test_a_controlnet_of_another_family_is_refused_before_anything_runs(runner, tmp_path):
    tiny.checkpoint(tmp_path / "models/checkpoints/tiny.safetensors", tiny.SDXL)
    words = r"'control'.*tiny.safetensors is SDXL.*, but edges.safetensors is SD1"
    with pytest.raises(sfumato.WorkflowError, match=words):
        runner.run(EXAMPLE, SMALL)


def test_a_failed_node_raises(runner, tmp_path):
    put(tmp_path, "input/page.png", "<html>")
    with pytest.raises(sfumato.JobError, match=r"'picture' \(LoadImage\): page.png is not a"):
        runner.run(EXAMPLE, SMALL | {"picture.image": "page.png"}, targets=["picture"])


def test_a_script_can_take_values_instead_of_files(tmp_path):
    flow = document(plain=("EmptyImage", {"width": 1, "height": 1}))
    result = sfumato.run(flow, {"plain.color": 255}, targets=["plain"], base_directory=tmp_path)
    assert torch.equal(*result.values["plain.image"], torch.tensor([[[[0.0, 0, 1]]]]))


def test_public_names_resolve_as_type_checkers_are_told():
    tree = ast.parse(Path(sfumato.__file__).read_text())
    imports = next(each for each in tree.body if isinstance(each, ast.If)).body
    declared = {alias.name: each.module for each in imports for alias in each.names}
    assert declared == sfumato._MODULES
    assert all(getattr(sfumato, name) is not None for name in declared)


def test_a_script_may_give_what_it_has_at_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("SFUMATO_BASE_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("SFUMATO_OUTPUT_DIRECTORY", str(tmp_path / "ignored"))
    paths = put(tmp_path, "paths.yaml", "mine: {loras: far}")
    inputs = {
        "picture.image": Path("sfumato_sketch.png"),
        "save.images": {"from": "picture.image"},
        "edges.resolution": np.int64(64),
    }
    with sfumato.Runner(output_directory=tmp_path / "out", extra_model_paths=str(paths)) as runner:
        assert runner.environment.folders.paths("loras") == [
            tmp_path / "models/loras",
            tmp_path / "far",
        ]
        result = runner.run("edges", inputs)
        assert (result.ran, result.files[0].parent) == (["picture", "save"], tmp_path / "out")
        assert runner.run("edges", inputs, targets="edges").ran == ["edges"]
