"""Each operation in plain torch: the reference for its fast forms, and what training uses.

Activations are channels-last: [rows, height, width, channels] or [rows, tokens, channels].
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, ...]

SAFE_POSITIONS = 64 * 64
"""On a CPU, torch's channels-last group norm keeps running sums in float32. Over more positions
than this they drift, and a flat picture then comes out wrong."""


class Affine(NamedTuple):
    """The parameters of a normalisation."""

    weight: Tensor
    bias: Tensor
    eps: float


class Pending(NamedTuple):
    """A product, and the bias that its reader has yet to add, if any."""

    value: Tensor
    bias: Tensor | None = None

    def finished(self) -> Tensor:
        return self.value if self.bias is None else self.value + self.bias


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def enlarged(x: Tensor, size: Size) -> Tensor:
    return channels_last(functional.interpolate(channels_first(x), size))


def split_heads(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, -1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class Kernels:
    """Subclasses override what they do faster. Only this class supports gradients."""

    defers_biases = False
    """Whether a bias costs less in the operation that reads a product than in the product."""

    def pack_linear(self, weight: Tensor) -> Tensor:
        """The form in which `linear` and `gated_linear` want a weight."""
        return weight.contiguous()

    def pack_table(self, weight: Tensor) -> Tensor:
        """The form in which an embedding's rows are kept."""
        return weight

    def pack_conv(self, weight: Tensor, stride: int, padding: int) -> Tensor:
        """The form in which `conv` wants a weight."""
        return weight.contiguous(memory_format=torch.channels_last)

    def pack_enlarging_conv(self, weight: Tensor) -> dict[str, Tensor]:
        """The `weight` that `enlarging_conv` wants, and its `doubling` if it has a use for one."""
        return {"weight": self.pack_conv(weight, 1, 1)}

    def linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None = None
    ) -> Tensor:
        y = functional.linear(x, weight, bias)
        return y if residual is None else y + residual

    def gated_linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """GEGLU: the first half of a projection, times the GELU of the second."""
        value, gate = self.linear(x, weight, bias).chunk(2, dim=-1)
        return value * functional.gelu(gate)

    def conv(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: int,
        padding: int,
        residual: Tensor | None = None,
    ) -> Tensor:
        y = channels_last(functional.conv2d(channels_first(x), weight, bias, stride, padding))
        return y if residual is None else y + residual

    def enlarging_conv(
        self, x: Tensor, weight: Tensor, doubling: Tensor | None, bias: Tensor, size: Size
    ) -> Tensor:
        """Nearest-neighbour enlargement, then a 3x3 convolution."""
        return self.conv(enlarged(x, size), weight, bias, 1, 1)

    def add(self, x: Tensor, update: Pending) -> Tensor:
        """The sum, which may overwrite the update."""
        return x + update.finished()

    def group_norm(
        self, x: Pending, groups: int, affine: Affine, silu: bool, shift: Tensor | None = None
    ) -> Tensor:
        """Adds `shift` [rows, channels] first, and applies SiLU last."""
        y = x.finished() if shift is None else x.finished() + shift[:, None, None]
        y = channels_first(y)
        if y.is_cpu and y[0, 0].numel() > SAFE_POSITIONS:
            y = y.contiguous()
        y = channels_last(functional.group_norm(y, groups, *affine))
        return functional.silu(y) if silu else y

    def add_layer_norm(
        self, x: Tensor, update: Pending | None, affine: Affine
    ) -> tuple[Tensor, Tensor]:
        """The sum of `x` and `update`, and that sum normalised."""
        if update is not None:
            x = self.add(x, update)
        return x, functional.layer_norm(x, x.shape[-1:], *affine)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> Tensor:
        """Torch keeps the scores in float32, so they cannot overflow a 16-bit type."""
        query, key, value = (split_heads(x, heads) for x in (query, key, value))
        return join_heads(
            functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        )
