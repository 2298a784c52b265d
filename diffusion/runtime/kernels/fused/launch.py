"""Dependent launch: on Hopper, a kernel may start while the one before it drains."""

from functools import cache

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda


@cache
def is_hopper(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)


def early_start(device: torch.device) -> dict[str, bool]:
    """Launch options for a kernel that calls `await_inputs`."""
    return {"EARLY": True, "launch_pdl": True} if is_hopper(device) else {"EARLY": False}


@triton.jit
def await_inputs(EARLY: tl.constexpr):
    """Must come before a kernel's first access to memory."""
    if EARLY:
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()
