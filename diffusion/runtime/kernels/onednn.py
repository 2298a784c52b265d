"""Kernels for x86 processors, on the oneDNN operations that torch's own compiler emits."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.banded import enlarging, winograd
from diffusion.runtime.kernels.banded.group_norm import group_norm
from diffusion.runtime.kernels.plain import (
    SAFE_POSITIONS,
    Affine,
    Kernels,
    Pending,
    Size,
    channels_first,
    channels_last,
    split_heads,
)

onednn = torch.ops.mkldnn
NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")
TYPICAL_ROWS = 1024
"""A hint for the layout of packed weights. Any count of rows works."""
BLOCK_BYTES = 4 << 20
"""Large intermediates are made in blocks of this size, which stay in the processor's cache."""
WINOGRAD_WIDTHS = range(128, 641)
"""The gain is already slight at the narrow end. Wider convolutions see few positions, and hold
most of the weights, which the transform makes a third larger."""
FEW_SCORES = 256 * 256
"""Up to this many in a head, torch's own attention is as quick as blocked products."""
LANES = 16
"""Products are quickest in whole vectors of this many outputs."""
SIGMOID_OFFSET = 56.0
"""Scores from 30 under their mean to 38 or more over it then keep every digit."""


class _Geometry(NamedTuple):
    padding: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int] = (1, 1)
    groups: int = 1


_WINOGRAD = _Geometry((0, 1), (1, 1), groups=winograd.GROUPS)


class OneDnnKernels(Kernels):
    """Weights are put in oneDNN's layout once, and biases join the product."""

    def pack_linear(self, weight: Tensor) -> Tensor:
        packed: Tensor = onednn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        return packed

    def pack_conv(self, weight: Tensor, stride: int, padding: int) -> Tensor:
        width, in_width, size, _ = weight.shape
        geometry = _Geometry([padding] * 2, [stride] * 2)
        is_wide = width in WINOGRAD_WIDTHS and in_width >= WINOGRAD_WIDTHS.start
        if is_wide and (size, stride, padding) == (3, 1, 1):
            weight, geometry = winograd.transformed(weight), _WINOGRAD
        typical_input = [1, in_width * geometry.groups, 32, TYPICAL_ROWS // 32]
        packed: Tensor = onednn._reorder_convolution_weight(
            weight.contiguous(), *geometry, typical_input
        )
        return packed

    def pack_enlarging_conv(self, weight: Tensor) -> dict[str, Tensor]:
        return {"weight": self.pack_linear(enlarging.projection(weight))}

    def linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None = None
    ) -> Tensor:
        y: Tensor = onednn._linear_pointwise(x, weight, bias, *NO_ACTIVATION)
        return y if residual is None else y.add_(residual)

    def gated_linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = x.new_empty(*x.shape[:-1], len(bias) // 2)
        rows = max(BLOCK_BYTES // bias.nbytes, 256)
        blocks = zip(x.flatten(0, -2).split(rows), y.flatten(0, -2).split(rows), strict=True)
        for block, out in blocks:
            value, gate = self.linear(block, weight, bias).chunk(2, dim=-1)
            torch.mul(value, functional.gelu(gate.contiguous()), out=out)
        return y

    def conv(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: int,
        padding: int,
        residual: Tensor | None = None,
    ) -> Tensor:
        if weight.shape[2] == weight.shape[3]:  # Winograd's transform leaves one row.
            y = _convolve(weight, bias, _Geometry([padding] * 2, [stride] * 2), x)
        else:
            bias = None if bias is None else winograd.spread(bias)
            grouped = partial(_convolve, weight, bias, _WINOGRAD)
            y = winograd.convolve(x, weight.shape[0] // winograd.GROUPS, grouped, BLOCK_BYTES)
        return y if residual is None else y.add_(residual)

    def enlarging_conv(
        self, x: Tensor, weight: Tensor, doubling: Tensor | None, bias: Tensor, size: Size
    ) -> Tensor:
        project = partial(self.linear, weight=weight, bias=enlarging.spread(bias))
        return enlarging.convolve(x, size, project, BLOCK_BYTES)

    def group_norm(
        self, x: Pending, groups: int, affine: Affine, silu: bool, shift: Tensor | None = None
    ) -> Tensor:
        if x.value[0, ..., 0].numel() <= SAFE_POSITIONS:
            return super().group_norm(x, groups, affine, silu, shift)
        return group_norm(x.finished().contiguous(), groups, affine, silu, shift, BLOCK_BYTES)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> Tensor:
        if causal or query.shape[1] * key.shape[1] <= FEW_SCORES:
            return super().attention(query, key, value, heads, causal)
        # Softmax ignores what all keys share. Without it, each query's scores average zero.
        centred = key - key.mean(dim=1, keepdim=True, dtype=torch.float32)
        centred = centred.mul_((key.shape[-1] // heads) ** -0.5).to(key.dtype)
        y = query.new_empty(query.shape)
        for row in zip(*(split_heads(x, heads) for x in (query, centred, value, y)), strict=True):
            for head in zip(*row, strict=True):
                if not self._attend_through_sigmoid(*head):
                    return super().attention(query, key, value, heads)
        return y

    def _attend_through_sigmoid(
        self, queries: Tensor, keys: Tensor, values: Tensor, out: Tensor
    ) -> bool:
        """One head as two products, with no softmax pass. False if a score was too large.

        oneDNN can fuse a sigmoid into a product but not an exponential. Far to the left they
        are the same, so scores are moved there while they are still float32. Columns of ones
        beside the values give each row's total, which normalises it and bounds its error.
        """
        offset = keys.new_full((len(keys),), -SIGMOID_OFFSET)
        keys, width = keys.contiguous(), values.shape[1]
        values = functional.pad(values.T, (0, 0, 0, LANES - width % LANES), value=1).contiguous()
        sums = torch.cat(
            [
                self.linear(
                    onednn._linear_pointwise(block, keys, offset, "sigmoid", [], ""), values, None
                )
                for block in queries.contiguous().split(max(BLOCK_BYTES // offset.nbytes, 256))
            ]
        )
        torch.div(sums[:, :width], sums[:, -1:], out=out)
        return bool(sums[:, -1].max() < torch.finfo(out.dtype).eps / 4)


class HalfWeightKernels(OneDnnKernels):
    """Float32 arithmetic on float16 weights, for networks that read each weight only once a job."""

    def pack_linear(self, weight: Tensor) -> Tensor:
        return weight.half()

    pack_table = pack_linear

    def linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None = None
    ) -> Tensor:
        return super().linear(x, weight.float(), bias, residual)


def _convolve(weight: Tensor, bias: Tensor | None, geometry: _Geometry, x: Tensor) -> Tensor:
    image = channels_first(x.contiguous())
    return channels_last(
        onednn._convolution_pointwise(image, weight, bias, *geometry, *NO_ACTIVATION)
    )
