import pytest
import torch

from diffusion.networks.tutorial import TutorialDenoiser
from diffusion.networks.uvit import UViTConfig
from diffusion.sampling.uvit import ContinuousLevels
from diffusion.training.loop import Run, train
from diffusion.training.networks import fresh, seeded
from diffusion.training.objectives import Denoising, NextStep, OneHot, Reconstruction
from diffusion.training.plan import Plan
from diffusion.training.starter import recipe

pytestmark = pytest.mark.gpu

COUNT = 64


def autoencoder():
    return Reconstruction(fresh(recipe.VAE, 0), 0.03), {"pixels": pictures(64)}


def controlled():
    unet, control = fresh(recipe.UNET, 0), fresh(recipe.CONTROL, 1)
    embed = recipe.TextContext(recipe.TEXT.build())
    examples = {
        "posterior": torch.rand(COUNT, 2, 16, 16, 4),
        "context": torch.randint(1000, (COUNT, 77)),
        "hint": pictures(128),
    }
    return Denoising(unet, recipe.LEVELS, embed=embed, control=control, hinted=0.5), examples


def uvit():
    network = UViTConfig(size=16, width=64, layers=3, heads=2, labels=4).build()
    examples = {"pixels": pictures(16), "context": torch.randint(4, (COUNT,))}
    return Denoising(network, ContinuousLevels(), embed=OneHot(4)), examples


def tutorial():
    return NextStep(TutorialDenoiser()), {"pixels": pictures(32)}


def pictures(size):
    return torch.randint(256, (COUNT, 1, 1, 3), dtype=torch.uint8).repeat(1, size, size, 1)


@pytest.mark.parametrize("make", [autoencoder, controlled, uvit, tutorial])
def test_a_captured_run_learns_as_an_eager_one_does(make):
    def losses(capture):
        with seeded(0):
            objective, examples = make()
        plan = Plan(10, 48, 1e-3, optimizer="muon", ema=0.9, capture=capture)
        return train(objective, examples, Run(plan, torch.device("cuda"), torch.bfloat16))

    eager, captured = losses(False), losses(True)
    assert captured == pytest.approx(eager, rel=0.1)
    assert captured[-1] < 0.98 * captured[0]
