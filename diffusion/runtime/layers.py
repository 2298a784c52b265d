"""The layers that networks are written with. Each calls whichever kernels it was loaded with."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from diffusion.runtime.kernels.plain import Affine, Kernels, Pending


class Layer(nn.Module):
    kernels = Kernels()

    def packed(self, weight: Tensor) -> dict[str, Tensor]:
        """The attributes that the kernels want for this weight."""
        return {"weight": weight}


class Linear(Layer, nn.Linear):
    """A projection of the last axis.

    `parts` fuses several of a file's layers into this one: it gives their names, as siblings of
    this layer, and their output widths. A `pointwise` layer is a 1x1 convolution in files.
    """

    def __init__(
        self,
        in_width: int,
        out_width: int | Mapping[str, int],
        *,
        bias: bool = True,
        pointwise: bool = False,
    ) -> None:
        parts = {} if isinstance(out_width, int) else dict(out_width)
        width = out_width if isinstance(out_width, int) else sum(parts.values())
        super().__init__(in_width, width, bias)
        self.parts = parts
        self.pointwise = pointwise

    def packed(self, weight: Tensor) -> dict[str, Tensor]:
        return {"weight": self.kernels.pack_linear(weight)}

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.kernels.linear(x, self.weight, self.bias, residual)

    def pending(self, x: Tensor) -> Pending:
        if self.kernels.defers_biases:
            return Pending(self.kernels.linear(x, self.weight, None), self.bias)
        return Pending(self(x))


class GatedLinear(Linear):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__(in_width, 2 * out_width)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return self.kernels.gated_linear(x, self.weight, self.bias)


class Table(Layer, nn.Embedding):
    """Its rows may come in a narrower type than the network's."""

    def __init__(self, rows: int, width: int) -> None:
        # Embedding's own normal_ would import torch's compiler when built on the meta device.
        super().__init__(rows, width, _weight=torch.empty(rows, width).uniform_(-0.03, 0.03))

    def packed(self, weight: Tensor) -> dict[str, Tensor]:
        return {"weight": self.kernels.pack_table(weight)}


class Conv(Layer, nn.Conv2d):
    bias: Tensor

    def __init__(
        self, in_width: int, out_width: int, size: int = 3, *, stride: int = 1, padding: int = 1
    ) -> None:
        super().__init__(in_width, out_width, size, stride, padding)
        self.geometry = (stride, padding)

    def packed(self, weight: Tensor) -> dict[str, Tensor]:
        return {"weight": self.kernels.pack_conv(weight, *self.geometry)}

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.kernels.conv(x, self.weight, self.bias, *self.geometry, residual)

    def pending(self, x: Tensor) -> Pending:
        if self.kernels.defers_biases:
            return Pending(self.kernels.conv(x, self.weight, None, *self.geometry), self.bias)
        return Pending(self(x))


class UpsampleConv(Conv):
    """Nearest-neighbour enlargement, by default to twice the size, then a 3x3 convolution."""

    doubling: Tensor | None

    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        self.register_buffer("doubling", None, persistent=False)

    def packed(self, weight: Tensor) -> dict[str, Tensor]:
        return self.kernels.pack_enlarging_conv(weight)

    def forward(self, x: Tensor, size: tuple[int, ...] | None = None) -> Tensor:  # type: ignore[override]
        size = size or (2 * x.shape[1], 2 * x.shape[2])
        return self.kernels.enlarging_conv(x, self.weight, self.doubling, self.bias, size)


class GroupNorm(Layer, nn.GroupNorm):
    def __init__(self, groups: int, width: int, eps: float, *, silu: bool) -> None:
        super().__init__(groups, width, eps)
        self.silu = silu

    def forward(self, x: Tensor | Pending, shift: Tensor | None = None) -> Tensor:
        x = x if isinstance(x, Pending) else Pending(x)
        affine = Affine(self.weight, self.bias, self.eps)
        return self.kernels.group_norm(x, self.num_groups, affine, self.silu, shift)


class LayerNorm(Layer, nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return self.after_adding(x, None)[1]

    def after_adding(self, x: Tensor, update: Tensor | Pending | None) -> tuple[Tensor, Tensor]:
        """Updates a residual stream and normalises it, in one pass. Returns both."""
        update = Pending(update) if isinstance(update, Tensor) else update
        return self.kernels.add_layer_norm(x, update, Affine(self.weight, self.bias, self.eps))


class Attention(Layer):
    """Attention over [rows, tokens, channels], without projections."""

    def __init__(self, heads: int, *, causal: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.causal = causal

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self.kernels.attention(query, key, value, self.heads, self.causal)


def sinusoids(values: Tensor, width: int) -> Tensor:
    """Cosines, then sines, of each value at geometrically spaced frequencies, in float32."""
    half = width // 2
    frequencies = torch.logspace(0, -4 * (half - 1) / half, half, device=values.device)
    angles = values.float()[..., None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], dim=-1)
