"""What a sampler is asked to paint. Tensors here live on the CPU and are never changed in place."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from diffusion.models import ALWAYS, ControlNet, Window


class Area(NamedTuple):
    """A rectangle, in latent cells."""

    top: int
    left: int
    height: int
    width: int


class Framing(NamedTuple):
    """What SDXL is told about the picture, in pixels. Sizes default to the latent's."""

    size: tuple[int, int] | None = None
    """Height and width, as in the other pairs."""
    crop: tuple[int, int] = (0, 0)
    target_size: tuple[int, int] | None = None
    aesthetic_score: float | None = None
    """For the refiner."""


@dataclass(frozen=True, eq=False)
class Control:
    net: ControlNet
    hint: Tensor
    """[batch, height, width, channels], from 0 to 1, at any size."""
    strength: float = 1.0
    window: Window = ALWAYS
    layer_scales: tuple[float, ...] | None = None
    """A factor for each of the network's layers, the deepest last."""
    both_sides: bool = False
    """On a positive condition: it also steers negative ones that have no control of their own."""
    mask: Tensor | None = None
    """[batch, height, width] at any size: the strength's factor at each place of the hint."""


@dataclass(frozen=True, eq=False)
class Condition:
    context: Tensor
    """Encoded text, [1 or batch, tokens, width]."""
    pooled: Tensor | None = None
    framing: Framing = field(default_factory=Framing)
    controls: tuple[Control, ...] = ()
    strength: float = 1.0
    area: Area | None = None
    mask: Tensor | None = None
    """[batch, height, width] at any size: the condition's weight at each place."""
    window: Window = ALWAYS
    extra_channels: Tensor | None = None
    """[batch, channels, height, width] in the denoiser's units, joined to an inpainting
    model's input."""


@dataclass(frozen=True, eq=False)
class Conditioning:
    """Conditions whose predictions are averaged by weight."""

    conditions: tuple[Condition, ...]
