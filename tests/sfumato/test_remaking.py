import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from graph.problems import WorkflowError
from sfumato import Runner
from sfumato.cli import app
from sfumato.remaking import batch_index
from tests import tiny


def two_passes():
    def node(kind, **inputs):
        texts = {name: value for name, value in inputs.items() if isinstance(value, str)}
        linked = {name: {"from": text} for name, text in texts.items() if "." in text}
        return {"type": kind, "inputs": inputs | linked}

    text = "text.conditioning"
    shared = {"model": "tiny.model", "positive": text, "negative": text, "steps": 3}
    nodes = {
        "tiny": {"type": "LoadCheckpoint", "inputs": {"ckpt_name": "tiny.safetensors"}},
        "text": node("CLIPEncode", text="a house", clip="tiny.clip"),
        "empty": node("EmptyLatentImage", width=72, height=72, batch_size=3),
        "first": node("KSampler", latent_image="empty.latent", sampler_name="ddpm", **shared),
        "second": node("KSampler", latent_image="first.latent", seed=1, denoise=0.5, **shared),
        "decode": node("VAEDecode", samples="second.latent", vae="tiny.vae"),
        "save": node("SaveImage", images="decode.image"),
    }
    return {"sfumato": 1, "nodes": nodes}


def test_a_picture_of_a_batch_is_remade_from_its_file(tmp_path):
    tiny.checkpoint(tmp_path / "models" / "checkpoints" / "tiny.safetensors")
    with Runner(base_directory=tmp_path, device="cpu", precision="fp32") as runner:
        file = runner.run(two_passes()).files[2]
    options = ["--base-directory", str(tmp_path), "--device", "cpu", "--precision", "fp32"]
    result = CliRunner().invoke(app, ["run", str(file), "--alone", *options])
    (remade,) = result.stdout.splitlines()
    first, second = (np.array(Image.open(path), int) for path in (file, remade))
    assert np.abs(first - second).max() <= 1


def test_a_picture_from_elsewhere_is_refused(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "other.png")
    with pytest.raises(WorkflowError, match="does not record a place"):
        batch_index(tmp_path / "other.png")
