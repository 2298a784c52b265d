"""Which device to use, in which types, with which kernels."""

import os
import platform
import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

import torch

from diffusion.errors import DiffusionError
from diffusion.runtime.kernels.onednn import HalfWeightKernels, OneDnnKernels
from diffusion.runtime.kernels.plain import Kernels
from diffusion.runtime.memory import host_memory

HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
AMPERE = (8, 0)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    half_types: tuple[torch.dtype, ...]
    """The 16-bit types that networks may use here, best first."""

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        chosen, precision = _device(device.lower()), precision.lower()
        fast = _fast_half_types(chosen)
        if precision == "auto":
            return cls(chosen, fast)
        if precision == "fp32":
            return cls(chosen, ())
        if precision not in HALF_TYPES:
            raise DiffusionError(f"Unknown precision {precision!r}: use auto, fp32, fp16 or bf16.")
        return cls(chosen, tuple(dict.fromkeys((HALF_TYPES[precision], *fast))))

    @property
    def precision(self) -> str:
        names = {dtype: name for name, dtype in HALF_TYPES.items()}
        return names[self.half_types[0]] if self.half_types else "fp32"

    @property
    def is_nvidia(self) -> bool:
        """ROCm also calls itself CUDA, but the fast paths have never run on it."""
        return self.device.type == "cuda" and torch.version.hip is None

    @property
    def memory(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return host_memory()

    def dtype(self, tolerated: tuple[torch.dtype, ...]) -> torch.dtype:
        return next((dtype for dtype in self.half_types if dtype in tolerated), torch.float32)

    def kernels(self, tolerated: tuple[torch.dtype, ...]) -> Kernels:
        dtype = self.dtype(tolerated)
        if self.device.type == "cpu" and _has_onednn(dtype):
            halved = self.half_types and dtype == torch.float32 and torch.float16 in tolerated
            return HalfWeightKernels() if halved else OneDnnKernels()
        if self.is_nvidia and dtype != torch.float32 and _has_triton(self.device):
            from diffusion.runtime.kernels.cuda import CudaKernels, HopperKernels
            from diffusion.runtime.kernels.fused.launch import is_hopper

            return HopperKernels() if is_hopper(self.device) else CudaKernels()
        return Kernels()


def _device(name: str) -> torch.device:
    present = {"cpu": 1, "mps": int(torch.backends.mps.is_available())}
    present["cuda"] = 0 if name == "cpu" else torch.cuda.device_count()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if present["mps"] else "cpu"
    kind, _, number = name.partition(":")
    number = number or "0"
    if not number.isdecimal() or int(number) >= present.get(kind, 0):
        choices = [f"cuda:{index}" for index in range(present["cuda"])]
        choices += [kind for kind in ("mps", "cpu") if present[kind]]
        raise DiffusionError(f"There is no device {name!r} here. Use {' or '.join(choices)}.")
    return torch.device(kind) if kind == "cpu" else torch.device(kind, int(number))


def _fast_half_types(device: torch.device) -> tuple[torch.dtype, ...]:
    if device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return (torch.bfloat16,) if native and _has_onednn(torch.bfloat16) else ()
    if device.type == "mps":
        return (torch.float16,)
    capability = torch.cuda.get_device_capability(device)
    if capability >= AMPERE:
        return (torch.float16, torch.bfloat16)
    return (torch.float16,) if capability >= (7, 0) else ()


def _has_onednn(dtype: torch.dtype) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _has_triton(device: torch.device) -> bool:
    """Triton builds its launchers with a C compiler, which slim containers lack."""
    compilers = (os.environ.get("CC", "gcc"), "clang")
    return (
        torch.cuda.get_device_capability(device) >= AMPERE
        and find_spec("triton") is not None
        and any(map(shutil.which, compilers))
    )
