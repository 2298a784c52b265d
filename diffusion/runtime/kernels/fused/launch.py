"""Starting kernels sooner: compiling them side by side, and overlapping their launches."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import cuda

_rehearsing = ContextVar("rehearsing", default=False)


@cache
def is_hopper(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: object, **options: int) -> None:
    """The kernel's last parameter is `EARLY`, which it passes to `await_inputs`."""
    device = next(each.device for each in arguments if isinstance(each, Tensor))
    early = {"EARLY": True, "launch_pdl": True} if is_hopper(device) else {"EARLY": False}
    kernel.run(*arguments, grid=grid, warmup=_rehearsing.get(), **early, **options)


@triton.jit
def await_inputs(EARLY: tl.constexpr):
    """On Hopper a kernel starts while the one before it drains. Call this before any access."""
    if EARLY:
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()


def rehearse(work: Callable[[], object]) -> None:
    """Compiles every kernel that `work` needs at once, and launches none. Its result is junk."""
    with _Compilers(os.cpu_count()) as compilers, triton.AsyncCompileMode(compilers):
        token = _rehearsing.set(True)
        try:
            work()
        finally:
            _rehearsing.reset(token)


class _Compilers(ThreadPoolExecutor):
    def submit(self, compile_kernel: Callable[[], Any], /) -> Future[Any]:  # type: ignore[override]
        def with_launcher() -> Any:
            # Triton would otherwise build each launcher, with a C compiler, at its first use.
            kernel = compile_kernel()
            triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
            return kernel

        return super().submit(with_launcher)
