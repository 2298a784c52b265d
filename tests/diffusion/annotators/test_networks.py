"""Tiny networks from files. Those from transformers are compared with its own way of loading."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch import nn

from diffusion.annotators import depth, edges, regions
from diffusion.annotators.networks import depth_anything, lineart
from diffusion.annotators.networks.hed import HedConfig
from diffusion.annotators.running import Networks, Weights
from diffusion.errors import ModelFileError
from diffusion.runtime.engine import Engine
from tests import tiny

PICTURE = np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8)
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@pytest.fixture
def networks(tmp_path):
    engine = Engine("cpu", "fp32")
    yield Networks(engine, lambda names: tmp_path / "file.pth")
    engine.close()


def test_segmentation_equals_the_published_pipeline(networks, tmp_path):
    torch.manual_seed(0)
    backbone = transformers.ConvNextConfig(
        hidden_sizes=[4, 8, 8, 16], depths=[1, 1, 2, 1], out_indices=[1, 2, 3, 4]
    )
    config = transformers.UperNetConfig(
        backbone_config=backbone, hidden_size=8, auxiliary_in_channels=8, num_labels=150
    )
    model = transformers.UperNetForSemanticSegmentation(config).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3 if parameter.ndim > 1 else 1)
    model.save_pretrained(tmp_path)
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "file.pth")

    processor = transformers.SegformerImageProcessorPil(do_resize=False, **IMAGENET)
    with torch.no_grad():
        classes = model(**processor(PICTURE, return_tensors="pt")).logits.argmax(1)[0]
    palette = np.frombuffer(regions.ADE20K_COLORS, np.uint8).reshape(150, 3)
    hint = regions.segmentation(PICTURE, networks, resolution=64)
    assert len(classes.unique()) > 1
    assert (hint != palette[classes]).any(2).mean() < 0.001
    assert palette[2].tolist() == [6, 230, 230]  # The sky.


def authors_depth_anything(depth=4, width=64):
    """Random tensors with the names and shapes of the authors' files."""
    layers = {"pretrained.patch_embed.proj": (width, 3, 14, 14), "pretrained.norm": (width,)}
    shapes = {"pretrained.cls_token": (1, 1, width), "pretrained.mask_token": (1, width)}
    shapes["pretrained.pos_embed"] = (1, 37 * 37 + 1, width)
    for block in (f"pretrained.blocks.{n}" for n in range(depth)):
        shapes |= {f"{block}.ls{n}.gamma": (width,) for n in (1, 2)}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        layers |= {f"{block}.attn.qkv": (3 * width, width), f"{block}.attn.proj": (width, width)}
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
    for n in range(4):
        layers[f"depth_head.projects.{n}"] = (8, width, 1, 1)
        shapes[f"depth_head.scratch.layer{n + 1}_rn.weight"] = (8, 8, 3, 3)
        fusion = f"depth_head.scratch.refinenet{n + 1}"
        layers[f"{fusion}.out_conv"] = (8, 8, 1, 1)
        layers |= {f"{fusion}.resConfUnit{i}.conv{j}": (8, 8, 3, 3) for i in "12" for j in "12"}
    layers |= {f"depth_head.resize_layers.{n}": (8, 8, k, k) for n, k in ((0, 4), (1, 2), (3, 3))}
    head = {"1": (4, 8, 3, 3), "2.0": (32, 4, 3, 3), "2.2": (1, 32, 1, 1)}
    layers |= {f"depth_head.scratch.output_conv{name}": shape for name, shape in head.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    torch.manual_seed(0)
    tensors = {key: 0.2 * torch.randn(shape) for key, shape in shapes.items()}
    return tensors | {"depth_head.scratch.output_conv2.2.bias": torch.tensor([50.0])}


def test_depth_anything_reads_every_tensor_of_the_authors_files(networks, tmp_path):
    tensors = authors_depth_anything(depth=8)
    torch.save(tensors, tmp_path / "file.pth")
    entries = depth_anything.naming({key: tuple(value.shape) for key, value in tensors.items()})
    assert {entry.key for entry in entries.values()} == set(tensors)

    first, second = (
        depth.depth(PICTURE, networks, resolution=56, network=version, multiple=14)
        for version in (depth.DEPTH_ANYTHING, depth.DEPTH_ANYTHING_V2)
    )
    assert first.shape == second.shape == PICTURE.shape[:2]
    assert np.ptp(first) > 128
    assert np.abs(first.astype(int) - second).mean() > 1


@pytest.mark.parametrize(("layers", "taps"), [(12, (3, 6, 9, 12)), (24, (5, 12, 18, 24))])
def test_depth_anything_2_taps_the_published_layers(layers, taps):
    shapes = {key: value.shape for key, value in authors_depth_anything(layers, 4).items()}
    assert depth_anything.second_version(shapes).taps == taps


def test_instance_norm_is_precise_on_a_nearly_flat_picture():
    x = torch.full((1, 8, 256, 256), 1.7).contiguous(memory_format=torch.channels_last)
    x[..., 100:110] += 0.1
    expected = nn.InstanceNorm2d(8)(x.double().contiguous())
    assert (lineart.InstanceNorm()(x) - expected).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("config", "published", "prefix"),
    [
        (lineart.LineArtConfig(2), edges.LINE_ART, ""),
        (lineart.AnimeLineArtConfig(2), edges.ANIME_LINE_ART, "module."),
    ],
)
def test_line_art_keeps_the_size(networks, tmp_path, config, published, prefix):
    torch.save({prefix + k: v for k, v in tiny.weights(config).items()}, tmp_path / "file.pth")
    network = Weights(published.names, config, published.naming)
    hint = edges.line_art(PICTURE, networks, resolution=256, network=network, multiple=256)
    assert hint.shape == PICTURE.shape[:2]
    assert hint.std() > 1


@pytest.mark.parametrize("network", [edges.MLSD, depth.DEPTH_ANYTHING_V2, regions.UPERNET])
def test_another_networks_file_is_named(networks, tmp_path, network):
    torch.save(tiny.weights(HedConfig((2,) * 5)), tmp_path / "file.pth")
    with pytest.raises(ModelFileError, match=r"file\.pth lacks the tensor"):
        networks.run(network, PICTURE)


def test_nan_is_an_error_not_a_black_hint(networks, tmp_path):
    config = HedConfig((2,) * 5)
    damaged = tiny.weights(config) | {"block2.projection.bias": torch.tensor([torch.nan])}
    torch.save(damaged, tmp_path / "file.pth")
    with pytest.raises(ModelFileError, match=r"file\.pth gives NaN"):
        networks.run(Weights(("file.pth",), config), PICTURE)
