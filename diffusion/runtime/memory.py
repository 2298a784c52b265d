"""How much memory there is, telling a lack of it from other failures, and giving it back."""

import gc
from pathlib import Path

import psutil
import torch

from diffusion.errors import DiffusionError
from diffusion.runtime.glibc import trim_heap


class OutOfMemoryError(DiffusionError):
    """The work does not fit, even with everything idle unloaded."""


def host_memory() -> int:
    """The machine's, or a container's share of it."""
    total, cgroup = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    limit = cgroup.read_bytes().strip() if cgroup.exists() else b"max"
    return min(total, int(limit)) if limit.isdigit() else total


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
