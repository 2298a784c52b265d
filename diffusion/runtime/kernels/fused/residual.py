"""Adding a product and its bias to a residual stream, with or without a LayerNorm of the sum."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from diffusion.runtime.kernels.fused.launch import await_inputs, early_start
from diffusion.runtime.kernels.plain import Affine, Pending

BLOCK = tl.constexpr(2048)


@triton.jit(do_not_specialize=["size", "octets", "has_residual"])
def _add_bias(y, bias, residual, size, octets, has_residual, EARLY: tl.constexpr):
    # Sizes come in eights, which tells the compiler that it may use 16-byte accesses.
    first = tl.program_id(0).to(tl.int64) * (BLOCK // 8)
    runs, lanes = tl.arange(0, BLOCK // 8)[:, None], tl.arange(0, 8)[None, :]
    channels = ((first % octets).to(tl.int32) + runs) % octets * 8 + lanes
    at, inside = (first + runs) * 8 + lanes, first + runs < size
    await_inputs(EARLY)
    values = tl.load(y + at, inside).to(tl.float32) + tl.load(bias + channels)
    values += tl.load(residual + at, inside & (has_residual != 0), 0)
    tl.store(y + at, values, inside)


def add_bias(value: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
    """Overwrites `value`, whose channels are a multiple of eight."""
    y = value.contiguous()
    _add_bias[(triton.cdiv(y.numel(), BLOCK.value),)](
        y, bias, y if residual is None else residual.contiguous(),
        y.numel() // 8, len(bias) // 8, int(residual is not None), **early_start(y.device),
    )  # fmt: skip
    return y


@triton.jit(do_not_specialize=["rows", "updated", "biased"])
def _add_layer_norm(
    x, update, update_bias, total, y, weight, bias, eps, rows, updated, biased,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channels = tl.arange(0, LANES)[None, :]
    exists = channels < WIDTH
    at, inside = row * WIDTH + channels, (row < rows) & exists
    await_inputs(EARLY)
    gain, addend = tl.load(weight + channels, exists), tl.load(bias + channels, exists)
    values = tl.load(x + at, inside, 0).to(tl.float32)
    values += tl.load(update + at, inside & (updated != 0), 0)
    values += tl.load(update_bias + channels, exists & (biased != 0), 0)
    tl.store(total + at, values, inside & (updated != 0))
    centred = tl.where(exists, values - tl.sum(values, 1, keep_dims=True) * (1 / WIDTH), 0)
    spread = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) * (1 / WIDTH) + eps)
    tl.store(y + at, centred * spread * gain + addend, inside)


def add_layer_norm(x: Tensor, update: Pending | None, affine: Affine) -> tuple[Tensor, Tensor]:
    x = x.contiguous()
    width = x.shape[-1]
    rows, lanes = x.numel() // width, triton.next_power_of_2(width)
    block = max(BLOCK.value // lanes, 1)
    value, bias = update or (x, None)
    total, y = torch.empty_like(x) if update else x, torch.empty_like(x)
    _add_layer_norm[(triton.cdiv(rows, block),)](
        x, value.contiguous(), x if bias is None else bias, total, y, *affine,
        rows, int(update is not None), int(bias is not None),
        width, block, lanes, **early_start(x.device),
    )  # fmt: skip
    return total, y
