"""A tiny model with two prompts, for tests that sample."""

import pytest
import torch

from diffusion.conditioning import Condition, Conditioning
from diffusion.runtime.engine import Engine
from nodes.latents import empty_latent_image
from nodes.sampling import k_sampler
from sfumato.testing import RecordingContext
from tests import tiny


def random(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def prompt(seed):
    return Conditioning((Condition(4 * random(1, 77, 16, seed=seed) - 2),))


def assert_same(actual, expected):
    assert (actual - expected).abs().max() < 1e-4 * expected.abs().max()


def assert_differs(actual, expected):
    assert (actual - expected).abs().max() > 1e-3 * expected.abs().max()


class Studio:
    def __init__(self, folder):
        self.context = RecordingContext(folder, Engine("cpu", "fp32"))
        self.model, self.clip, self.vae = tiny.models()
        self.inputs = {
            "model": self.model,
            "cfg": 3.0,
            "positive": prompt(1),
            "negative": prompt(2),
            "latent_image": empty_latent_image(72, 72),
        }

    def sample(self, node=k_sampler, **inputs):
        return node(self.context, **{"steps": 2, **self.inputs, **inputs})


@pytest.fixture(name="studio")
def studio_fixture(tmp_path):
    studio = Studio(tmp_path)
    yield studio
    studio.context.engine.close()
