"""One network's tensors within a file, under the network's own key names."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from diffusion.errors import ModelFileError
from diffusion.recipe import Config
from diffusion.runtime.loading import Shape, file_shapes
from diffusion.weights.files import LazyTensors, Shapes, WeightsFile


class Entry(NamedTuple):
    """Where a network's tensor is stored."""

    key: str
    shape: Shape
    view: Callable[[Tensor], Tensor] | None = None
    """Gets it from the stored tensor, where the two differ."""


Naming = Callable[[Shapes], dict[str, Entry]]
"""Finds a network's tensors, given the stored shapes."""


def as_stored(shapes: Shapes) -> dict[str, Entry]:
    return {key: Entry(key, shape) for key, shape in shapes.items()}


@dataclass(frozen=True)
class Part:
    """A `Source`: the keys of a file that start with a prefix."""

    file: WeightsFile
    prefix: str = ""
    naming: Naming = as_stored

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def shapes(self) -> Shapes:
        return _contents(self)[1]

    def size(self, key: str, axis: int) -> int:
        """One side of a tensor that the file must have."""
        shape = self.shapes.get(key, ())
        if len(shape) <= axis or shape[axis] == 0:
            raise ModelFileError(
                f"{self.name} lacks the tensor {self.prefix}{key}. It is incomplete or another "
                "kind of model: download it again, or choose another file."
            )
        return shape[axis]

    def open(self) -> Mapping[str, Tensor]:
        stored, (entries, _) = self.file.open(), _contents(self)

        def read(name: str) -> Tensor:
            key, _, view = entries[name]
            tensor = stored[self.prefix + key]
            scale = f"{self.prefix}{key.removesuffix('weight')}scale_weight"  # Of scaled float8.
            if scale in stored:
                tensor = tensor.float() * stored[scale].float()
            return view(tensor) if view else tensor

        return LazyTensors(entries, read)


@dataclass(frozen=True)
class Absent:
    """A `Source` for a part that a checkpoint lacks. Only using it is an error."""

    name: str
    problem: str

    def open(self) -> Mapping[str, Tensor]:
        raise ModelFileError(self.problem)


@dataclass(frozen=True, eq=False)
class InMemory:
    """A `Source` for weights that are not in a file yet, such as `export(network)`."""

    name: str
    tensors: Mapping[str, Tensor]

    def open(self) -> Mapping[str, Tensor]:
        return self.tensors


@lru_cache(maxsize=64)
def _contents(part: Part) -> tuple[dict[str, Entry], Shapes]:
    stored = {
        key.removeprefix(part.prefix): shape
        for key, shape in part.file.shapes.items()
        if key.startswith(part.prefix)
    }
    entries = part.naming(stored)
    return entries, {name: entry.shape for name, entry in entries.items()}


def find_part(file: WeightsFile, places: Iterable[tuple[str, Naming]], key: str) -> Part | None:
    """The first of some prefixes and namings under which the file has a key."""
    parts = (Part(file, prefix, naming) for prefix, naming in places)
    return next((part for part in parts if key in part.shapes), None)


def count(keys: Iterable[str], prefix: str) -> int:
    """The length of the numbered list under a prefix, going by its highest index."""
    numbered = re.compile(rf"{re.escape(prefix)}\.(\d{{1,3}})\.")
    return max((int(found[1]) + 1 for found in map(numbered.match, keys) if found), default=0)


@lru_cache(maxsize=32)
def expected_shapes(config: Config[nn.Module]) -> Shapes:
    """The keys and shapes that a network takes from a file."""
    with torch.device("meta"):
        return file_shapes(config.build())
