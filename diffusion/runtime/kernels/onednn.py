"""Kernels for x86 processors, on the oneDNN operations that torch's own compiler emits."""

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.plain import Kernels, channels_first, channels_last, split_heads

onednn = torch.ops.mkldnn
NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")
TYPICAL_ROWS = 1024
"""A hint for the layout of packed weights. Any count of rows works."""
BLOCK_BYTES = 4 << 20
"""Large intermediates are made in blocks of this size, which stay in the processor's cache."""
FEW_KEYS = 256
"""Up to here, torch's own attention is as quick as blocked products."""


class OneDnnKernels(Kernels):
    """Weights are put in oneDNN's layout once, and biases and residuals join the product."""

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
        layer = (weight, bias, [padding] * 2, [stride] * 2, [1, 1], 1)
        if residual is None:
            return channels_last(onednn._convolution_pointwise(image, *layer, *NO_ACTIVATION))
        addend = channels_first(residual.contiguous())
        return channels_last(
            onednn._convolution_pointwise.binary(image, addend, *layer, "add", None, None, [], None)
        )

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> Tensor:
        """Torch's kernel gains nothing from bfloat16, but plain matrix products do."""
        if causal or key.shape[1] <= FEW_KEYS or query.dtype != torch.bfloat16:
            return super().attention(query, key, value, heads, causal)
        # Softmax ignores what all keys share. Without it, scores are small and round less.
        centred = key.float() - key.mean(dim=1, keepdim=True, dtype=torch.float32)
        key = centred.mul_((key.shape[-1] // heads) ** -0.5).to(key.dtype)
        y = query.new_empty(query.shape)
        rows = max(BLOCK_BYTES // (key.shape[1] * key.itemsize), 256)
        for row in zip(*(split_heads(x, heads) for x in (query, key, value, y)), strict=True):
            for queries, keys, values, outs in zip(*row, strict=True):
                keys, values = keys.T.contiguous(), values.contiguous()
                for block, out in zip(queries.split(rows), outs.split(rows), strict=True):
                    out.copy_((block @ keys).softmax(dim=-1) @ values)
        return y
