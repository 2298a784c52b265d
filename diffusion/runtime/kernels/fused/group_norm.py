"""GroupNorm on channels-last tensors, with the additions before it and SiLU after.

A program takes a few whole groups over a chunk of positions, as tiles of [positions, groups,
channels of a group]. With several chunks, one launch sums each and a second normalises.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from diffusion.runtime.kernels.fused.activations import silu
from diffusion.runtime.kernels.fused.launch import await_inputs, early_start
from diffusion.runtime.kernels.plain import Affine, Pending

PARTS = tl.constexpr(32)
"""How many chunks' sums a program reads at a time."""


@triton.jit
def _totals(sums, squares):
    return tl.split(tl.sum(tl.join(sums, squares), 1))


@triton.jit
def _by_group(tile):
    tile = tl.permute(tile, (1, 0, 2))
    return tl.reshape(tile, (tile.shape[0], tile.shape[1] * tile.shape[2]))


@triton.jit(
    do_not_specialize=["positions", "chunk", "parts", "shift_row", "biased", "shifted", "active"],
    do_not_specialize_on_alignment=["shift"],
)
def _group_norm(
    x, y, moments, input_bias, shift, weight, bias, eps,
    positions, chunk, parts, shift_row, biased, shifted, active,
    CHANNELS: tl.constexpr, WIDTH: tl.constexpr,
    POSITIONS: tl.constexpr, GROUPS: tl.constexpr, LANES: tl.constexpr,
    SUM: tl.constexpr, NORMALISE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    groups = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    start, row = tl.program_id(1) * chunk, tl.program_id(2)
    count = tl.minimum(chunk, positions - start)
    first = (row.to(tl.int64) * positions + start) * CHANNELS
    lanes = tl.arange(0, LANES)[None, None, :]
    channels, exists = groups[None, :, None] * WIDTH + lanes, lanes < WIDTH
    places = tl.arange(0, POSITIONS)[:, None, None]
    tile = places * CHANNELS + channels
    x, y = x + first, y + first
    moments += (row * (CHANNELS // WIDTH) + groups) * 2 * parts

    await_inputs(EARLY)
    # Each tile is asked for before the one before it is used, to hide the latency.
    leading = tl.load(x + tile, exists & (places < count), 0)
    offset = tl.load(input_bias + channels, exists & (biased != 0), 0).to(tl.float32)
    offset += tl.load(shift + row * shift_row + channels, exists & (shifted != 0), 0)
    if NORMALISE:
        gain = tl.load(weight + channels, exists, 0).to(tl.float32)
        addend = tl.load(bias + channels, exists, 0).to(tl.float32)

    if SUM:
        sums = tl.zeros(tile.shape, tl.float32)
        squares = tl.zeros(tile.shape, tl.float32)
        ahead = leading
        for done in range(0, count, POSITIONS):
            values = tl.where(places + done < count, ahead.to(tl.float32) + offset, 0)
            after = done + POSITIONS
            ahead = tl.load(x + after * CHANNELS + tile, exists & (places + after < count), 0)
            sums += values
            squares += values * values
        total, square = _totals(_by_group(sums), _by_group(squares))
    else:
        sums = tl.zeros((GROUPS, PARTS), tl.float32)
        squares = tl.zeros((GROUPS, PARTS), tl.float32)
        for done in range(0, parts, PARTS):
            others = done + tl.arange(0, PARTS)[None, :]
            sums += tl.load(moments[:, None] + others, others < parts, 0)
            squares += tl.load(moments[:, None] + parts + others, others < parts, 0)
        total, square = _totals(sums, squares)

    if NORMALISE:
        share = 1 / (positions.to(tl.float32) * WIDTH)
        mean = total * share
        gain *= tl.rsqrt(tl.maximum(square * share - mean * mean, 0) + eps)[None, :, None]
        addend += (offset - mean[None, :, None]) * gain
        ahead = leading
        for done in range(0, count, POSITIONS):
            values = ahead.to(tl.float32) * gain + addend
            after = done + POSITIONS
            ahead = tl.load(x + after * CHANNELS + tile, exists & (places + after < count), 0)
            if active:
                values = silu(values)
            tl.store(y + done * CHANNELS + tile, values, exists & (places + done < count))
    else:
        tl.store(moments + tl.program_id(1), total)
        tl.store(moments + parts + tl.program_id(1), square)


class Tiling(NamedTuple):
    lanes: int
    """Across a tile, padding included."""
    values: int
    warps: int
    programs: int
    """How many to aim for. With 1, positions are not split and one launch does all."""


def _tiling(positions: int, values: int) -> Tiling:
    """The best of a sweep on an H100, over the sizes of the UNets and the VAE."""
    if positions <= 256:
        return Tiling(64, 4096, 8, 1)
    return Tiling(128, 1024, 4, 512 if values < 8_000_000 else 1024)


def group_norm(
    pending: Pending, groups: int, affine: Affine, activated: bool, shift: Tensor | None
) -> Tensor:
    x = pending.value.contiguous()
    rows, positions, channels = len(x), x.shape[1] * x.shape[2], x.shape[3]
    width = channels // groups
    tiling = _tiling(positions, x.numel())
    lanes = triton.next_power_of_2(width)
    tile_groups = math.gcd(groups, max(tiling.lanes // lanes, 1))
    tile_positions = max(tiling.values // (tile_groups * lanes), 1)
    spans, tiles = groups // tile_groups, triton.cdiv(positions, tile_positions)
    chunk = triton.cdiv(tiles, max(tiling.programs // (rows * spans), 1)) * tile_positions
    chunks = triton.cdiv(positions, chunk)

    y = torch.empty_like(x)
    moments = x.new_empty(rows, groups, 2, chunks, dtype=torch.float32)

    def launch(moments: Tensor, sums: bool, normalises: bool) -> None:
        _group_norm[spans, chunks, rows](
            x, y, moments, x if pending.bias is None else pending.bias,
            x if shift is None else shift, *affine,
            positions, chunk, moments.shape[-1], 0 if shift is None else shift.stride(0),
            int(pending.bias is not None), int(shift is not None), int(activated),
            channels, width, tile_positions, tile_groups, lanes, sums, normalises,
            num_warps=tiling.warps, **early_start(x.device),
        )  # fmt: skip

    launch(moments, sums=True, normalises=tiling.programs == 1)
    if tiling.programs > 1:
        # Every program totals the chunks' sums, unless that would cost more than a launch.
        totals = moments.sum(-1, keepdim=True) if chunks > 4 * PARTS.value else moments
        launch(totals, sums=False, normalises=True)
    return y
