"""All trained parameters in one vector, so that whatever acts on all of them is one kernel."""

from collections.abc import Iterable
from itertools import accumulate, groupby

import torch
from torch import Tensor, nn

_ALIGNMENT = 64
_THINNEST_MATRIX = 16


def _padded(parameter: Tensor) -> int:
    return -(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT


class Layout:
    """Places the hidden layers' matrices last, with equal shapes side by side."""

    def __init__(self, network: nn.Module) -> None:
        layers = (m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        self._matrices = {
            layer.weight: (len(layer.weight), layer.weight[0].numel())
            for layer in layers
            if min(layer.weight.shape[:2]) >= _THINNEST_MATRIX
        }
        trained = (parameter for parameter in network.parameters() if parameter.requires_grad)
        self.parameters = sorted(trained, key=self._matrix_shape)
        *self._starts, self.length = accumulate(map(_padded, self.parameters), initial=0)
        self.matrices_start = sum(_padded(p) for p in self.parameters if p not in self._matrices)

    def views(self, vector: Tensor) -> list[Tensor]:
        """A view for each parameter. Filters are stored channels-last, as activations are."""
        views = []
        for parameter, start in zip(self.parameters, self._starts, strict=True):
            values = vector[start : start + parameter.numel()]
            if parameter.ndim == 4:
                outputs, inputs, height, width = parameter.shape
                views.append(values.view(outputs, height, width, inputs).permute(0, 3, 1, 2))
            else:
                views.append(values.view(parameter.shape))
        return views

    def stacks(self, tail: Tensor) -> list[Tensor]:
        """Views [layers, rows, columns] of a vector's part from `matrices_start`."""
        stacks, start = [], 0
        matrices = (parameter for parameter in self.parameters if parameter in self._matrices)
        for shape, group in groupby(matrices, self._matrix_shape):
            first, *others = group
            end = start + _padded(first) * (1 + len(others))
            slots = tail[start:end].view(-1, _padded(first))
            stacks.append(slots[:, : first.numel()].unflatten(1, shape))
            start = end
        return stacks

    def gather(self, vector: Tensor, tensors: Iterable[Tensor]) -> None:
        torch._foreach_copy_(self.views(vector), list(tensors))

    def bind(self, vector: Tensor) -> None:
        """Makes the network read its parameters from `vector`."""
        for parameter, view in zip(self.parameters, self.views(vector), strict=True):
            parameter.data = view

    def _matrix_shape(self, parameter: Tensor) -> tuple[int, int]:
        return self._matrices.get(parameter, (0, 0))
