"""Joins the steps that concurrent jobs ask for into batches."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager

from torch import Tensor

from diffusion.runtime.memory import is_out_of_memory
from diffusion.runtime.steps import Step
from diffusion.runtime.streams import Streams

PATIENCE = 0.004
"""Seconds to wait for a job that is between two steps. The GPU is still busy meanwhile."""
BATCH_VALUES = 8 * 4 * 64 * 64
"""Eight 512x512 pictures fill the largest GPU, so batches of jobs stop there."""

_Request = tuple[Step, Future[Tensor]]


class Batcher:
    """Jobs keep their own samplers, so each has its own noise, schedule and progress."""

    def __init__(
        self, thread: Executor, streams: Streams, run: Callable[[Sequence[Step]], Tensor]
    ) -> None:
        self._thread = thread
        self._streams = streams
        self._run = run
        self._changed = threading.Condition()
        self._requests: list[_Request] = []
        self._jobs = 0
        self._limit = BATCH_VALUES

    @contextmanager
    def enrolled(self) -> Iterator[None]:
        """While a job is enrolled, batches wait a moment for its next step."""
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def step(self, step: Step) -> Tensor:
        result: Future[Tensor] = Future()
        with self._changed:
            if not self._requests:
                self._thread.submit(self._drain)
            self._requests.append((step, result))
            self._changed.notify()
        return result.result()

    def _count(self, change: int) -> None:
        with self._changed:
            self._jobs += change
            self._changed.notify()

    def _drain(self) -> None:
        try:
            self._streams.pace()
        finally:  # If the device has failed, each job must still hear of it.
            with self._changed:
                self._changed.wait_for(lambda: len(self._requests) >= self._jobs, PATIENCE)
                requests, self._requests = self._requests, []
            for batch in _batches(requests, self._limit):
                self._answer(batch)

    def _answer(self, batch: list[_Request]) -> None:
        try:
            joined = self._run([step for step, _ in batch])
            self._streams.step_queued()
        except Exception as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                for _, result in batch:
                    result.set_exception(error)
                return
        else:
            parts = joined.split([len(step.x) for step, _ in batch])
            for (_, result), part in zip(batch, parts, strict=True):
                result.set_result(part)
            return
        # No job fails for the memory that its neighbours need.
        self._limit = sum(step.x.numel() for step, _ in batch) // 2
        for request in batch:
            self._answer([request])


def _batches(requests: list[_Request], limit: int) -> list[list[_Request]]:
    batches: list[list[_Request]] = []
    latest: dict[Hashable, list[_Request]] = {}
    # A steady order keeps each job in its seat, which saves copying its fixed tensors.
    for request in sorted(requests, key=lambda request: id(request[0].program)):
        program = request[0].program
        batch = latest.get(program.key, [])
        values = math.prod(program.shape) + sum(step.x.numel() for step, _ in batch)
        if not batch or values > limit:
            batch = latest[program.key] = []
            batches.append(batch)
        batch.append(request)
    return batches
