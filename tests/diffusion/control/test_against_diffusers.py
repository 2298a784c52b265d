"""Whole guided steps with adapters, against diffusers' networks on the same files."""

from contextlib import closing
from dataclasses import replace

import pytest
import torch

from diffusion.conditioning import Condition, Conditioning, Control
from diffusion.control.picture_prompts import picture_prompt, vision_input
from diffusion.runtime.engine import Engine
from diffusion.sampling.addons import with_addon
from diffusion.sampling.guidance import cfg_sides, guided
from diffusion.weights.adapters import load_clip_vision, load_ip_adapter
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_tensors
from diffusion.weights.traits import Traits
from tests import adapters, tiny
from tests.studio import assert_same, random

diffusers = pytest.importorskip("diffusers")
transformers = pytest.importorskip("transformers")

WIDTHS = (8, 16, 32, 32)
SIGMA, CFG = 2.0, 3.0
X, TEXTS = 4 * random(1, 4, 16, 8) - 2, 4 * random(2, 5, 12) - 2


@pytest.fixture(scope="module")
def engine():
    with closing(Engine("cpu", "fp32")) as engine:
        yield engine


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(path, tensors, metadata=None):
    save_tensors(path, tensors, metadata)
    return WeightsFile.at(path)


def unets(folder, family="SD1"):
    """diffusers' UNet with a family's blocks, and ours with its weights."""
    attends = (1, 1, 1, 0) if family == "SD1" else (0, 1, 1)
    kinds = ["CrossAttn" * each for each in attends]
    theirs = diffusers.UNet2DConditionModel(
        block_out_channels=WIDTHS[: len(kinds)],
        down_block_types=[f"{kind}DownBlock2D" for kind in kinds],
        up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
        transformer_layers_per_block=1 if family == "SD1" else (1, 1, 2),
        cross_attention_dim=12,
        attention_head_dim=2,
        norm_num_groups=4,
    )
    traits = Traits(family=family, latent_scale=1.0, heads=2, head_width=64, groups=4)
    file = saved(folder / "unet", theirs.state_dict(), traits.metadata())
    return theirs, load_checkpoint(file).model


def our_noise(engine, model, *controls):
    sides = [Conditioning((Condition(text[None], controls=controls),)) for text in TEXTS]
    with guided(engine, model, cfg_sides(*sides, CFG), X.shape) as denoise:
        return (X - denoise(X, SIGMA)) / SIGMA


def their_noise(unet, model, **extras):
    x = X.repeat(2, 1, 1, 1) / (SIGMA**2 + 1) ** 0.5
    positive, negative = unet(x, model.levels.timestep(SIGMA), TEXTS, **extras).sample.chunk(2)
    return negative.lerp(positive, CFG)


@pytest.mark.parametrize("naming", ["diffusers", "original"])
@pytest.mark.parametrize(
    ("kind", "channels"), [("full_adapter", 1), ("full_adapter_xl", 3), ("light_adapter", 3)]
)
def test_t2i_adapter(engine, tmp_path, kind, channels, naming):
    is_xl, is_light = kind.endswith("xl"), kind.startswith("light")
    unet, model = unets(tmp_path, "SDXL" if is_xl else "SD1")
    widths, blocks = (WIDTHS[:3], 4) if is_light else (WIDTHS, 2)
    adapter = diffusers.T2IAdapter(channels, widths, blocks, 16 if is_xl else 8, kind)
    tensors = adapter.state_dict()
    if naming == "original":
        tensors = {original_name(key, is_light): tensor for key, tensor in tensors.items()}
    net = load_controlnet(saved(tmp_path / "adapter", tensors))

    hint = random(1, 128, 64, 3)
    pixels = hint.movedim(-1, 1)
    features = [0.7 * each for each in adapter(pixels.mean(1, True) if channels == 1 else pixels)]
    features = [each.repeat(2, 1, 1, 1) for each in features]
    expected = their_noise(unet, model, down_intrablock_additional_residuals=features)
    assert_same(our_noise(engine, model, Control(net, hint, 0.7)), expected)


def original_name(key, is_light):
    match key.split(".")[1:]:
        case ["body", level, "resnets", block, *rest]:
            place = f"{level}.body.{block}" if is_light else 2 * int(level) + int(block)
            return ".".join(["body", str(place), *rest])
        case ["body", level, *rest] if not is_light:
            return ".".join(["body", str(2 * int(level)), *rest])
    return key.removeprefix("adapter.")


@pytest.mark.parametrize(
    ("family", "plus", "write"),
    [
        ("SD1", False, adapters.write_pickle),
        ("SD1", True, adapters.write),
        ("SDXL", True, adapters.write_pickle),
    ],
)
def test_ip_adapter(engine, tmp_path, monkeypatch, family, plus, write):
    unet, model = unets(tmp_path, family)
    config = adapters.ip_config(model.recipe.config, plus)
    unet._load_ip_adapter_weights(adapters.grouped(tiny.weights(config)), low_cpu_mem_usage=False)
    for processor in unet.attn_processors.values():
        processor.scale = [0.6]
    adapter = load_ip_adapter(WeightsFile.at(write(tmp_path / "adapter", config)))
    clip = transformers.CLIPVisionModelWithProjection(
        transformers.CLIPVisionConfig(
            hidden_size=16,
            intermediate_size=32,
            projection_dim=8,
            num_hidden_layers=3,
            num_attention_heads=1,
            image_size=12,
            patch_size=4,
            initializer_factor=5.0,
        )
    )
    vision = load_clip_vision(saved(tmp_path / "clip", clip.state_dict()))

    pictures = random(2, 12, 12, 3)
    pipeline = diffusers.StableDiffusionPipeline
    holder = type("Holder", (), {"image_encoder": clip})
    seen = pipeline.encode_image(holder, vision_input(pictures, 12), "cpu", 1, plus)
    expected = their_noise(unet, model, added_cond_kwargs={"image_embeds": [torch.stack(seen)]})
    prompt = picture_prompt(engine, model, adapter, vision, pictures, 0.6)
    assert_same(our_noise(engine, with_addon(model, prompt)), expected)

    half = picture_prompt(engine, model, adapter, vision, pictures, 0.3)
    assert_same(our_noise(engine, replace(model, addons=(half, half))), expected)

    top = torch.zeros(1, 128, 64)
    top[:, :64] = 1
    prompt = picture_prompt(engine, model, adapter, vision, pictures[:1], 0.6, mask=top)
    monkeypatch.setattr(  # Its bicubic filter would soften the edge.
        diffusers.image_processor.IPAdapterMaskProcessor,
        "downsample",
        lambda mask, batch, queries, width: (torch.arange(queries) < queries / 2)[:, None].float(),
    )
    expected = their_noise(
        unet,
        model,
        added_cond_kwargs={"image_embeds": [torch.stack(seen)[:, :1]]},
        cross_attention_kwargs={"ip_adapter_masks": [top[None]]},
    )
    assert_same(our_noise(engine, with_addon(model, prompt)), expected)


def test_pictures_are_prepared_as_transformers_does():
    picture = torch.nn.functional.interpolate(random(1, 3, 6, 9), (400, 600), mode="bilinear")
    picture = (255 * picture.movedim(1, -1)).byte()
    theirs = transformers.CLIPImageProcessorPil()(picture[0].numpy(), return_tensors="pt")
    assert (vision_input(picture / 255, 224) - theirs.pixel_values).abs().max() < 0.03
