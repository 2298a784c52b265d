import pytest
import torch
from torch import nn

from diffusion.errors import ModelFileError
from diffusion.weights.embeddings import load_embedding
from diffusion.weights.files import WeightsFile
from tests import tiny

VECTORS = torch.arange(16.0).reshape(2, 8)


def load(path, content, role="clip_l", width=8):
    torch.save(content, path)
    return load_embedding(WeightsFile.at(path), role, width)


@pytest.mark.parametrize(
    "content",
    [
        {
            "string_to_token": {"*": torch.tensor(265)},
            "string_to_param": {"*": nn.Parameter(VECTORS)},
            "name": "style",
            "step": 500,
        },
        {"string_to_param": nn.ParameterDict({"*": nn.Parameter(VECTORS)}), "step": 1},
        {"<style>": VECTORS},
        {"<style>": VECTORS[0], "<style>_1": VECTORS[1]},
        {"emb_params": VECTORS.half()},
        {"clip_g": -VECTORS, "clip_l": VECTORS},
        {"bundle_emb.style.string_to_param.*": VECTORS, "a.lora_down.weight": torch.ones(4, 8)},
        VECTORS,
    ],
)
def test_every_form_gives_the_vectors(tmp_path, content):
    found = load(tmp_path / "style.pt", content)
    assert found.equal(VECTORS) and not found.requires_grad


def test_another_width_gives_nothing(tmp_path):
    assert load(tmp_path / "style.pt", {"emb_params": VECTORS}, width=4) is None


def test_a_model_is_not_an_embedding(tmp_path):
    with pytest.raises(ModelFileError, match=r"vae\.pt is not an embedding"):
        load(tmp_path / "vae.pt", tiny.weights(tiny.VAE))
