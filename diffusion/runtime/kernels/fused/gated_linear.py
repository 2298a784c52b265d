"""GEGLU as one matrix product, so that the doubled width never reaches memory."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from diffusion.runtime.kernels.fused.activations import gelu
from diffusion.runtime.kernels.fused.launch import await_inputs, early_start

DEPTH = tl.constexpr(64)


@triton.jit(do_not_specialize=["rows", "depth", "band"])
def _gated_linear(
    x, weight, bias, y, rows, width, depth, band,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    # Programs sweep one band of rows at a time, which stays in the cache meanwhile.
    top = (tl.program_id(2) * band + tl.program_id(0)) * ROWS
    left = tl.program_id(1) * COLUMNS
    value = tl.zeros((ROWS, COLUMNS), tl.float32)
    gate = tl.zeros((ROWS, COLUMNS), tl.float32)
    await_inputs(EARLY)
    for inner in range(0, depth, DEPTH):
        block = x.load([top, inner])
        value = tl.dot(block, weight.load([left, inner]).T, value)
        gate = tl.dot(block, weight.load([width + left, inner]).T, gate)
    row = top + tl.arange(0, ROWS)[:, None]
    column = left + tl.arange(0, COLUMNS)[None, :]
    value += tl.load(bias + column, column < width)
    gate += tl.load(bias + width + column, column < width)
    at = row.to(tl.int64) * width + column
    tl.store(y + at, value * gelu(gate), (row < rows) & (column < width))


class Tiling(NamedTuple):
    rows: int
    columns: int
    warps: int
    stages: int


def _tiling(rows: int, depth: int) -> Tiling:
    return Tiling(128, 128, 8, 4) if rows >= 1024 and depth >= 1024 else Tiling(128, 64, 4, 3)


def gated_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The input's channels are a multiple of eight."""
    y = x.new_empty(*x.shape[:-1], len(weight) // 2)
    x = x.contiguous().flatten(0, -2)
    (rows, depth), width = x.shape, y.shape[-1]
    tiling = _tiling(rows, depth)
    tiles = triton.cdiv(rows, tiling.rows)
    bands = triton.cdiv(tiles, 16)
    band = triton.cdiv(tiles, bands)
    _gated_linear[band, triton.cdiv(width, tiling.columns), bands](
        TensorDescriptor.from_tensor(x, [tiling.rows, DEPTH.value]),
        TensorDescriptor.from_tensor(weight, [tiling.columns, DEPTH.value]),
        bias, y, rows, width, depth, band, tiling.rows, tiling.columns,
        num_warps=tiling.warps, num_stages=tiling.stages, **early_start(x.device),
    )  # fmt: skip
    return y
