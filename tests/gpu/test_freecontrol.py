"""FreeControl on the GPU, where its gradient is a captured graph, against the CPU."""

from types import SimpleNamespace

import pytest
import torch

from diffusion.latent import Latent
from diffusion.runtime.engine import Engine
from nodes import freecontrol
from nodes.text import encode_prompt
from sfumato.testing import RecordingContext
from tests import tiny

pytestmark = pytest.mark.gpu

LATENT = Latent(torch.randn(1, 4, 16, 24, generator=torch.Generator().manual_seed(0)))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    engines = {"cpu": Engine("cpu", "fp32")} | {p: Engine("cuda", p) for p in ("fp32", "fp16")}
    contexts = {k: RecordingContext(tmp_path_factory.mktemp(k), e) for k, e in engines.items()}
    model, clip, _ = tiny.models()
    positive, negative = (encode_prompt(contexts["cpu"], text, clip) for text in ("a cat", ""))

    def prepare(name):
        sizes = {"steps": 10, "width": 128, "height": 128, "pictures": 2, "components": 4}
        basis = freecontrol.analysis(contexts[name], model, positive, negative, cfg=2, **sizes)
        return basis, freecontrol.make_guide(contexts[name], model, clip, LATENT, "a dog", steps=4)

    basis, guide = prepare("cpu")

    def sample(name, **settings):
        inputs = (model, basis, guide, positive, negative)
        return freecontrol.sampler(contexts[name], *inputs, cfg=2, **settings)

    yield SimpleNamespace(basis=basis, guide=guide, prepare=prepare, sample=sample)
    for engine in engines.values():
        engine.close()


def distance(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def pull(scene, name, **settings):
    """What guidance changes, and the mask."""
    guided, unguided = (scene.sample(name, weight=weight, **settings) for weight in (100, 0))
    return guided.latent.samples - unguided.latent.samples, guided.mask


def test_analysis_and_inversion(scene):
    basis, guide = scene.prepare("fp32")
    assert distance(basis.means, scene.basis.means) < 1e-3
    assert distance(basis.axes.abs(), scene.basis.axes.abs()) < 5e-2
    assert distance(guide.trajectory.latents, scene.guide.trajectory.latents) < 1e-3


def test_guidance_with_a_mask_a_sibling_and_a_batch(scene):
    (actual, mask), (expected, expected_mask) = (
        pull(scene, name, subject="dog", batch_size=2) for name in ("fp32", "cpu")
    )
    assert (mask != expected_mask).float().mean() < 0.05
    assert distance(actual, expected) < 0.1


def test_gradients_survive_half_precision(scene):
    actual, expected = (pull(scene, name, appearance=0)[0] for name in ("fp16", "cpu"))
    assert distance(actual, expected) < 0.2
