from dataclasses import replace

import pytest
import torch

from diffusion.control.picture_prompts import ClipVision, IpAdapter
from diffusion.models import SD1, SDXL
from nodes.picture_prompt_presets import load_ip_adapter_preset
from nodes.picture_prompts import apply_ip_adapter
from tests import adapters, tiny
from tests.studio import assert_differs, assert_same, random, studio_fixture  # noqa: F401

PICTURE = random(1, 12, 12, 3)


def prompted(studio, family=SD1, plus=False, image=PICTURE, **options):
    """[sides, tokens, columns], with the columns in the order that the layers run."""
    config = adapters.ip_config(tiny.UNETS[family], plus)
    adapter = IpAdapter(tiny.recipe(config), ClipVision(tiny.recipe(adapters.VISION)))
    model = tiny.models(family).model
    (addon,) = apply_ip_adapter(studio.context, model, adapter, image, **options).addons
    return torch.cat([addon.encoder, addon.decoder], dim=-1)


def test_sdxl_takes_style_and_layout_in_the_blocks_that_instantstyle_found(studio):
    # Its transformer blocks: two of 1 layer 16 wide, six of 2 layers 32 wide, three of the first.
    columns = [32] * 2 + [128] * 6 + [32] * 3

    def seen(weight_type, side):
        blocks = prompted(studio, SDXL, weight_type=weight_type)[side].split(columns, dim=-1)
        return [number for number, block in enumerate(blocks) if block.any()]

    assert seen("style transfer", 0) == seen("style transfer precise", 0) == [6]
    assert seen("composition", 0) == [3]
    assert seen("style transfer precise", 1) == [3, 6]


def test_a_weight_scales_the_values_and_on_request_the_keys(studio):
    whole = prompted(studio)
    assert_same(prompted(studio, weight=0.5, embeds_scaling="K+V"), whole / 2)
    weak = prompted(studio, weight_type="weak input")
    assert_same(weak[..., :32], whole[..., :32] * torch.tensor([1, 0.2]).repeat_interleave(16))
    assert_same(weak[..., -32:], whole[..., -32:])


def test_the_average_of_equal_pictures_is_one_of_them(studio):
    twice = PICTURE.repeat(2, 1, 1, 1)
    assert_same(prompted(studio, image=twice, combine_embeds="average"), prompted(studio))


def test_a_negative_picture_is_read_as_a_positive_one_is(studio):
    black = torch.zeros_like(PICTURE)
    expected = prompted(studio, plus=True, image=black)[0]
    assert_same(prompted(studio, plus=True, image_negative=black)[1], expected)
    assert_same(prompted(studio, plus=True, black_negative=True)[1], expected)
    assert_differs(prompted(studio, plus=True)[1], expected)


def test_a_preset_finds_its_adapter_by_name_and_its_encoder_by_shape(studio):
    context, model, plus = studio.context, studio.model, "PLUS (high strength)"

    def install(kind, name, config):
        adapters.write(context.folders.directory(kind) / f"{name}.safetensors", config)

    install("ipadapter", "ip-adapter-plus-face_sd15", adapters.ip_config(tiny.UNETS[SD1], True))
    with pytest.raises(ValueError, match="ends in ip-adapter-plus_sd15"):
        load_ip_adapter_preset(context, model, plus)
    install("ipadapter", "sd15/IP_Adapter_Plus_SD15", adapters.ip_config(tiny.UNETS[SD1], True))
    install("clip_vision", "a", tiny.VAE)
    install("clip_vision", "b", replace(adapters.VISION, width=32))
    with pytest.raises(ValueError, match="Add CLIP ViT-H"):
        load_ip_adapter_preset(context, model, plus)
    install("clip_vision", "model", adapters.VISION)
    adapter = load_ip_adapter_preset(context, model, plus).ipadapter
    assert adapter.recipe.source.name == "IP_Adapter_Plus_SD15.safetensors"
    assert adapter.vision.recipe.source.name == "model.safetensors"
