"""Measuring what a model has learnt."""

from typing import Annotated

import torch

from diffusion.errors import DiffusionError
from diffusion.training import frechet
from diffusion.training.datasets import Dataset, square
from graph import Range, node

from .context import Context
from .ports import Image, Side
from .sizes import check_size


@node("DatasetImages", category="training")
def dataset_images(
    data: Dataset,
    count: Annotated[int, Range(1, 100_000), "Spread evenly over the data."] = 1000,
    size: Side = 224,
) -> Image:
    """Some of a data set's pictures, cut to squares."""
    count = min(count, len(data.examples))
    check_size(count, size, size)
    chosen = (data.examples[index * len(data.examples) // count] for index in range(count))
    return torch.stack([square(example.picture(), size) for example in chosen]) / 255


@node("FrechetDistance", category="training", output=True)
def frechet_distance(
    context: Context,
    images: list[Image],
    reference: list[Image],
    model: Annotated[str, "A vision model on the Hugging Face hub."] = "facebook/dinov2-small",
    size: Annotated[int, Range(28, 1024), "The side at which the model sees each picture."] = 224,
) -> float:
    """Compare two sets of pictures by their features. Lower is closer.

    Figures compare only at equal model, size and counts. This is not FID, which uses Inception.
    """
    counts = [sum(map(len, batches)) for batches in (images, reference)]
    if min(counts) < 2:
        raise DiffusionError("Each set needs at least two pictures, and hundreds to be of use.")
    features, done = frechet.VisionFeatures(context.engine, model, size), 0

    def advance(count: int) -> None:
        nonlocal done
        context.progress(done := done + count, sum(counts))

    sets = (torch.cat([features(b, advance) for b in batches]) for batches in (images, reference))
    distance = frechet.frechet_distance(*sets)
    context.show("text", [f"{distance:.2f}"])
    return distance
