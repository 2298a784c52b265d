"""A 3x3 convolution with two thirds of the multiplications: Winograd's F(2, 3) down the columns.

Two rows of output come from four 1x3 convolutions instead of six. Doing the same along the rows
would save more, but adds half as much rounding error again.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

GROUPS = 4


def transformed(weight: Tensor) -> Tensor:
    """[out, in, 3, 3] to the weight of a 1x3 convolution in `GROUPS` groups."""
    top, middle, bottom = weight.float().split(1, dim=2)
    outer = top + bottom
    return torch.cat([top, (outer + middle) / 2, (outer - middle) / 2, bottom]).to(weight.dtype)


def spread(bias: Tensor) -> Tensor:
    """Both rows of output add the second group, so the bias goes there."""
    return functional.pad(bias, (len(bias), 2 * len(bias)))


def convolve(x: Tensor, width: int, grouped: Callable[[Tensor], Tensor], band_bytes: int) -> Tensor:
    """`grouped` applies the transformed weight. It is given one band of the picture at a time."""
    rows, height, columns, _ = x.shape
    y = x.new_empty(rows, height + height % 2, columns, width)
    band = 2 * max(band_bytes // (2 * x[:, 0].nbytes), 4)
    for number, out in enumerate(y.split(band, dim=1)):
        top = number * band - 1
        bottom = top + out.shape[1] + 2
        part = x[:, max(top, 0) : bottom]
        if top < 0 or bottom > height:
            part = functional.pad(part, (0, 0, 0, 0, max(-top, 0), max(bottom - height, 0)))
        m0, m1, m2, m3 = grouped(_differences(part)).chunk(GROUPS, dim=-1)
        torch.add(m1, m0.add_(m2), out=out[:, 0::2])
        torch.sub(m1, m3.add_(m2), out=out[:, 1::2])
    return y[:, :height]


def _differences(x: Tensor) -> Tensor:
    """Each pair of output rows reads four rows, whose combinations go side by side as channels."""
    d0, d1, d2, d3 = x[:, 0:-2:2], x[:, 1:-1:2], x[:, 2::2], x[:, 3::2]
    joined = x.new_empty(*d0.shape[:3], GROUPS * x.shape[3])
    v0, v1, v2, v3 = joined.chunk(GROUPS, dim=-1)
    torch.sub(d0, d2, out=v0)
    torch.add(d1, d2, out=v1)
    torch.sub(d2, d1, out=v2)
    torch.sub(d1, d3, out=v3)
    return joined
