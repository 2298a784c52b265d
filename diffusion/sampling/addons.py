"""What a model can carry into sampling, besides its weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from diffusion.models import ALWAYS, Window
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
