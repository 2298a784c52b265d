"""The 16-step denoiser of the tutorial: train it, sample it, and see both processes as strips."""

from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from diffusion.networks.tutorial import (
    SIZE,
    STEPS,
    TutorialConfig,
    TutorialDenoiser,
    mix,
    stretched,
)
from diffusion.pixels import to_picture
from diffusion.recipe import Recipe
from diffusion.training import tasks
from diffusion.training.datasets import Dataset, square
from diffusion.training.objectives import signed
from diffusion.training.pictures import side_by_side
from diffusion.training.plan import Plan
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import wrong_kind
from diffusion.weights.parts import Part, expected_shapes
from diffusion.weights.saving import merged_weights, save_tensors
from graph import File, Port, Range, node

from . import training
from .context import Context
from .ports import Image, Seed

FOLDER = "diffusion_models"

Denoiser = Annotated[Recipe[TutorialDenoiser], Port("TUTORIAL_DENOISER")]


class Samples(NamedTuple):
    image: Image
    strip: Annotated[Image, "A row for each picture, from pure noise to the result."]


def _noise(count: int, seed: int) -> Tensor:
    return torch.randn(count, SIZE, SIZE, 3, generator=torch.Generator().manual_seed(seed))


def _strip(stages: Tensor) -> Image:
    return side_by_side(stretched(stages).flatten(0, 1), STEPS + 1)[None].contiguous()


@node("TutorialNoise")
def tutorial_noise(image: Image, seed: Seed = 0) -> Image:
    """Show the forward process: a row for each picture, fading into noise in 16 steps."""
    pictures = signed(torch.stack([square(to_picture(each), SIZE) for each in image]))
    noise, steps = _noise(len(pictures), seed), torch.arange(STEPS, -1, -1)
    return _strip(torch.stack([mix(pictures, noise, step) for step in steps], dim=1))


@node("TrainTutorial", category="training", output=True, facts=training.check_name)
def train_tutorial(
    context: Context,
    data: Dataset,
    name: training.Name = "tutorial",
    steps: training.Steps = 50_000,
    batch_size: training.Batch = 128,
    learning_rate: training.Rate = 8e-4,
    options: training.Options | None = None,
) -> Denoiser:
    """Train the tutorial's denoiser on pictures shrunk to 32x32."""
    plan = Plan(steps, batch_size, learning_rate, decay="rounds", weight_decay=0, eps=1e-7)
    job = training.job_of(context, data, name, plan, options)
    denoiser = training.trained(job, tasks.train_tutorial)
    write = partial(save_tensors, tensors=merged_weights(denoiser, torch.float16))
    training.save(context, job, FOLDER, name, write)
    return denoiser


@node("LoadTutorial")
def load_tutorial(name: Annotated[Path, File(FOLDER)]) -> Denoiser:
    """Load a denoiser that TrainTutorial saved."""
    file = WeightsFile.at(name)
    if file.shapes != expected_shapes(TutorialConfig()):
        raise wrong_kind(file, "a tutorial denoiser")
    return Recipe(TutorialConfig(), Part(file))


@node("TutorialSample")
def tutorial_sample(
    context: Context,
    denoiser: Denoiser,
    seed: Seed = 0,
    batch_size: Annotated[int, Range(1, 256), "How many pictures to make."] = 8,
) -> Samples:
    """Start from pure noise, and apply the denoiser 16 times."""
    stages = context.engine.run(denoiser, TutorialDenoiser.sample, _noise(batch_size, seed))
    return Samples(stretched(stages[:, -1]), _strip(stages))
