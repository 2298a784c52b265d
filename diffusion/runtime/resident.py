"""A network whose weights are on the device, and the patches that are merged into them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from diffusion.recipe import Edit, Patch, Recipe
from diffusion.runtime.hardware import Hardware
from diffusion.runtime.kernels.plain import Kernels
from diffusion.runtime.layers import Layer
from diffusion.runtime.loading import Slot, fetch, slots


class Resident:
    """Patches are always merged into pristine weights, never undone, so nothing drifts."""

    def __init__(self, recipe: Recipe[Any], hardware: Hardware, plain: bool) -> None:
        self._source = recipe.source
        self._device = hardware.device
        self._dtype = hardware.dtype(recipe.config.half_types)
        with torch.device("meta"):
            self.network: nn.Module = recipe.config.build().to(self._dtype).eval()
        kernels = Kernels() if plain else hardware.kernels(recipe.config.half_types)
        for module in self.network.modules():
            if isinstance(module, Layer):
                module.kernels = kernels
        self._slots = slots(self.network)
        self._network_size = _bytes(self.network)
        """Until loading, an estimate: kernels keep weights in forms of their own."""
        self._stale = set(self._slots)
        """Slots that do not hold their pristine weights."""
        self._pristine: dict[str, Tensor] = {}
        """On a GPU, copies of patched weights: reading the file again would take too long."""
        self.patches: tuple[Patch, ...] | None = None
        """None while the weights are unusable."""

    @property
    def size(self) -> int:
        return self._network_size + sum(tensor.nbytes for tensor in self._pristine.values())

    def merge(self, patches: tuple[Patch, ...]) -> None:
        """Makes the weights those of the source with these patches, loading them if need be."""
        if patches == self.patches:
            return
        edits: defaultdict[str, list[Edit]] = defaultdict(list)
        for patch in patches:
            for key, edit in patch.edits().items():
                edits[key].append(edit)
        edited = {slot for slot in self._slots if not edits.keys().isdisjoint(slot.shapes)}
        keep = self._device.type == "cuda"

        self.patches = None
        tensors: Mapping[str, Tensor] | None = None
        for slot in self._slots:
            if slot not in edited and slot not in self._stale:
                continue
            if keep and slot not in self._stale:
                self._pristine |= {key: view.clone() for key, view in slot.read().items()}
            if self._pristine.keys() >= slot.shapes.keys():
                pristine = {key: self._pristine[key] for key in slot.shapes}
            else:
                tensors = self._source.open() if tensors is None else tensors
                pristine = self._read(tensors, slot)
            self._stale.add(slot)
            slot.write([_edit(weight, edits.get(key, ())) for key, weight in pristine.items()])
            if slot not in edited:
                self._stale.remove(slot)
                for key in pristine:
                    self._pristine.pop(key, None)
            elif keep:
                self._pristine |= pristine
        self.patches = patches
        self._network_size = _bytes(self.network)

    def _read(self, tensors: Mapping[str, Tensor], slot: Slot) -> dict[str, Tensor]:
        dtype = getattr(slot.module, slot.attribute).dtype
        # Always a copy: the file may be mapped, and may be replaced or patched later.
        return {
            key: fetch(tensors, key, shape, self._source.name).to(self._device).to(dtype, copy=True)
            for key, shape in slot.shapes.items()
        }


def _bytes(network: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in chain(network.parameters(), network.buffers()))


def _edit(weight: Tensor, edits: Iterable[Edit]) -> Tensor:
    edited = weight
    for edit in edits:
        edited = edit(edited.float())
    return edited.to(weight.dtype)
