"""The kinds of model that can be trained. Each function returns its result as a model value."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import cast

import torch
from torch import Tensor

from diffusion.annotators.pictures import Picture
from diffusion.conditioning import Conditioning
from diffusion.errors import DiffusionError
from diffusion.models import SD1, SD2, SDXL, ControlNet, Family, Model, Vae
from diffusion.networks import tutorial
from diffusion.networks.clip import ClipConfig
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unet import UNet, UNetConfig
from diffusion.networks.uvit import UViTConfig
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.rows import label_rows
from diffusion.sampling.terms import terms_of
from diffusion.text.encoder import Clip
from diffusion.training.columns import Computed
from diffusion.training.datasets import Example, square
from diffusion.training.job import SHOWN, Codec, Job
from diffusion.training.loop import Column, Grids
from diffusion.training.networks import add_control, as_recipe, fresh, loaded, seeded
from diffusion.training.objectives import Denoising, NextStep, OneHot, Reconstruction, signed
from diffusion.training.previews import fixed_noise
from diffusion.weights.checkpoints import Checkpoint
from diffusion.weights.uvits import FAMILY


def train_controlnet(
    job: Job,
    base: Checkpoint,
    size: int = 0,
    annotate: Callable[[Picture], Picture] | None = None,
    annotator: str = "none",
    *,
    sd_locked: bool = True,
    only_mid_control: bool = False,
    dropped: float = 0.5,
) -> tuple[ControlNet, Model]:
    """The ControlNet, and the model, whose decoder has been trained too unless `sd_locked`."""
    model, codec = base.model, Codec(base.vae, base.model.family.latent_scale)
    config, size = ControlNetConfig(_unet_config(model)), job.size(size, codec.config.cell)
    if annotate is None and not all(example.hint for example in job.data.examples):
        raise DiffusionError(f"{job.data.name} has no hints. Choose an annotator to make them.")

    def hint(example: Example) -> Tensor:
        if annotate:
            return square(annotate(square(example.picture(), size).numpy()), size)
        assert example.hint
        return square(example.hint(), size)

    unet = cast(UNet, loaded(model.recipe))
    control = add_control(unet, config, job.plan.seed)
    (unet if sd_locked else unet.encoder).requires_grad_(False)
    columns, blank = _prompts(job, base, size // codec.config.cell)
    examples = job.pictures(size, codec) | columns | {"hint": Computed(job.data.examples, hint)}
    objective = Denoising(
        unet,
        model.levels,
        blank=blank,
        dropped=dropped,
        control=control,
        only_mid_control=only_mid_control,
    )
    job.train(
        objective,
        examples,
        partial(job.sample_grids, objective, examples, codec, _usual_cfg(model.family)),
        **_given(base),
        size=size,
        annotator=annotator,
        sd_locked=sd_locked,
        only_mid_control=only_mid_control,
        dropped=dropped,
    )
    if not sd_locked:
        # The frozen half has been rounded to the precision of training.
        unet.encoder = cast(UNet, loaded(model.recipe)).encoder
        model = replace(model, recipe=as_recipe(config.unet, unet))
    return ControlNet(as_recipe(config, control), model.family), model


def train_unet(
    job: Job, base: Checkpoint, size: int = 0, *, scratch: bool = False, dropped: float = 0.1
) -> Model:
    """Fine-tunes the model or, from `scratch`, trains a new one of the same sizes."""
    model, config = base.model, _unet_config(base.model)
    size = job.size(size, Codec(base.vae, 1).config.cell)
    if scratch:
        model = replace(
            model, family=replace(model.family, latent_scale=_scale(job, base.vae, size))
        )
    codec = Codec(base.vae, model.family.latent_scale)
    unet = fresh(config, job.plan.seed) if scratch else cast(UNet, loaded(model.recipe))
    columns, blank = _prompts(job, base, size // codec.config.cell)
    examples = job.pictures(size, codec) | columns
    objective = Denoising(unet, model.levels, blank=blank, dropped=dropped)
    preview = partial(job.sample_grids, objective, examples, codec, _usual_cfg(model.family))
    settings = {"size": size, "scratch": scratch, "dropped": dropped}
    job.train(objective, examples, preview, **_given(base), **settings)
    return replace(model, recipe=as_recipe(config, unet))


def train_vae(job: Job, start: Vae | VaeConfig, size: int = 0, beta: float = 1e-6) -> Vae:
    """Fine-tunes a VAE, or trains a new one of the given sizes."""
    config = start if isinstance(start, VaeConfig) else cast(VaeConfig, start.recipe.config)
    vae = fresh(start, job.plan.seed) if isinstance(start, VaeConfig) else loaded(start.recipe)
    size = job.size(size, config.cell)
    objective, pixels = Reconstruction(vae, beta), job.pixels(size)

    def preview() -> Grids:
        shown = pixels[job.shown]
        mean, _ = vae.encode(signed(shown).to(job.engine.device, objective.dtype))
        return {"reconstruction": vae.decode(mean) / 2 + 0.5, "inputs": shown / 255}

    job.train(objective, {"pixels": pixels}, preview, vae=start, size=size, beta=beta)
    return Vae(as_recipe(config, vae))


def train_uvit(
    job: Job,
    sizes: Callable[..., UViTConfig],
    levels: NoiseLevels,
    size: int = 0,
    *,
    clip: Clip | None = None,
    vae: Vae | None = None,
    by_class: bool = False,
    dropped: float = 0.1,
) -> Model:
    """`sizes` makes the configuration, given those of its fields that the data decides."""
    cell, channels = (
        (Codec(vae, 1).config.cell, Codec(vae, 1).config.latent_channels) if vae else (1, 3)
    )
    size = job.size(size, cell)
    codec = Codec(vae, _scale(job, vae, size)) if vae else None
    sizes = partial(sizes, size=size // cell, channels=channels)
    context: Column = torch.zeros(len(job.data.examples), 1, 1)
    embed, blank = None, {}
    if clip:
        context = captions = job.captions(lambda text: job.condition(clip, text).context[0])
        blank = {"context": captions.value("")}
        width = sum(cast(ClipConfig, encoder.config).width for encoder in clip.encoders)
        sizes = partial(sizes, context_width=width)
    elif by_class:
        labels = {name: label for label, name in enumerate(job.data.classes)}
        context = torch.tensor([labels[str(example.kind)] for example in job.data.examples])
        blank = {"context": torch.tensor(len(labels))} if dropped else {}
        embed = OneHot(len(labels) + len(blank))
        sizes = partial(sizes, labels=embed.labels, null_label=bool(dropped))
    config = sizes()
    with seeded(job.plan.seed):
        network = config.build()
    objective = Denoising(network, levels, embed=embed, blank=blank, dropped=dropped)
    examples = job.pictures(size, codec) | {"context": context}
    preview = partial(job.sample_grids, objective, examples, codec, 2 if blank and dropped else 1)
    given = {"model": config, "time": levels, "vae": vae, "clip": clip, "dropped": dropped}
    job.train(objective, examples, preview, **given)
    family = Family(clip.family.name if clip else FAMILY, codec.scale if codec else 1)
    return Model(as_recipe(config, network), family, levels)


def train_tutorial(job: Job) -> Recipe[tutorial.TutorialDenoiser]:
    config = tutorial.TutorialConfig()
    with seeded(job.plan.seed):
        network = config.build()
    objective = NextStep(network)

    def preview() -> Grids:
        noise = fixed_noise((SHOWN**2, tutorial.SIZE, tutorial.SIZE, 3), job.engine.device)
        return {"samples": tutorial.stretched(network.sample(noise.to(objective.dtype))[:, -1])}

    job.train(objective, {"pixels": job.pixels(tutorial.SIZE)}, preview)
    return as_recipe(config, network)


def _unet_config(model: Model) -> UNetConfig:
    config = model.recipe.config
    if not isinstance(config, UNetConfig) or config.in_channels != config.out_channels:
        raise DiffusionError(
            f"{model.recipe.source.name} cannot be trained this way. Choose a text-to-image UNet."
        )
    return config


def _given(base: Checkpoint) -> dict[str, object]:
    return base._asdict() | {"kind of prediction": base.model.levels}


def _usual_cfg(family: Family) -> float:
    return 9 if family.name in (SD1.name, SD2.name, SDXL.name) else 2.5


def _scale(job: Job, vae: Vae, size: int) -> float:
    """What gives the first examples' latents unit size."""
    first = torch.arange(min(len(job.data.examples), 64))
    means = job.pictures(size, Codec(vae, 1))["posterior"][first][:, 0].float()
    return float(f"{means.square().mean().rsqrt():.3g}")


def _prompts(job: Job, base: Checkpoint, cells: int) -> tuple[dict[str, Column], dict[str, Tensor]]:
    """The columns that condition a UNet, and their values for the empty prompt."""
    condition = lru_cache(job.plan.batch_size)(partial(job.condition, base.clip))
    columns = {"context": job.captions(lambda caption: condition(caption).context[0])}

    def label(caption: str) -> Tensor:
        shape = (1, 0, cells, cells)
        terms = terms_of([(Conditioning((condition(caption),)), 1)], shape)
        rows = label_rows(base.model, terms, shape)
        assert rows is not None
        return rows[0]

    if _unet_config(base.model).label_width:
        columns["label"] = job.captions(label)
    return dict(columns), {name: column.value("") for name, column in columns.items()}
