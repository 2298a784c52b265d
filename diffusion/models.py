"""The model values that travel between nodes: recipes, and what their shapes cannot tell."""

from dataclasses import dataclass

from diffusion.networks.controlnet import ControlNetwork
from diffusion.networks.denoising import DenoisingNetwork
from diffusion.networks.vae import Autoencoder
from diffusion.recipe import Recipe
from diffusion.sampling.levels import NoiseLevels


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


@dataclass(frozen=True)
class Vae:
    recipe: Recipe[Autoencoder]


@dataclass(frozen=True)
class ControlNet:
    recipe: Recipe[ControlNetwork]
    family: Family
    pools_residuals: bool = False
    """Residuals are averaged over height and width, as the shuffle model expects."""
