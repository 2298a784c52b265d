"""U-ViT: loading, conditioning and training. `KSampler` samples it like any other model."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import torch

from diffusion.conditioning import Condition, Conditioning
from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.models import Model, Vae
from diffusion.networks.uvit import FinalConv, Patching, Positions, Skip, Time, UViTConfig
from diffusion.sampling.levels import Prediction
from diffusion.sampling.uvit import ContinuousLevels, DiscreteLevels
from diffusion.text.encoder import Clip
from diffusion.training import tasks
from diffusion.training.datasets import Dataset
from diffusion.training.plan import Plan
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import wrong_kind
from diffusion.weights.saving import merged_weights, save_tensors
from diffusion.weights.uvits import find_uvit, uvit_metadata
from graph import Facts, File, Range, node

from . import training
from .context import Context
from .loaders import family_facts
from .ports import BatchSize, Image
from .sizes import check_size

FOLDER = "diffusion_models"


class Guidance(NamedTuple):
    positive: Conditioning
    negative: Annotated[Conditioning, "The null label. Without one, cfg has no effect."]


def _facts(unet_name: Path) -> dict[str, Facts]:
    return {"model": family_facts(load_uvit(unet_name))}


def _config(model: Model) -> UViTConfig:
    if not isinstance(model.recipe.config, UViTConfig):
        raise DiffusionError(f"{model.recipe.source.name} is no U-ViT. Load one with LoadUViT.")
    return model.recipe.config


@node("LoadUViT", facts=_facts)
def load_uvit(unet_name: Annotated[Path, File(FOLDER)]) -> Model:
    """Load a published U-ViT, or one trained here."""
    file = WeightsFile.at(unet_name)
    if model := find_uvit(file):
        return model
    raise wrong_kind(file, "a U-ViT")


@node("UViTLatent")
def uvit_latent(model: Model, batch_size: BatchSize = 1) -> Latent:
    """An empty latent of the one size that a U-ViT takes."""
    config = _config(model)
    shape = (batch_size, config.channels, config.size, config.size)
    check_size(batch_size, config.size, config.size)
    return Latent(torch.zeros(shape))


@node("ClassLabel")
def class_label(
    model: Model,
    label: Annotated[int, Range(0), "Counted from 0. An unconditional model ignores it."] = 0,
) -> Guidance:
    """Condition a U-ViT that takes a class, or nothing."""
    config = _config(model)
    if config.context_width:
        raise DiffusionError(f"{model.recipe.source.name} takes text. Use CLIPEncode.")
    if config.labels and label >= (classes := config.labels - config.null_label):
        raise DiffusionError(f"There is no label {label}. Choose from 0 to {classes - 1}.")

    def conditioning(number: int) -> Conditioning:
        one_hot = torch.arange(max(config.labels, 1)) == number
        return Conditioning((Condition(one_hot.float()[None, None]),))

    positive = conditioning(label)
    return Guidance(positive, conditioning(config.labels - 1) if config.null_label else positive)


@node("PixelDecode")
def pixel_decode(samples: Latent) -> Image:
    """The pictures of a model that works on pixels, and so has no VAE."""
    if (channels := samples.samples.shape[1]) != 3:
        raise DiffusionError(f"A latent of {channels} channels is not pixels. Use VAEDecode.")
    return (samples.samples.movedim(1, -1) / 2 + 0.5).clamp(0, 1).contiguous()


@node("TrainUViT", category="training", output=True, facts=training.check_name)
def train_uvit(
    context: Context,
    data: Dataset,
    name: training.Name = "uvit",
    steps: training.Steps = 100_000,
    batch_size: training.Batch = 128,
    learning_rate: training.Rate = 2e-4,
    size: training.Size = 0,
    by_class: Annotated[bool, "Condition on the data's classes, if it has several."] = True,
    dropped: training.Dropped = 0.1,
    patch: Annotated[int, Range(1, 64), "The side of a patch."] = 2,
    width: Annotated[int, Range(8, 4096, 8), "Channels of a token."] = 512,
    layers: Annotated[int, Range(1, 99, 2), "An odd number."] = 13,
    heads: Annotated[int, Range(1, 64)] = 8,
    skip: Annotated[Skip, "How a long skip joins the later block's input."] = "concat",
    time: Annotated[Time, "The time is a token, or scales and shifts each norm."] = "token",
    time_mlp: Annotated[bool, "Pass the time's sinusoids through two layers."] = False,
    final_conv: Annotated[FinalConv, "A 3x3 layer after or before the last projection."] = "after",
    patching: Annotated[Patching, "One projection, or a stack of 3x3 layers."] = "linear",
    positions: Positions = "learned",
    schedule: Annotated[Literal["continuous", "discrete"], "The kind of time."] = "continuous",
    prediction: Annotated[Prediction, "v gives good samples much sooner than eps."] = "eps",
    clip: Annotated[Clip | None, "Condition on the captions, read by this encoder."] = None,
    vae: Annotated[Vae | None, "Work on this VAE's latents, and not on pixels."] = None,
    options: training.Options | None = None,
) -> Model:
    """Train a U-ViT from scratch: unconditional, on classes or on text."""
    sizes = partial(UViTConfig, patch=patch, width=width, layers=layers, heads=heads, skip=skip)
    sizes = partial(sizes, time=time, time_mlp=time_mlp, final_conv=final_conv)
    sizes = partial(sizes, patching=patching, positions=positions)
    plan = Plan(
        steps, batch_size, learning_rate, 2500, ema=0.9999, weight_decay=0.03, betas=(0.99, 0.99)
    )
    job = training.job_of(context, data, name, plan, options)
    levels = (ContinuousLevels if schedule == "continuous" else DiscreteLevels)(prediction)
    by_class = by_class and len(data.classes) > 1
    task = partial(tasks.train_uvit, clip=clip, vae=vae, by_class=by_class, dropped=dropped)
    model = training.trained(job, task, sizes, levels, size)
    tensors = merged_weights(model.recipe, torch.float16)
    write = partial(save_tensors, tensors=tensors, metadata=uvit_metadata(model))
    training.save(context, job, FOLDER, name, write)
    return model
