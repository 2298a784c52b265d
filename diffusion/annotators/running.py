"""How an annotator reaches its network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from diffusion.annotators.pictures import Map, Picture
from diffusion.errors import ModelFileError
from diffusion.recipe import Config, Recipe
from diffusion.weights.files import Shapes, WeightsFile
from diffusion.weights.parts import Naming, Part, as_stored

if TYPE_CHECKING:
    from diffusion.runtime.engine import Engine


@dataclass(frozen=True)
class Weights:
    """A published network. It takes [1, channels, height, width] and returns the like."""

    names: tuple[str, ...]
    """The names that its file may have, the preferred one first."""
    config: Config[nn.Module] | Callable[[Shapes], Config[nn.Module]]
    naming: Naming = as_stored

    def recipe(self, path: Path) -> Recipe[nn.Module]:
        file = WeightsFile.at(path)
        try:
            config = self.config(file.shapes) if callable(self.config) else self.config
        except KeyError as error:
            raise ModelFileError(
                f"{file.name} lacks the tensor {error.args[0]}, so it is not this annotator's "
                f"network. Use {self.names[-1]}."
            ) from error
        return Recipe(config, Part(file, naming=self.naming))


@dataclass(frozen=True)
class Networks:
    engine: "Engine"
    find: Callable[[Sequence[str]], Path]
    """The first of some file names that exists. It raises if none does."""

    def run(self, weights: Weights, picture: Picture | Map, file: str = "") -> Map:
        """The network's output as [height, width, channels]. `file` replaces its usual names."""
        path = self.find([file] if file else weights.names)
        output = self.engine.run(weights.recipe(path), _evaluate, torch.from_numpy(picture))
        if not output.isfinite().all():
            raise ModelFileError(f"{path.name} gives NaN. It is damaged: download it again.")
        return output.contiguous().numpy()


def _evaluate(network: nn.Module, picture: Tensor) -> Tensor:
    output: Tensor = network(picture[None].movedim(3, 1).float())
    return output[0].movedim(0, 2)
