"""Kernels for x86 processors, on the oneDNN operations that torch's own compiler emits."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.plain import (
    SAFE_POSITIONS,
    Affine,
    Kernels,
    Pending,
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
FEW_KEYS = 256
"""Up to here, torch's own attention is as quick as blocked products."""
SIGMOID_OFFSET = 56.0
"""Scores from 30 under their mean to 38 or more over it then keep every digit."""


class OneDnnKernels(Kernels):
    """Weights are put in oneDNN's layout once, and biases join the product."""

    fuses_upsampling = True

    def pack_linear(self, weight: Tensor) -> Tensor:
        packed: Tensor = onednn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        return packed

    def pack_conv(self, weight: Tensor, stride: int, padding: int) -> Tensor:
        typical_input = [1, weight.shape[1], 32, TYPICAL_ROWS // 32]
        packed: Tensor = onednn._reorder_convolution_weight(
            weight.contiguous(), [padding] * 2, [stride] * 2, [1, 1], 1, typical_input
        )
        return packed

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
        image = channels_first(x.contiguous())
        geometry = ([padding] * 2, [stride] * 2, [1, 1], 1)
        y = onednn._convolution_pointwise(image, weight, bias, *geometry, *NO_ACTIVATION)
        return channels_last(y) if residual is None else channels_last(y).add_(residual)

    def group_norm(
        self, x: Pending, groups: int, affine: Affine, silu: bool, shift: Tensor | None = None
    ) -> Tensor:
        if x.value[0, ..., 0].numel() <= SAFE_POSITIONS:
            return super().group_norm(x, groups, affine, silu, shift)
        rows = x.finished().contiguous()
        y = torch.empty_like(rows)
        gain, addend = affine.weight.float(), affine.bias.float()
        for number, (row, out) in enumerate(zip(rows.flatten(1, 2), y.flatten(1, 2), strict=True)):
            size = max(BLOCK_BYTES // (4 * gain.nbytes), 1)
            offset = torch.zeros_like(gain) if shift is None else shift[number].float()
            mean, variance = _group_moments(row.split(size), offset, groups)
            for block, target in zip(row.split(size), out.split(size), strict=True):
                normed = functional.batch_norm(block, mean, variance, gain, addend, eps=affine.eps)
                if silu:
                    torch.ops.aten.silu.out(normed, out=target)
                else:
                    target.copy_(normed)
        return y

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> Tensor:
        if causal or key.shape[1] <= FEW_KEYS:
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
        are the same, so scores are moved there while they are still float32. A column of ones
        beside the values gives each row's total, which normalises it and bounds its error.
        """
        offset = keys.new_full((len(keys),), -SIGMOID_OFFSET)
        keys, values = self.pack_linear(keys), functional.pad(values, (0, 1), value=1)
        values = self.pack_linear(values.T)
        sums = torch.cat(
            [
                self.linear(
                    onednn._linear_pointwise(block, keys, offset, "sigmoid", [], ""), values, None
                )
                for block in queries.contiguous().split(max(BLOCK_BYTES // offset.nbytes, 256))
            ]
        )
        torch.div(sums[:, :-1], sums[:, -1:], out=out)
        return bool(sums[:, -1].max() < torch.finfo(out.dtype).eps / 4)


def _group_moments(blocks: Sequence[Tensor], offset: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """For each channel, what to subtract from it, and the variance of its group."""
    sums = torch.zeros(2, len(offset), dtype=torch.float64)
    for block in blocks:
        values = block.to(torch.float32, copy=True)
        sums[0] += values.sum(0)
        sums[1] += values.square_().sum(0)
    own_mean, own_square = sums / sum(map(len, blocks))

    def of_group(values: Tensor) -> Tensor:
        return values.view(groups, -1).mean(1).repeat_interleave(len(values) // groups)

    mean = of_group(own_mean + offset) - offset
    variance = of_group(own_square - own_mean**2 + (own_mean - mean) ** 2)
    return mean.float(), variance.clamp_min(0).float()
