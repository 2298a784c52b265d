"""ControlNets that are stored as changes to a UNet: Control-LoRAs and difference files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from diffusion.errors import ModelFileError
from diffusion.recipe import Edit, Patch, Source, editor
from diffusion.runtime.loading import fetch
from diffusion.weights.files import LazyTensors, Shapes
from diffusion.weights.lora.algebra import merge
from diffusion.weights.parts import Entry, Part, as_stored

_COPIED_FROM_UNET = ("time_embed.", "label_emb.", "input_blocks.", "middle_block.")


def from_control_lora(shapes: Shapes) -> dict[str, Entry]:
    """Adds, for each pair of factors, the shape of the weight that it changes."""
    entries = as_stored(shapes)
    for key, up in shapes.items():
        layer = key.removesuffix(".up")
        if down := shapes.get(f"{layer}.down"):
            entries[f"{layer}.weight"] = Entry(key, (*up[:1], *down[1:]))
    return entries


def _borrowed_keys(part: Part) -> set[str]:
    if part.naming is from_control_lora:
        return {key for key in part.shapes if f"{key.removesuffix('weight')}up" in part.shapes}
    return {key for key in part.shapes if key.startswith(_COPIED_FROM_UNET)}


@dataclass(frozen=True)
class Borrowed:
    """A `Source` that takes from a UNet each weight which the file only changes or leaves out."""

    part: Part
    lender: Source | None = None

    @property
    def name(self) -> str:
        return self.part.name

    def open(self) -> Mapping[str, Tensor]:
        if self.lender is None:
            raise ModelFileError(
                f"{self.name} runs only beside the model whose weights it changes."
            )
        own, lent, borrowed = self.part.open(), self.lender.open(), _borrowed_keys(self.part)
        lender_name = f"{self.lender.name}, which {self.name} builds on,"

        def read(key: str) -> Tensor:
            if key in borrowed:
                return fetch(lent, key, self.part.shapes[key], lender_name)
            return own[key] if key in own else lent[key]

        return LazyTensors({*own, *lent}, read)


@dataclass(frozen=True)
class Offsets:
    """A `Patch` for borrowed weights: their lender's own patches, then the file's changes."""

    part: Part
    inherited: tuple[Patch, ...]

    def edits(self) -> Mapping[str, Edit]:
        tensors, inherited = self.part.open(), editor(self.inherited)

        def offset(key: str, weight: Tensor) -> Tensor:
            layer = key.removesuffix("weight")
            names = {"diff": key}
            if f"{layer}up" in tensors:
                names = {"up": f"{layer}up", "down": f"{layer}down"}
            factors = {role: tensors[name] for role, name in names.items()}
            return merge(factors, 1.0, 1.0, inherited(key, weight))

        return {key: partial(offset, key) for key in _borrowed_keys(self.part)}
