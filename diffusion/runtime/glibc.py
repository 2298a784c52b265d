"""Habits of GNU's allocator and OpenMP that cost time or memory. Elsewhere these do nothing."""

import ctypes
import platform

_PROCESS = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_OMP_PAUSE_SOFT = 1


def trim_heap() -> None:
    """Freed blocks that lie between live ones are kept, and loading weights leaves many."""
    _call("malloc_trim", 0)


def end_openmp_threads() -> None:
    """Ends the calling thread's team, which torch starts again when it needs it.

    While a process has more team members than cores, even idle ones, all of them sleep between
    operations instead of spinning. That makes a sampling step 6% slower.
    """
    _call("omp_pause_resource_all", _OMP_PAUSE_SOFT)


def _call(name: str, *arguments: int) -> None:
    if function := getattr(_PROCESS, name, None):
        function(*arguments)
