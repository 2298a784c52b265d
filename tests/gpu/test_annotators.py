"""Each annotator's network, small and random, gives on the GPU what it gives on the CPU."""

from math import prod
from pathlib import Path

import numpy as np
import pytest
import torch

from diffusion.annotators.networks.depth_anything import DepthAnythingConfig
from diffusion.annotators.networks.hed import HedConfig
from diffusion.annotators.networks.lineart import AnimeLineArtConfig, LineArtConfig
from diffusion.annotators.networks.midas import MidasConfig
from diffusion.annotators.networks.mlsd import MlsdConfig
from diffusion.annotators.networks.openpose import BodyConfig, DetailConfig
from diffusion.annotators.networks.upernet import UperNetConfig
from diffusion.annotators.running import Networks, Weights
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.weights.parts import InMemory, expected_shapes

pytestmark = pytest.mark.gpu

PICTURE = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
CONFIGS = {
    HedConfig((8,) * 5): (64, 128),
    MlsdConfig(): (64, 128),
    MidasConfig(stem=32, stages=(1, 1, 1), width=32, heads=2, taps=(0, 1), features=16): (64, 128),
    BodyConfig(unit=4): (64, 128),
    DetailConfig(21, unit=4): (64, 64),
    LineArtConfig(8): (64, 128),
    AnimeLineArtConfig(4): (256, 256),
    DepthAnythingConfig(64, (1, 2, 3, 4), (8,) * 4, 8): (56, 84),
    UperNetConfig((8,) * 4, (1,) * 4, 8): (64, 128),
}


@pytest.fixture(scope="module")
def engines():
    engines = [Engine("cpu", "fp32"), Engine("cuda", "fp32")]
    yield engines
    for engine in engines:
        engine.close()


def random_weights(config):
    generator = torch.Generator().manual_seed(0)
    tensors = {}
    for key, shape in expected_shapes(config).items():
        noise = torch.randn(shape, generator=generator)
        if key.endswith(("weight", "running_var")) and len(shape) == 1:
            tensors[key] = 1 + 0.1 * noise
        else:
            tensors[key] = noise * prod(shape[1:]) ** -0.5 if shape[1:] else 0.1 * noise.abs()
    # MiDaS and Depth Anything end in a ReLU, which must not hide everything.
    return tensors | dict.fromkeys(
        ("scratch.output_conv.4.bias", "head.conv3.bias"), torch.tensor([5.0])
    )


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: type(config).__name__)
def test_the_gpu_agrees_with_the_cpu(engines, config, monkeypatch):
    source = InMemory("random", random_weights(config))
    monkeypatch.setattr(Weights, "recipe", lambda self, path: Recipe(self.config, source))
    height, width = CONFIGS[config]
    picture = PICTURE[:height, :width].copy()
    expected, actual = (
        Networks(engine, lambda names: Path(names[0])).run(
            Weights(("network.pth",), config), picture
        )
        for engine in engines
    )
    assert np.ptp(expected) > 0
    # A share, since UPerNet's classes flip where two are nearly equal.
    assert (np.abs(actual - expected) > 2e-3 * np.abs(expected).max()).mean() < 0.005
