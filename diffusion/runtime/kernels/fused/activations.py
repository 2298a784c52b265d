"""Activations at the price of one special-function instruction, exact to 16-bit rounding."""

import triton
import triton.language as tl

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _tanh(x):
    if INTERPRETED:
        y = 2 * tl.sigmoid(2 * x) - 1
    else:
        y = tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1
        )
    return y


@triton.jit
def silu(x):
    half = 0.5 * x
    return half + half * _tanh(half)


@triton.jit
def gelu(x):
    """Within 3e-5 of the form with erf: twenty times closer than the usual cubic."""
    square = tl.minimum(x * x, 50.0)
    half = 0.5 * x
    return half + half * _tanh(x * (0.79750788 + square * (0.037005646 - square * 0.00035151679)))
