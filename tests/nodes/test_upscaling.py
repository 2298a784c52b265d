import pytest
import torch

from diffusion.errors import ModelFileError
from nodes.upscaling import image_upscale_with_model, upscale_model_loader
from tests import tiny
from tests.studio import random, studio_fixture  # noqa: F401

compact = pytest.importorskip("spandrel.architectures.Compact")


def test_tiles_add_up_to_the_whole_picture(studio, tmp_path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network, stale = (compact.Compact(num_feat=4, num_conv=1, upscale=2) for _ in range(2))
    path = tmp_path / "2x.pth"
    torch.save({"params": stale.state_dict(), "params_ema": network.state_dict()}, path)
    image = random(2, 40, 600, 3)
    ours = image_upscale_with_model(studio.context, upscale_model_loader(path), image)
    expected = network(image.movedim(-1, 1)).clamp(0, 1).movedim(1, -1)
    torch.testing.assert_close(ours, expected, atol=0.02, rtol=0)
    assert studio.context.steps[-1] == (4, 4)


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match=r"style\.safetensors is .* no upscale model"):
        upscale_model_loader(tiny.lora(tmp_path / "style.safetensors"))
