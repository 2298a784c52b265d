"""Nearest-neighbour enlargement and a 3x3 convolution, with the products done before enlarging.

Each of the nine taps is a projection of one cell, which enlarging only repeats. At twice the size
that is a quarter of the multiplications.
"""

from collections.abc import Callable
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.plain import Size, enlarged

TAPS = 9
FEWEST_CELLS = 256
"""In a band. With fewer, a product waits for its weights."""


def projection(weight: Tensor) -> Tensor:
    """[out, in, 3, 3] to a linear layer's weight, whose outputs go by column, row and channel.

    The rows are reversed, into the order of the output rows that an input row adds to.
    """
    return weight.flip(2).permute(3, 2, 0, 1).flatten(0, 2)


def spread(bias: Tensor) -> Tensor:
    """Only the centre tap reaches every output, so the bias goes there."""
    return functional.pad(bias, (TAPS // 2 * len(bias),) * 2)


def convolve(x: Tensor, size: Size, project: Callable[[Tensor], Tensor], band_bytes: int) -> Tensor:
    """`project` applies the projection, which keeps the width, to one band at a time."""
    (rows, height, columns, width), (new_height, new_columns) = x.shape, size
    cells = torch.arange(height, dtype=torch.float32).view(1, -1, 1, 1)
    sources = enlarged(cells, (new_height, 1)).flatten().long().tolist()
    y = x.new_zeros(rows, new_height + 2, new_columns, width)
    band = max(band_bytes // (TAPS * x[:, 0].nbytes), FEWEST_CELLS // (rows * columns), 1)
    for number, pairs in groupby(enumerate(sources), lambda pair: pair[1] // band):
        taps = project(x[:, number * band : (number + 1) * band])
        left, centre, right = enlarged(taps, (taps.shape[1], new_columns)).chunk(3, dim=-1)
        centre[:, :, 1:] += left[:, :, :-1]
        centre[:, :, :-1] += right[:, :, 1:]
        three_rows = centre.unflatten(-1, (3, width)).transpose(2, 3)
        for row, source in pairs:
            y[:, row : row + 3] += three_rows[:, source % band]
    return y[:, 1:-1]
