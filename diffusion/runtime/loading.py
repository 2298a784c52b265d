"""Moving tensors between a file's key names and a network's attributes.

A module may have `file_names`, which maps the names of its children to their names in files.
An empty name puts the child's own children at its parent's level.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from diffusion.errors import ModelFileError
from diffusion.runtime.layers import Layer, Linear

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Slot:
    """One parameter or buffer, and the file tensors whose rows make it up."""

    module: nn.Module
    attribute: str
    shapes: dict[str, Shape]

    def read(self) -> dict[str, Tensor]:
        """Views of the current value, in the file's shapes."""
        value: Tensor = getattr(self.module, self.attribute).detach()
        if len(self.shapes) == 1:
            parts: Sequence[Tensor] = [value]
        else:
            parts = value.split([shape[0] for shape in self.shapes.values()])
        return {
            key: part.reshape(shape)
            for (key, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def write(self, parts: Sequence[Tensor]) -> None:
        """Keeps the storage where there is one, so that captured graphs see the new value."""
        value = parts[0] if len(parts) == 1 else torch.cat(list(parts))
        forms = {self.attribute: value}
        if isinstance(self.module, Layer) and self.attribute == "weight":
            forms = self.module.packed(value.flatten(1) if _is_pointwise(self.module) else value)
        for name, form in forms.items():
            old = getattr(self.module, name)
            if old is not None and not (old.is_meta or old.is_mkldnn):
                old.detach().copy_(form)
            elif isinstance(old, nn.Parameter):
                setattr(self.module, name, nn.Parameter(form, requires_grad=False))
            else:
                setattr(self.module, name, form)


def _is_pointwise(module: nn.Module) -> bool:
    return isinstance(module, Linear) and module.pointwise


def _join(*names: str) -> str:
    return ".".join(filter(None, names))


def file_paths(
    module: nn.Module, parent: str = "", name: str = ""
) -> Iterator[tuple[nn.Module, str, str]]:
    """Every module, with its parent's path in files and its own."""
    path = _join(parent, name)
    yield module, parent, path
    renamed: Mapping[str, str] = getattr(module, "file_names", {})
    for child_name, child in module.named_children():
        yield from file_paths(child, path, renamed.get(child_name, child_name))


def slots(network: nn.Module) -> list[Slot]:
    """Call this before loading with kernels that pack weights, which may hide their shapes."""
    stored = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
    found = []
    for module, parent, path in file_paths(network):
        tensors = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
        for attribute, tensor in tensors:
            if id(tensor) not in stored:
                continue
            shape = tuple(tensor.shape)
            if attribute == "weight" and _is_pointwise(module):
                shape += (1, 1)
            shapes = {_join(path, attribute): shape}
            if isinstance(module, Linear) and module.parts:
                shapes = {
                    _join(parent, part, attribute): (rows, *shape[1:])
                    for part, rows in module.parts.items()
                }
            found.append(Slot(module, attribute, shapes))
    return found


def file_shapes(network: nn.Module) -> dict[str, Shape]:
    """The tensors that a file must have for this network, which may be on the meta device."""
    return {key: shape for slot in slots(network) for key, shape in slot.shapes.items()}


def export(network: nn.Module) -> dict[str, Tensor]:
    """Copies of the weights under their file names, ready to be saved."""
    return {
        key: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for slot in slots(network)
        for key, tensor in slot.read().items()
    }


def fetch(tensors: Mapping[str, Tensor], key: str, shape: Shape, file_name: str) -> Tensor:
    """One tensor of a file, which must be there and have the given shape."""
    try:
        tensor = tensors[key]
    except KeyError:
        problem = f"lacks the tensor {key}"
    else:
        if tensor.shape == shape:
            return tensor
        problem = f"has {key} in the shape {list(tensor.shape)}, not {list(shape)}"
    raise ModelFileError(
        f"{file_name} {problem}. It is incomplete or another kind of model: "
        "download it again, or choose another file."
    )


def load(network: nn.Module, tensors: Mapping[str, Tensor], file_name: str) -> None:
    """Copies a file's tensors into a network that has real storage, as training's do."""
    for slot in slots(network):
        slot.write([fetch(tensors, key, shape, file_name) for key, shape in slot.shapes.items()])
