"""Telling a lack of memory from other failures, and giving memory back."""

import ctypes
import gc
import platform

import torch

from diffusion.errors import DiffusionError


class OutOfMemoryError(DiffusionError):
    """The work does not fit, even with everything idle unloaded."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception type for it."""
    if isinstance(error, OutOfMemoryError | torch.OutOfMemoryError | MemoryError):
        return True
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    return isinstance(error, RuntimeError) and any(each in str(error).lower() for each in phrases)


def release(device: torch.device) -> None:
    gc.collect()
    trim_heap()
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def trim_heap() -> None:
    """glibc keeps freed blocks that lie between live ones, and loading weights leaves many."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
