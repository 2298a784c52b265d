"""What a model can carry into sampling, besides its weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from diffusion.errors import DiffusionError
from diffusion.models import ALWAYS, Model, Window
from diffusion.networks.unet import UNetConfig
from diffusion.networks.variations import Variation


@dataclass(frozen=True, eq=False, kw_only=True)
class Addon(ABC):
    """A variation of the UNet, for a part of the noise range."""

    window: Window = ALWAYS

    @abstractmethod
    def variation(self, sides: list[int]) -> Variation:
        """With tensors on the CPU, for one picture under conditions of these sides.

        Side 0 is the positive one.
        """


def with_addon(model: Model, addon: Addon) -> Model:
    return replace(model, addons=(*model.addons, addon))


def unet_of(model: Model) -> UNetConfig:
    if not isinstance(model.recipe.config, UNetConfig):
        raise DiffusionError(
            f"{model.recipe.source.name} is not a UNet. This needs an SD1, SD2 or SDXL model."
        )
    return model.recipe.config
