"""The model values that travel between nodes: recipes, and what their shapes cannot tell."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from diffusion.networks.controlnet import ControlNetConfig, ControlNetwork, Task
from diffusion.networks.denoising import DenoisingNetwork
from diffusion.networks.t2i_adapter import Adapter, AdapterConfig
from diffusion.networks.vae import Autoencoder
from diffusion.recipe import Recipe
from diffusion.sampling.levels import NoiseLevels

if TYPE_CHECKING:
    from diffusion.sampling.addons import Addon


class Window(NamedTuple):
    """A part of the noise range: 0 is pure noise and 1 the finished picture."""

    start: float = 0.0
    end: float = 1.0

    def holds(self, sigma: float, levels: NoiseLevels) -> bool:
        return levels.sigma_at(self.end) <= sigma <= levels.sigma_at(self.start)


ALWAYS = Window()


class Reuse(NamedTuple):
    """The UNet runs whole once in `interval` calls, and otherwise up to `depth` skips."""

    interval: int
    depth: int


@dataclass(frozen=True)
class Family:
    """Models of one family share their text encoders, ControlNets and LoRAs."""

    name: str
    latent_scale: float
    """Multiplies a VAE's latent to give the denoiser's."""


SD1 = Family("SD1", 0.18215)
SD2 = Family("SD2", 0.18215)
SDXL = Family("SDXL", 0.13025)
SDXL_REFINER = Family("SDXL refiner", 0.13025)


@dataclass(frozen=True)
class Model:
    recipe: Recipe[DenoisingNetwork]
    family: Family
    levels: NoiseLevels
    addons: tuple["Addon", ...] = ()
    guided_window: Window = ALWAYS
    """Outside it, only the positive side is evaluated."""
    rescaling: float = 0.0
    """How far a guided prediction's spread is brought back to that of the positive side."""
    reuse: Reuse | None = None


@dataclass(frozen=True)
class Vae:
    recipe: Recipe[Autoencoder]


@dataclass(frozen=True)
class ControlNet:
    recipe: Recipe[ControlNetwork | Adapter]
    family: Family
    pools_residuals: bool = False
    """Residuals are averaged over height and width, as the shuffle model expects."""
    task: Task | None = None

    @property
    def config(self) -> ControlNetConfig | AdapterConfig:
        return cast(ControlNetConfig | AdapterConfig, self.recipe.config)

    @property
    def layers(self) -> int:
        """How many tensors it adds to the UNet."""
        config = self.config
        return len(
            config.widths if isinstance(config, AdapterConfig) else config.unet.output_widths
        )
