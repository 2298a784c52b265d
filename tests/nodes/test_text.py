import pytest
import torch

from diffusion.conditioning import Framing
from diffusion.models import SDXL, SDXL_REFINER
from diffusion.runtime.engine import Engine
from nodes import text
from sfumato.testing import RecordingContext
from tests import tiny


@pytest.fixture
def context(tmp_path):
    return RecordingContext(tmp_path, Engine("cpu", "fp32"))


def test_each_of_sdxls_encoders_gets_its_prompt(context):
    clip = tiny.models(SDXL).clip
    sizes = {"width": 1, "height": 2, "crop_w": 3, "crop_h": 4, "target_width": 5}
    (both,) = text.encode_for_sdxl(context, clip, text_g="cat", text_l="dog", **sizes).conditions
    cat, dog = (text.encode_prompt(context, word, clip).conditions[0] for word in ("cat", "dog"))
    assert both.context.equal(torch.cat([dog.context[..., :16], cat.context[..., 16:]], dim=-1))
    assert both.pooled.equal(cat.pooled)
    assert both.framing == Framing(size=(2, 1), crop=(4, 3), target_size=(1024, 5))


def test_the_refiner_is_given_a_score(context):
    clip = tiny.models(SDXL_REFINER).clip
    (found,) = text.encode_for_refiner(context, ascore=2.5, width=8, text="", clip=clip).conditions
    assert found.framing == Framing(size=(1024, 8), aesthetic_score=2.5)


def test_an_embedding_is_never_taken_from_outside_its_folder(context, tmp_path):
    tiny.embedding(tmp_path / "models/loras/other.pt")
    tiny.embedding(tmp_path / "models/embeddings/own.pt")
    prompt = "embedding:../loras/other embedding:own embedding:own.pt"
    assert list(text.find_embeddings(context.folders, prompt)) == ["own", "own.pt"]
