"""Files that diffusers wrote compute here what they compute there."""

import pytest
import torch

from diffusion.runtime.loading import load
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile
from diffusion.weights.names import diffusers_names
from diffusion.weights.parts import expected_shapes
from diffusion.weights.saving import save_tensors
from diffusion.weights.traits import Traits
from diffusion.weights.vaes import load_vae

diffusers = pytest.importorskip("diffusers")

TRAITS = Traits(family="SD1", latent_scale=1.0, heads=2, head_width=64, groups=4, vae_groups=4)
SIZES = {
    "block_out_channels": (8, 16, 16),
    "down_block_types": ("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
    "cross_attention_dim": 12,
    "attention_head_dim": 2,
    "norm_num_groups": 4,
}


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(path, reference, rename=lambda key: key):
    for parameter in reference.parameters():  # Zero convolutions would hide every mistake.
        parameter.add_(0.05 * torch.randn_like(parameter))
    tensors = {rename(key): tensor for key, tensor in reference.state_dict().items()}
    save_tensors(path, tensors, TRAITS.metadata())
    return WeightsFile.at(path)


def built(recipe):
    network = recipe.config.build()
    load(network, recipe.source.open(), recipe.source.name)
    return network


def assert_close(ours, theirs):
    torch.testing.assert_close(ours.movedim(-1, 1), theirs, rtol=1e-3, atol=1e-4)


def test_unet(tmp_path):
    up_blocks = ("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D")
    reference = diffusers.UNet2DConditionModel(**SIZES, up_block_types=up_blocks)
    recipe = load_checkpoint(saved(tmp_path / "f", reference)).model.recipe
    x, timestep, text = torch.randn(1, 4, 8, 8), torch.tensor([500.0]), torch.randn(1, 5, 12)
    unet = built(recipe)
    ours = unet(x.movedim(1, -1), timestep, unet.prepare(text))
    assert_close(ours, reference(x, timestep, text).sample)

    names = diffusers_names(expected_shapes(recipe.config))
    ours, theirs = recipe.source.open(), reference.state_dict()
    assert all(ours[key].equal(theirs[name]) for key, name in names.items())


def test_controlnet(tmp_path):
    hint_sizes = {"conditioning_channels": 1, "conditioning_embedding_out_channels": (4, 6, 8, 10)}
    reference = diffusers.ControlNetModel(**SIZES, **hint_sizes)
    network = built(load_controlnet(saved(tmp_path / "f", reference)).recipe)
    x, timestep, text = torch.randn(1, 4, 8, 8), torch.tensor([500.0]), torch.randn(1, 5, 12)
    hint = torch.rand(1, 1, 64, 64)
    ours = network(x.movedim(1, -1), timestep, network.prepare(hint.movedim(1, -1), text))
    skips, middle = reference(x, timestep, text, hint, return_dict=False)
    for residual, expected in zip(ours, [*skips, middle], strict=True):
        assert_close(residual, expected)


def test_a_small_sdxl_controlnet_is_told_by_its_label(tmp_path):
    reference = diffusers.ControlNetModel(
        block_out_channels=(32, 32),
        down_block_types=("DownBlock2D", "DownBlock2D"),
        mid_block_type="UNetMidBlock2D",
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    save_tensors(tmp_path / "f", reference.state_dict())
    net = load_controlnet(WeightsFile.at(tmp_path / "f"))
    assert net.family.name == "SDXL"
    assert expected_shapes(net.recipe.config) == net.recipe.source.shapes


def with_older_attention_names(key):
    for new, old in {
        "to_q": "query",
        "to_k": "key",
        "to_v": "value",
        "to_out.0": "proj_attn",
    }.items():
        key = key.replace(new, old)
    return key


@pytest.mark.parametrize("rename", [str, with_older_attention_names])
def test_vae(tmp_path, rename):
    reference = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(8, 12, 16),
        norm_num_groups=4,
    )
    vae = built(load_vae(saved(tmp_path / "f", reference, rename)).recipe)
    pixels = torch.randn(1, 3, 16, 16)
    latent = reference.encode(pixels).latent_dist.mean
    assert_close(vae.encode(pixels.movedim(1, -1))[0], latent)
    assert_close(vae.decode(latent.movedim(1, -1)), reference.decode(latent).sample)
