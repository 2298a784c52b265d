"""The one thread on which networks run."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import torch

from diffusion.runtime import glibc
from diffusion.runtime.hardware import Hardware

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class DeviceThread(ThreadPoolExecutor):
    """cuDNN keeps its plans for each thread, a capture must not meet other launches, and a CPU's
    cores are best given to one product."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(1, "device", initializer=self._start)
        self._hardware = hardware
        self._id: int | None = None

    @property
    def is_current(self) -> bool:
        return threading.get_ident() == self._id

    def submit(
        self,
        work: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        if self._hardware.device.type == "cpu" and not self.is_current:
            glibc.end_openmp_threads()
        return super().submit(work, *args, **kwargs)

    def _start(self) -> None:
        self._id = threading.get_ident()
        torch.set_grad_enabled(False)
        if self._hardware.device.type == "cuda":
            torch.cuda.set_device(self._hardware.device)
            # Torch would otherwise round the inputs of float32 convolutions to 10 bits.
            torch.backends.cudnn.allow_tf32 = bool(self._hardware.half_types)
