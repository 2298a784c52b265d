"""A worked example of a plugin: nodes, a port type, an annotator and a sampler."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sfumato import AnnotatorKind, Image, Mask, Range, Sampler, Step, node

Share = Annotated[float, Range(0, 1, 0.01)]


@dataclass(frozen=True)
class Falloff:
    """Any class is a port type. This one is FALLOFF."""

    start: float
    power: float


class Vignetted(NamedTuple):
    image: Image
    mask: Annotated[Mask, "How much each pixel was darkened."]


@node(category="vignette")
def vignette_falloff(
    start: Annotated[float, Range(0, 0.99, 0.01), "From the centre, 0, to the corners, 1."] = 0.4,
    power: Annotated[float, Range(0.1, 8), "1 is a straight ramp."] = 2.0,
) -> Falloff:
    """Say how a vignette deepens towards the corners."""
    return Falloff(start, power)


@node(category="vignette")
def vignette(image: Image, amount: Share = 0.6, falloff: Falloff | None = None) -> Vignetted:
    """Darken a picture's corners."""
    falloff = falloff or vignette_falloff()
    rows, columns = (torch.linspace(-1, 1, side) for side in image.shape[1:3])
    distance = torch.hypot(rows[:, None], columns) / 2**0.5
    ramp = ((distance - falloff.start) / (1 - falloff.start)).clamp(0, 1)
    shade = amount * ramp**falloff.power
    return Vignetted(image * (1 - shade[..., None]), shade.expand(len(image), -1, -1))


@node(category="vignette")
def shadows_annotator(level: Annotated[int, Range(0, 255)] = 64) -> AnnotatorKind:
    """For Annotator's `custom` input: white wherever the picture is darker than `level`."""

    def shadows(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return np.where(picture.mean(axis=2) < level, 255, 0).astype(np.uint8)

    return shadows


@node(category="vignette")
def plain_euler() -> Sampler:
    """For a sampling node's `sampler` input: Euler's method."""

    def solve(
        denoise: Callable[[torch.Tensor, float], torch.Tensor],
        x: torch.Tensor,
        sigmas: Sequence[float],
        noise: Any,
    ) -> Iterator[Step]:
        for sigma, target in pairwise(sigmas):
            denoised = denoise(x, sigma)
            x = denoised.lerp(x, target / sigma)
            yield Step(x, denoised)

    return Sampler(solve)
