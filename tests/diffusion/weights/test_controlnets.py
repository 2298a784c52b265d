import pytest
import torch

from diffusion.errors import ModelFileError
from diffusion.models import SD1, SD2, SDXL
from diffusion.weights.controlnets import attach, load_controlnet
from diffusion.weights.files import WeightsFile
from diffusion.weights.lora.layers import LoraFile
from diffusion.weights.lora.patch import apply_lora
from diffusion.weights.saving import merged_weights, prefixed, save_tensors
from tests import tiny

PREFIX = "control_model."


def load(path, model=None):
    return load_controlnet(WeightsFile.at(path), model)


def weights(value):
    return merged_weights(value.recipe, torch.float32)


def rewritten(path, family, tensors):
    """A file with a tiny ControlNet's metadata and other tensors."""
    save_tensors(path, tensors, WeightsFile.at(tiny.controlnet(path, family)).metadata)
    return path


@pytest.mark.parametrize("family", [SD1, SD2, SDXL], ids=lambda family: family.name)
def test_a_saved_controlnet_loads_as_it_was(tmp_path, family):
    net = load(tiny.controlnet(tmp_path / "f", family))
    assert (net.family, net.pools_residuals) == (family, False)
    assert net.recipe.config.unet.encoder_depths == tiny.UNETS[family].encoder_depths
    torch.testing.assert_close(weights(net), weights(tiny.control(family)))
    assert attach(net, tiny.models(family).model) is net


@pytest.mark.parametrize("save", [torch.save, lambda tensors, path: save_tensors(path, tensors)])
@pytest.mark.parametrize("prefix", [PREFIX, ""])
def test_with_or_without_a_prefix_in_either_container(tmp_path, save, prefix):
    expected = weights(tiny.control(widths=(32, 32, 32, 32), context_width=768))
    checkpoint = prefixed("model.diffusion_model.", weights(tiny.models().model)) if prefix else {}
    save(prefixed(prefix, expected) | checkpoint, tmp_path / "control.pth")
    net = load(tmp_path / "control.pth")
    assert net.family == SD1
    torch.testing.assert_close(weights(net), expected)


@pytest.mark.parametrize(
    ("name", "pools"),
    [
        ("v11e_shuffle.pth", True),
        ("v11e_shuffle_fp16.safetensors", True),
        ("shuffled.pth", False),
        ("control_v11e_sd15_shuffle (1).pth", True),
        ("control_v11e_sd15_shuffle/diffusion_pytorch_model.fp16.safetensors", True),
        ("control_v11e_sd15_shuffle/canny.pth", False),
    ],
)
def test_only_its_name_tells_the_shuffle_model(tmp_path, name, pools):
    assert load(tiny.controlnet(tmp_path / name)).pools_residuals == pools


def test_a_difference_file(tmp_path):
    model, expected = tiny.models().model, weights(tiny.control())
    unet = weights(model)
    differences = {key: weight - unet.get(key, 0) for key, weight in expected.items()}
    tensors = prefixed(PREFIX, differences) | {"difference": torch.tensor(1.0)}
    path = rewritten(tmp_path / "diff.safetensors", SD1, tensors)
    torch.testing.assert_close(weights(load(path, model)), expected)
    with pytest.raises(ModelFileError, match=r"diff\.safetensors.*DiffControlNetLoader"):
        load(path)
    with pytest.raises(ModelFileError, match=r"for SD1, but .* is SDXL"):
        load(path, tiny.models(SDXL).model)


@pytest.mark.parametrize("family", [SD1, SDXL], ids=lambda family: family.name)
def test_a_control_lora_changes_the_unet_that_it_runs_beside(tmp_path, family):
    torch.manual_seed(0)
    lora = LoraFile.at(tiny.lora(tmp_path / "lora", family))
    model, _ = apply_lora(lora, tiny.models(family).model, None, 1, 0, pytest.fail)
    unet, expected = weights(model), weights(tiny.control(family))
    tensors = {"lora_controlnet": torch.empty(0)}
    for number, (key, weight) in enumerate(expected.items()):
        if key in unet and weight.ndim > 1:
            rank, layer = 1 + number % 3, key.removesuffix("weight")
            up, down = torch.randn(len(weight), rank), torch.randn(rank, *weight.shape[1:])
            tensors[f"{layer}up"] = up[..., None, None] if weight.ndim == 4 else up
            tensors[f"{layer}down"] = down
            expected[key] = unet[key] + torch.tensordot(up, down, dims=1)
        else:
            tensors[key] = weight
    net = load(rewritten(tmp_path / "f", family, tensors))
    torch.testing.assert_close(weights(attach(net, model)), expected)
    assert attach(net, model) == attach(net, model)
    with pytest.raises(ModelFileError, match="only beside the model"):
        weights(net)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("task_embedding", "Union"),
        ("transformer_layes.0.ln_1.weight", "Union"),
        ("lllite_unet_input_blocks_4_1.up.0.weight", "LLLite"),
        ("style_embedding", "style adapter"),
    ],
)
def test_formats_that_would_be_misread_are_refused_by_name(tmp_path, key, name):
    path = tiny.controlnet(tmp_path / "f")
    with pytest.raises(ModelFileError, match=name):
        load(tiny.rewrite(path, lambda tensors: tensors.update({key: torch.ones(1)})))


def test_a_checkpoint_is_not_a_controlnet(tmp_path):
    with pytest.raises(ModelFileError, match=r"not a ControlNet.*LoadCheckpoint"):
        load(tiny.checkpoint(tmp_path / "f"))
