"""Attention to a prompt. All of its keys fit in one tile, so there is no running softmax."""

import math

import triton
import triton.language as tl
from torch import Tensor

from diffusion.runtime.kernels.fused.launch import await_inputs, early_start

MOST_KEYS = tl.constexpr(128)
WIDEST_HEAD = 256


@triton.jit(do_not_specialize=["queries", "keys", "lookahead"])
def _attend(
    query, key, value, y, query_row, query_token, key_row, key_token,
    queries, keys, lookahead, scale,
    WIDTH: tl.constexpr, LANES: tl.constexpr, QUERIES: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    head, row = tl.program_id(0), tl.program_id(2).to(tl.int64)
    tokens = tl.program_id(1) * QUERIES + tl.arange(0, QUERIES)[:, None]
    words, lanes = tl.arange(0, MOST_KEYS), tl.arange(0, LANES)[None, :]
    channels = head * WIDTH + lanes
    is_query = (tokens < queries) & (lanes < WIDTH)
    is_key = (words[:, None] < keys) & (lanes < WIDTH)
    key_at = row * key_row + words[:, None] * key_token + channels
    await_inputs(EARLY)
    q = tl.load(query + row * query_row + tokens * query_token + channels, is_query, 0)
    k, v = tl.load(key + key_at, is_key, 0), tl.load(value + key_at, is_key, 0)
    visible = words[None, :] < tl.minimum(keys, tokens + lookahead)
    scores = tl.where(visible, tl.dot(q, k.T), -float("inf"))
    weights = tl.exp2(scores * scale - tl.max(scores, 1, keep_dims=True) * scale)
    mixed = tl.dot(weights.to(v.dtype), v) * (1 / tl.sum(weights, 1, keep_dims=True))
    at = (row * queries + tokens) * tl.num_programs(0) * WIDTH + channels
    tl.store(y + at, mixed, is_query)


def fits(query: Tensor, key: Tensor, value: Tensor, heads: int) -> bool:
    return (
        key.shape[1] <= MOST_KEYS.value
        and key.shape[2] // heads <= WIDEST_HEAD
        and key.stride() == value.stride()
        and query.stride(2) == key.stride(2) == 1
    )


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool) -> Tensor:
    rows, queries, channels = query.shape
    width = channels // heads
    block, warps = (64, 4) if width <= 64 else (128, 8)
    y = query.new_empty(query.shape)
    _attend[heads, triton.cdiv(queries, block), rows](
        query, key, value, y, *query.stride()[:2], *key.stride()[:2],
        queries, key.shape[1], 1 if causal else key.shape[1], math.log2(math.e) / math.sqrt(width),
        width, max(triton.next_power_of_2(width), 16), block,
        num_warps=warps, **early_start(y.device),
    )  # fmt: skip
    return y
