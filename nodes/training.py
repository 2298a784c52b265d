"""Training. Each node saves its result among the models, and returns it ready for a sampler."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from diffusion.annotators.kinds import KINDS
from diffusion.annotators.pictures import Picture
from diffusion.errors import DiffusionError
from diffusion.models import ControlNet, Model, Vae
from diffusion.networks.vae import VaeConfig
from diffusion.pixels import from_levels, on_white, to_image, to_picture, with_three_channels
from diffusion.text.encoder import Clip
from diffusion.training import tasks
from diffusion.training.datasets import Dataset, read_dataset
from diffusion.training.job import Job
from diffusion.training.listings import files_under
from diffusion.training.loop import Report
from diffusion.training.pictures import grid
from diffusion.training.plan import Decay, OptimizerName, Plan
from diffusion.weights import saving
from diffusion.weights.checkpoints import Checkpoint
from graph import Choices, Facts, Port, Range, node
from graph.files import stamp
from graph.folders import Folders, relative_name

from .annotators import annotator as run_annotator
from .context import Context
from .picture_files import read_frames
from .ports import MAX_SIDE, Fraction, Seed

Result = TypeVar("Result")

Name = Annotated[str, "Names the model's file and the run. Use it again to resume or extend."]
Steps = Annotated[int, Range(1, 10**8), "Optimiser steps in all."]
Batch = Annotated[int, Range(1, 2**16), "Examples in one pass of one process."]
Rate = Annotated[float, Range(1e-9, 1, 1e-6), "The learning rate at its highest."]
Size = Annotated[
    int, Range(0, MAX_SIDE), "Pictures become squares of this side. 0: the first one's, up to 512."
]
Dropped = Annotated[Fraction, "The share of conditions left blank, which guidance needs."]
Options = Annotated[Mapping[str, Any], Port("TRAINING_OPTIONS")]


class TrainedControl(NamedTuple):
    control_net: ControlNet
    model: Annotated[Model, "The model to use it with, which has changed unless `sd_locked`."]


def _data_path(folders: Folders, path: str) -> Path:
    return folders.directory("input") / relative_name(path)


def _data_stamps(folders: Folders, path: str | None) -> object:
    if path is None:
        return None
    place = _data_path(folders, path)
    return [(str(file), stamp(file)) for file in (place, *files_under(place))]


def _read(path: Path) -> Picture:
    frame = read_frames(path, lambda message: None)[0]
    if frame.shape[2] == 4 or frame.dtype != "uint8":
        frame = (on_white(from_levels(frame)) * 255).round().byte().numpy()
    return with_three_channels(frame)


@node("TrainingData", fingerprint=_data_stamps)
def training_data(
    context: Context,
    path: Annotated[
        str, "In the input folder: pictures, the fill50k layout, CIFAR-10 or IDX files."
    ],
    only_class: Annotated[str, "Keep one class: a folder's name, `automobile`, or `7`."] = "",
) -> Dataset:
    """Read a data set, and check that every picture in it can be used."""
    return read_dataset(_data_path(context.folders, path), _read, only_class, context.progress)


@node("TrainingOptions")
def training_options(
    seed: Seed = 0,
    accumulation: Annotated[int, Range(1, 4096), "Passes averaged for each step."] = 1,
    gradient_checkpointing: Annotated[bool, "Less memory, for about a third more time."] = False,
    optimizer: Annotated[
        OptimizerName, "muon is far quicker from scratch, at about 0.002."
    ] = "adamw",
    decay: Annotated[Decay | None, "How the learning rate falls. Empty: the kind's own."] = None,
    warmup: Annotated[int | None, Range(0), "Steps of rising rate. Empty: the kind's own."] = None,
    ema: Annotated[
        float | None,
        Range(0, 0.99999, 1e-4),
        "Decay of the weights' average. Empty: the kind's own.",
    ] = None,
    weight_decay: Annotated[float | None, Range(0, 1), "Empty: the kind's own."] = None,
    max_gradient: Annotated[float | None, Range(0), "The longest gradient allowed."] = None,
    seconds: Annotated[float | None, Range(1), "End sooner, after this much training."] = None,
    save_every: Annotated[int, Range(1), "Steps between checkpoints."] = 1000,
    preview_every: Annotated[int, Range(0), "Steps between sample grids. 0: none."] = 300,
    capture: Annotated[bool, "Replay each step as a CUDA graph."] = True,
) -> Options:
    """Settings that every training node takes."""
    return {name: value for name, value in locals().items() if value is not None}


def check_name(name: str | Facts) -> dict[str, Facts]:
    if isinstance(name, str) and not relative_name(name):
        raise ValueError("The run needs a name.")
    return {}


def job_of(context: Context, data: Dataset, name: str, plan: Plan, options: Options | None) -> Job:
    check_name(name)
    plan = replace(plan, **(options or {}))

    def report(report: Report) -> None:
        if report.grids:
            context.preview(partial(grid, next(iter(report.grids.values()))))
        context.progress(round(report.progress * plan.steps), plan.steps)

    folder = context.folders.directory("output") / "training" / relative_name(name)
    return Job(context.engine, data, plan, folder, report)


def trained(job: Job, task: Callable[..., Result], *arguments: Any, **settings: Any) -> Result:
    """Training has the device to itself: idle models make room, and other jobs wait."""
    job.engine.free()
    return job.engine.call(partial(task, job, *arguments, **settings))


def save(context: Context, job: Job, kind: str, name: str, write: Callable[[Path], None]) -> None:
    """Files are numbered, so that none is ever replaced."""
    if job.leads:
        context.show("files", [context.folders.save(kind, name, ".safetensors", write)])


@node("TrainControlNet", output=True, facts=check_name)
def train_controlnet(
    context: Context,
    model: Model,
    clip: Clip,
    vae: Vae,
    data: Dataset,
    name: Name = "controlnet",
    steps: Steps = 10_000,
    batch_size: Batch = 4,
    learning_rate: Rate = 1e-5,
    size: Size = 0,
    annotator: Annotated[
        str, Choices(lambda: ("data", *KINDS)), "What makes the hints. `data`: they come with it."
    ] = "data",
    sd_locked: Annotated[bool, "Off, the model's decoder is trained and saved too."] = True,
    only_mid_control: Annotated[bool, "Steer the middle block alone."] = False,
    dropped: Dropped = 0.5,
    options: Options | None = None,
) -> TrainedControl:
    """Grow a ControlNet from a model's encoder, and teach it to follow hints."""

    def annotate(picture: Picture) -> Picture:
        return to_picture(run_annotator(context, to_image(picture)[None], annotator).image[0])

    job = job_of(context, data, name, Plan(steps, batch_size, learning_rate), options)
    net, model = trained(
        job,
        tasks.train_controlnet,
        Checkpoint(model, clip, vae),
        size,
        None if annotator == "data" else annotate,
        annotator,
        sd_locked=sd_locked,
        only_mid_control=only_mid_control,
        dropped=dropped,
    )
    save(context, job, "controlnet", name, partial(saving.save_controlnet, net=net))
    if not sd_locked:
        write = partial(saving.save_checkpoint, model=model, clip=clip, vae=vae)
        save(context, job, "checkpoints", name, write)
    return TrainedControl(net, model)


@node("TrainUNet", output=True, facts=check_name)
def train_unet(
    context: Context,
    model: Model,
    clip: Clip,
    vae: Vae,
    data: Dataset,
    name: Name = "unet",
    steps: Steps = 10_000,
    batch_size: Batch = 4,
    learning_rate: Rate = 1e-5,
    size: Size = 0,
    scratch: Annotated[bool, "Keep only the model's sizes, and start from new weights."] = False,
    dropped: Dropped = 0.1,
    options: Options | None = None,
) -> Model:
    """Train a latent diffusion model on captioned pictures, and save it as a checkpoint."""
    plan = Plan(steps, batch_size, learning_rate, warmup=100, ema=0.999)
    job, base = job_of(context, data, name, plan, options), Checkpoint(model, clip, vae)
    model = trained(job, tasks.train_unet, base, size, scratch=scratch, dropped=dropped)
    write = partial(saving.save_checkpoint, model=model, clip=clip, vae=vae)
    save(context, job, "checkpoints", name, write)
    return model


@node("TrainVAE", output=True, facts=check_name)
def train_vae(
    context: Context,
    data: Dataset,
    name: Name = "vae",
    steps: Steps = 10_000,
    batch_size: Batch = 8,
    learning_rate: Rate = 1e-4,
    size: Size = 0,
    beta: Annotated[float, Range(0, 100, 1e-6), "The weight of the KL term."] = 1e-6,
    width: Annotated[
        int, Range(8, 256, 8), "A new VAE's channels at full size. Stable Diffusion's has 128."
    ] = 32,
    vae: Annotated[Vae | None, "Fine-tune this one, instead of starting a new one."] = None,
    options: Options | None = None,
) -> Vae:
    """Train an autoencoder on the L1 error of its reconstructions, plus beta times its KL."""
    if width % 8:
        raise DiffusionError(f"width must be a multiple of 8, not {width}.")
    config = VaeConfig(tuple(width * factor for factor in (1, 2, 4, 4)), groups=width // 4)
    plan = Plan(steps, batch_size, learning_rate, warmup=100, ema=0.999)
    job = job_of(context, data, name, plan, options)
    result = trained(job, tasks.train_vae, vae or config, size, beta)
    save(context, job, "vae", name, partial(saving.save_vae, vae=result))
    return result
