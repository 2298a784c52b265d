"""What a model file holds, told from its header."""

from collections.abc import Iterator
from math import prod
from typing import Any

from diffusion.errors import ModelFileError
from diffusion.recipe import Recipe
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import recognise_control
from diffusion.weights.files import Shapes, WeightsFile
from diffusion.weights.kinds import kind_of
from diffusion.weights.lora.layers import LoraFile
from diffusion.weights.lora.patch import lora_family
from diffusion.weights.parts import Absent, expected_shapes

Row = tuple[str, str]


def summary(file: WeightsFile) -> list[Row]:
    rows = [("tensors", f"{len(file.shapes):,}, of {_parameters(file.shapes)}")]
    if kind := kind_of(file):
        rows.append(("kind", kind))
    for describe in (_checkpoint, _control, _lora):
        try:
            rows += describe(file)
        except ModelFileError:
            continue  # The file is of another kind.
    return list(dict.fromkeys(rows))


def _parameters(shapes: Shapes) -> str:
    return f"{sum(map(prod, shapes.values())):,} parameters"


def _network(role: str, recipe: Recipe[Any]) -> Row:
    if isinstance(recipe.source, Absent):
        return role, "none"
    return role, f"{_parameters(expected_shapes(recipe.config))}: {recipe.config}"


def _checkpoint(file: WeightsFile) -> Iterator[Row]:
    model, clip, vae = load_checkpoint(file)
    yield "family", model.family.name
    yield "predicts", model.levels.prediction
    yield "latent scale", f"{model.family.latent_scale:g}"
    yield _network("denoiser", model.recipe)
    yield from (_network("text encoder", encoder) for encoder in clip.encoders)
    yield _network("VAE", vae.recipe)


def _control(file: WeightsFile) -> Iterator[Row]:
    net = recognise_control(file)
    yield "family", net.family.name
    yield _network("control", net.recipe)


def _lora(file: WeightsFile) -> Iterator[Row]:
    if family := lora_family(LoraFile.at(file.path)):
        yield "family", family.name
