"""Kernels for NVIDIA GPUs in 16-bit types: the libraries' products, and Triton around them."""

from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.fused import short_attention
from diffusion.runtime.kernels.fused.gated_linear import gated_linear
from diffusion.runtime.kernels.fused.group_norm import group_norm
from diffusion.runtime.kernels.fused.residual import add_bias, add_layer_norm
from diffusion.runtime.kernels.plain import (
    Affine,
    Kernels,
    Pending,
    Size,
    channels_first,
    channels_last,
)


class CudaKernels(Kernels):
    """cuDNN has no bias of its own, and cuBLAS picks worse tiles with one, so Triton adds it."""

    defers_biases = True

    def pack_enlarging_conv(self, weight: Tensor) -> dict[str, Tensor]:
        """At exactly twice the size, neighbouring taps read the same cell. Summing their weights
        gives a transposed 4x4 convolution with 4/9 of the work."""
        taps = functional.pad(weight.float(), (1, 1, 1, 1))
        taps = taps[..., 1:] + taps[..., :-1]
        taps = taps[..., 1:, :] + taps[..., :-1, :]
        doubling = taps.flip(2, 3).transpose(0, 1).to(weight.dtype)
        return super().pack_enlarging_conv(weight) | {"doubling": self.pack_conv(doubling, 2, 1)}

    def linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None = None
    ) -> Tensor:
        if residual is None:
            return functional.linear(x, weight, bias)
        return _finish(Pending(functional.linear(x, weight), bias), residual)

    def conv(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: int,
        padding: int,
        residual: Tensor | None = None,
    ) -> Tensor:
        return _finish(Pending(super().conv(x, weight, None, stride, padding), bias), residual)

    def enlarging_conv(
        self, x: Tensor, weight: Tensor, doubling: Tensor | None, bias: Tensor, size: Size
    ) -> Tensor:
        if doubling is None or size != (2 * x.shape[1], 2 * x.shape[2]):
            return super().enlarging_conv(x, weight, doubling, bias, size)
        y = functional.conv_transpose2d(channels_first(x), doubling, None, 2, 1)
        return _finish(Pending(channels_last(y), bias), None)

    def add(self, x: Tensor, update: Pending) -> Tensor:
        return _finish(update, x)

    def group_norm(
        self, x: Pending, groups: int, affine: Affine, silu: bool, shift: Tensor | None = None
    ) -> Tensor:
        return group_norm(x, groups, affine, silu, shift)

    def add_layer_norm(
        self, x: Tensor, update: Pending | None, affine: Affine
    ) -> tuple[Tensor, Tensor]:
        return add_layer_norm(x, update, affine)


class HopperKernels(CudaKernels):
    """Adds the kernels whose tiles need Hopper's shared memory and copy engine."""

    def gated_linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if x.shape[-1] % 8:
            return super().gated_linear(x, weight, bias)
        return gated_linear(x, weight, bias)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> Tensor:
        """Against many keys, torch picks cuDNN here, which beats Triton at every head width."""
        if short_attention.fits(query, key, value, heads):
            return short_attention.attend(query, key, value, heads, causal)
        return super().attention(query, key, value, heads, causal)


def _finish(pending: Pending, residual: Tensor | None) -> Tensor:
    value, bias = pending
    if bias is not None and len(bias) % 8 == 0:
        return add_bias(value, bias, residual)
    return pending.finished() if residual is None else pending.finished() + residual
