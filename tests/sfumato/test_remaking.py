from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from graph.problems import WorkflowError
from graph.reading import read_file
from nodes import built_in_nodes
from sfumato import Runner
from sfumato.cli import app
from sfumato.remaking import batch_index
from tests import tiny


def node(kind, **inputs):
    texts = {name: value for name, value in inputs.items() if isinstance(value, str)}
    linked = {name: {"from": text} for name, text in texts.items() if "." in text}
    return {"type": kind, "inputs": inputs | linked}


def sampler(latent, **inputs):
    prompts = dict.fromkeys(("positive", "negative"), "text.conditioning")
    inputs |= {"model": "tiny.model", "steps": 2, "sampler_name": "ddpm", **prompts}
    return node("KSampler", latent_image=latent, **inputs)


TWO_PASSES = {
    "tiny": {"type": "LoadCheckpoint", "inputs": {"ckpt_name": "tiny.safetensors"}},
    "text": node("CLIPEncode", text="a house", clip="tiny.clip"),
    "empty": node("EmptyLatentImage", width=72, height=72, batch_size=3),
    "first": sampler("empty.latent"),
    "second": sampler("first.latent", seed=1, denoise=0.5),
    "decode": node("VAEDecode", samples="second.latent", vae="tiny.vae"),
    "save": node("SaveImage", images="decode.image"),
}
DRAFT = {"draft": node("VAEDecode", samples="first.latent", vae="tiny.vae")}
THROUGH_PIXELS = DRAFT | {
    "encode": node("VAEEncode", pixels="draft.image", vae="tiny.vae"),
    "second": sampler("encode.latent", seed=1, denoise=0.5),
}
JOINED = DRAFT | {
    "join": node("ImageBatch", image1="draft.image", image2="decode.image"),
    "save": node("SaveImage", images="join.image"),
}
PICKED = {
    "pick": node("LatentFromBatch", samples="empty.latent", batch_index=1, length=2, exact=False),
    "first": sampler("pick.latent"),
}


@pytest.mark.parametrize(
    ("changes", "narrowed"),
    [
        ({}, {"first", "second"}),
        (THROUGH_PIXELS, {"second"}),
        (JOINED, {"save"}),
        (PICKED, {"save"}),
    ],
    ids=["two passes", "through pixels", "joined", "picked"],
)
def test_a_picture_of_a_batch_is_remade_from_its_file(tmp_path, changes, narrowed):
    tiny.checkpoint(tmp_path / "models" / "checkpoints" / "tiny.safetensors")
    document = {"sfumato": 1, "nodes": TWO_PASSES | changes}
    with Runner(base_directory=tmp_path, device="cpu", precision="fp32") as runner:
        file = runner.run(document).files[-1]
    options = ["--base-directory", str(tmp_path), "--device", "cpu", "--precision", "fp32"]
    result = CliRunner().invoke(app, ["run", str(file), "--alone", *options])
    (remade,) = result.stdout.splitlines()
    first, second = (np.array(Image.open(path), int) for path in (file, remade))
    assert np.abs(first - second).max() <= 1
    added = read_file(Path(remade), built_in_nodes()).nodes.keys() - document["nodes"].keys()
    assert added == {f"{name}_alone" for name in narrowed}


def test_a_picture_from_elsewhere_is_refused(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "other.png")
    with pytest.raises(WorkflowError, match="does not record a place"):
        batch_index(tmp_path / "other.png")
