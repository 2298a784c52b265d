"""FreeControl: following any picture's layout, with no ControlNet."""

from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from diffusion.conditioning import Conditioning
from diffusion.control.freecontrol.analysis import analyse
from diffusion.control.freecontrol.basis import (
    MAX_STEPS,
    FreeControlBasis,
    check_basis_file,
    load_basis,
    save_basis,
)
from diffusion.control.freecontrol.energy import Factors
from diffusion.control.freecontrol.guide import FreeControlGuide, invert, noised, prompt_tokens
from diffusion.control.freecontrol.steering import Settings, steering
from diffusion.control.freecontrol.viewing import component_pictures
from diffusion.latent import CELL, Latent
from diffusion.models import Model
from diffusion.resize import resize
from diffusion.sampling.guidance import cfg_sides
from diffusion.sampling.loop import Guider
from diffusion.sampling.noise import Noise
from diffusion.text.encoder import Clip, encode
from diffusion.weights.files import WeightsFile
from graph import Facts, File, Range, node

from .context import Context
from .ports import MAX_SIDE, BatchSize, Fraction, Image, Mask, Prompt, Seed
from .sampling import Cfg, run

FOLDER = "freecontrol"
LATENT_CHANNELS = 4

SeedSide = Annotated[int, Range(64, MAX_SIDE, 64), "Of the seed pictures: the model's own size."]
End = Annotated[Fraction, "The share of the steps that is guided."]


class Steered(NamedTuple):
    latent: Latent
    mask: Annotated[Mask, "Where the guide was followed."]


@node("FreeControlAnalysis", facts=lambda model: {"free_control_basis": model})
def analysis(
    context: Context,
    model: Model,
    positive: Annotated[Conditioning, "The concept, such as 'a photo of a dog'."],
    negative: Conditioning,
    seed: Seed = 0,
    steps: Annotated[int, Range(1, MAX_STEPS), "FreeControlSampler takes as many."] = 200,
    cfg: Cfg = 7.5,
    width: SeedSide = 512,
    height: SeedSide = 512,
    pictures: Annotated[int, Range(1, 256), "How many seed pictures to learn from."] = 20,
    components: Annotated[int, Range(2, 256), "More follow finer detail."] = 64,
    end: End = 0.6,
) -> FreeControlBasis:
    """Learn how a model lays out a concept. The basis then serves any guide, prompt and size."""
    guider = Guider(model, cfg_sides(positive, negative, cfg))
    shape = (pictures, LATENT_CHANNELS, height // CELL, width // CELL)
    return analyse(context.engine, guider, shape, seed, steps, end, components, context.progress)


@node("SaveFreeControlBasis", output=True)
def save(context: Context, basis: FreeControlBasis, filename_prefix: str = "basis") -> None:
    """Write a basis to models/freecontrol, for LoadFreeControlBasis."""
    write = partial(save_basis, basis=basis)
    context.show("files", [context.folders.save(FOLDER, filename_prefix, ".safetensors", write)])


def _check_file(basis_name: Path) -> dict[str, Facts]:
    check_basis_file(WeightsFile.at(basis_name))
    return {}


@node("LoadFreeControlBasis", facts=_check_file)
def load(basis_name: Annotated[Path, File(FOLDER)]) -> FreeControlBasis:
    """Read a saved basis, in place of a new analysis."""
    return load_basis(WeightsFile.at(basis_name))


@node("FreeControlGuide", facts=lambda model: {"free_control_guide": model})
def make_guide(
    context: Context,
    model: Model,
    clip: Clip,
    latent: Annotated[Latent, "The picture to follow. Line drawings should be dark on white."],
    text: Annotated[Prompt, "What it shows, such as 'a sketch of a dog'."],
    steps: Annotated[int, Range(0, 999), "Of DDIM inversion. At 0, noise is simply added."] = 999,
    seed: Annotated[Seed, "Of that noise."] = 0,
) -> FreeControlGuide:
    """Take a picture to every noise level, so that a sampler can follow it."""
    prompt_tokens(text)  # Refuses a prompt in which a subject could not be found.
    condition = encode(context.engine, clip, text, warn=context.warn)
    if not steps:
        return FreeControlGuide(noised(model, latent, seed), condition, text)
    trajectory = invert(context.engine, model, condition, latent, steps, context.progress)
    return FreeControlGuide(trajectory, condition, text)


@node("FreeControlSampler")
def sampler(
    context: Context,
    model: Model,
    basis: FreeControlBasis,
    guide: FreeControlGuide,
    positive: Conditioning,
    negative: Conditioning,
    seed: Seed = 0,
    cfg: Cfg = 7.5,
    subject: Annotated[
        str, "Words of the guide's prompt: only their part is followed. Empty follows it all."
    ] = "",
    weight: Annotated[float, Range(0, 100000, 10), "How hard to follow the guide."] = 600.0,
    background: Annotated[float, Range(0, 1000), "Keeps the subject inside its mask."] = 10.0,
    appearance: Annotated[
        float, Range(0, 1000, 0.01), "Keeps the looks of the unguided picture. 0 is faster."
    ] = 0.1,
    mask_threshold: Annotated[float, Range(0, 0.99, 0.01), "Higher makes a tighter mask."] = 0.3,
    warm_up: Annotated[Fraction, "The share of the steps over which the weight rises."] = 0.05,
    end: End = 0.6,
    batch_size: Annotated[BatchSize, "For each picture of the guide."] = 1,
) -> Steered:
    """Sample a picture with the guide's size and layout, in the basis's steps of DDIM."""
    _warn_if_foreign(context, model, basis)
    factors = Factors(background, appearance)
    settings = Settings(subject, weight, factors, mask_threshold, warm_up, end)
    guider = Guider(model, cfg_sides(positive, negative, cfg))
    with steering(context.engine, model, basis, guide, positive, settings, batch_size) as job:
        latent, _ = run(context, guider, job.latent, job.sampler, job.sigmas, Noise(seed))
    return Steered(latent, _in_pixels(context.engine.download(job.mask)[:, None], guide)[..., 0])


@node("FreeControlComponents")
def components(
    context: Context,
    model: Model,
    basis: FreeControlBasis,
    guide: FreeControlGuide,
    at: Annotated[Fraction, "How far through the guided steps."] = 1.0,
    first: Annotated[int, Range(0, 255), "The component shown as red; 0 is the strongest."] = 0,
) -> Image:
    """Show three principal components of a guide as colours, in a picture for each layer."""
    _warn_if_foreign(context, model, basis)
    if first >= (count := basis.axes.shape[2]):
        raise ValueError(f"`first` is {first}, but the basis has components 0 to {count - 1}.")
    step = round(at * (len(basis) - 1))
    return _in_pixels(component_pictures(context.engine, model, basis, guide, step, first), guide)


def _in_pixels(maps: Image, guide: FreeControlGuide) -> Image:
    height, width = guide.trajectory.latents.shape[3:]
    return resize(maps, height * CELL, width * CELL, "nearest-exact").movedim(1, -1)


def _warn_if_foreign(context: Context, model: Model, basis: FreeControlBasis) -> None:
    if basis.model_name != (name := model.recipe.source.name):
        context.warn(
            f"The basis comes from {basis.model_name}, not {name}. Unless those are one model, "
            "the guide will be followed less well: analyse again."
        )
