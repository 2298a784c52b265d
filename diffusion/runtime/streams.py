"""What CUDA offers beyond kernels: graph capture, side streams, and running ahead of the GPU."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakSet

import torch
from torch import Tensor

from diffusion.runtime.graphs import Replay

Result = TypeVar("Result")


class Streams:
    """A device that does one thing at a time, and has done it when a call returns."""

    def beside(self, lane: int, function: Callable[[], Result]) -> Callable[[], Result]:
        """Starts work beside what follows. Call the result to use what it computed."""
        result = function()
        return lambda: result

    def pace(self) -> None:
        """Waits until only the latest step is unfinished."""

    def step_queued(self) -> None:
        """Marks the end of a step."""


class CudaStreams(Streams):
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._lanes: dict[Hashable, torch.cuda.Stream] = {}
        self._steps: deque[torch.cuda.Event] = deque()
        self._graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()

    def _lane(self, name: Hashable) -> torch.cuda.Stream:
        if name not in self._lanes:
            self._lanes[name] = torch.cuda.Stream(self._device)
        return self._lanes[name]

    def beside(self, lane: int, function: Callable[[], Result]) -> Callable[[], Result]:
        # Memory needs no `record_stream`: a lane's next work also starts by waiting here.
        main, side = torch.cuda.current_stream(), self._lane(lane)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            result = function()

        def join() -> Result:
            main.wait_stream(side)
            return result

        return join

    def pace(self) -> None:
        """The GPU never idles, yet progress is true and late jobs can join the next batch."""
        while len(self._steps) > 1:
            self._steps.popleft().synchronize()

    def step_queued(self) -> None:
        self._steps.append(torch.cuda.current_stream().record_event())

    def record(self, function: Callable[[], Tensor]) -> Replay:
        function()  # Compiling and planning cannot be captured, so they happen here.
        graph = torch.cuda.CUDAGraph()
        # Graphs never run at once, so all share a pool. It ends with the last of them.
        pool = next((other.pool() for other in self._graphs), None)
        with torch.cuda.stream(self._lane("capture")):
            # Other jobs' threads keep using the GPU meanwhile.
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                result = function()
            finally:
                for lane in self._lanes.values():
                    _rejoin(lane)
                graph.capture_end()
        self._graphs.add(graph)

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay


def _rejoin(lane: torch.cuda.Stream) -> None:
    """After an error a lane may be left open, and a capture cannot end until it is joined."""
    main = torch.cuda.current_stream()
    with torch.cuda.stream(lane):
        is_open = torch.cuda.is_current_stream_capturing()
    if is_open and lane != main:
        main.wait_stream(lane)
