"""What sampling asks of a denoising network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

Prepared = dict[str, Tensor]
"""Work that no step changes. Each tensor has an equal number of rows for each picture."""


class DenoisingNetwork(nn.Module, ABC):
    """Evaluates each picture under several conditions at once.

    Rows are ordered by picture, then by condition. `forward` receives each picture once, so
    that work which no condition affects is done once, and returns every row.
    """

    @abstractmethod
    def prepare(self, context: Tensor, label: Tensor | None = None) -> Prepared:
        """Takes [rows, tokens, width] and, for networks that have one, a vector for each row."""

    @abstractmethod
    def forward(self, x: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor:
        """Takes [pictures, height, width, channels] and [pictures]. It must be pure."""


def widen(x: Tensor, rows: int) -> Tensor:
    """Repeats each picture for each of its conditions, unless that has been done."""
    if len(x) == rows:
        return x
    return x[:, None].expand(-1, rows // len(x), *x.shape[1:]).flatten(0, 1).contiguous()
