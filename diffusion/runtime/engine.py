"""One device, shared by every job of a worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from diffusion.recipe import Recipe
from diffusion.runtime.batcher import Batcher
from diffusion.runtime.device_thread import DeviceThread
from diffusion.runtime.glibc import trim_heap
from diffusion.runtime.graphs import GraphCache
from diffusion.runtime.hardware import Hardware
from diffusion.runtime.memory import OutOfMemoryError, is_out_of_memory, release
from diffusion.runtime.resident import Resident
from diffusion.runtime.steps import Step, run_eagerly
from diffusion.runtime.store import Store
from diffusion.runtime.streams import CudaStreams, Streams

Network = TypeVar("Network", bound=nn.Module)
Result = TypeVar("Result")

WEIGHTS_SHARE = 0.6
"""Of the device's memory, what idle weights may fill by default."""
MERGED_JOBS = 8


class Engine:
    """Loads networks from recipes, and runs them on one thread, whichever job asks."""

    def __init__(
        self, device: str = "auto", precision: str = "auto", budget: int | None = None
    ) -> None:
        self.hardware = Hardware.choose(device, precision)
        self.device = self.hardware.device
        self.precision = self.hardware.precision
        self.concurrency = MERGED_JOBS if self.hardware.is_nvidia else 1
        """How many jobs are worth running at once."""
        self.streams = Streams()
        self.graphs: GraphCache | None = None
        if self.hardware.is_nvidia:
            self.streams = CudaStreams(self.device)
            self.graphs = GraphCache(self.streams.record)
        if budget is None:
            budget = int(WEIGHTS_SHARE * self.hardware.memory)
        self.store = Store(self.hardware, budget)
        self._check = ContextVar[Callable[[], None]]("check", default=lambda: None)
        self._thread = DeviceThread(self.hardware)
        self.batcher = Batcher(self._thread, self.streams, self._run_steps)

    def dtype(self, recipe: Recipe[Any]) -> torch.dtype:
        return self.hardware.dtype(recipe.config.half_types)

    def upload(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Moves a tensor to the device, without waiting for the work that is queued there."""
        is_cuda = self.device.type == "cuda"
        source = tensor.contiguous().pin_memory() if is_cuda and tensor.is_cpu else tensor

        def copy() -> Tensor:
            return source.to(self.device, non_blocking=is_cuda).to(dtype or source.dtype)

        with suppress(torch.OutOfMemoryError):
            return copy()
        return self.call(copy)

    def download(self, tensor: Tensor) -> Tensor:
        """Moves a tensor to the CPU, 16-bit types as float32. Only the calling thread waits."""
        tensor = tensor.float() if tensor.is_floating_point() else tensor
        if not tensor.is_cuda:
            return tensor.cpu()
        pinned = tensor.to("cpu", non_blocking=True)
        torch.cuda.current_stream(self.device).record_event().synchronize()
        return pinned.clone()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Runs on the device's thread, without gradients. If memory runs out it is run again."""
        work = partial(self._with_room, partial(function, *arguments))
        if self._thread.is_current:
            return work()
        return self._thread.submit(work).result()

    @contextmanager
    def job(self, check: Callable[[], None]) -> Iterator[None]:
        """A job's scope. `check` may raise to end its wait for a network with other patches."""
        token = self._check.set(check)
        try:
            with torch.no_grad():
                yield
        finally:
            self._check.reset(token)

    @contextmanager
    def lease(self, recipe: Recipe[Network], *, plain: bool = False) -> Iterator[Network]:
        """The network, which stays loaded and unchanged meanwhile. Use it within `call`.

        A `plain` network is a copy of its own, which is slower but takes gradients.
        """
        with self.store.lease(recipe, plain, self._check.get()) as resident:
            if resident.patches != recipe.patches:
                self.call(self._merge, resident, recipe)
            yield cast(Network, resident.network)
        if self.device.type == "cpu":
            trim_heap()

    def run(
        self, recipe: Recipe[Network], function: Callable[..., Result], *tensors: Tensor
    ) -> Result:
        """Calls `function(network, *tensors)` in the network's type. Results come to the CPU."""
        dtype = self.dtype(recipe)
        inputs = [self.upload(x, dtype if x.is_floating_point() else None) for x in tensors]
        with self.lease(recipe) as network:
            result = self.call(function, network, *inputs)
        return cast(Result, tree_map_only(Tensor, self.download, result))

    def free(self) -> None:
        """Unloads every network that no job is using."""
        self.call(self._make_room)

    def close(self) -> None:
        self.free()
        self._thread.shutdown()

    def _merge(self, resident: Resident, recipe: Recipe[Any]) -> None:
        if self.store.shrink(self.store.budget):
            self._release()
        resident.merge(recipe.patches)
        if self.device.type == "cpu":
            trim_heap()

    def _run_steps(self, steps: Sequence[Step]) -> Tensor:
        return self._with_room(partial(self.graphs.run if self.graphs else run_eagerly, steps))

    def _with_room(self, work: Callable[[], Result]) -> Result:
        for _ in range(2):
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, where the traceback no longer holds the attempt's tensors.
            self._make_room()
        raise OutOfMemoryError(
            f"Out of memory on {self.device}, even with idle models unloaded. "
            "Use a smaller picture or batch, or fewer models at once."
        )

    def _make_room(self) -> None:
        self.store.shrink(0)
        self._release()

    def _release(self) -> None:
        """Graphs, and cycles left by finished jobs, would keep evicted networks alive."""
        if self.graphs:
            self.graphs.clear()
        release(self.device)
