"""Joins the steps that concurrent jobs ask for into batches."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager

from torch import Tensor

from diffusion.runtime.memory import is_out_of_memory
from diffusion.runtime.steps import Step
from diffusion.runtime.streams import Streams

PATIENCE = 0.004
"""Seconds to wait for a job that is between two steps. The GPU is still busy meanwhile."""
BATCH_VALUES = 4 * 4 * 64 * 64
"""Four 512x512 pictures fill the largest GPU. Younger jobs wait for a seat, ready to keep the
GPU busy while the older ones are decoded and saved."""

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
        self._jobs: dict[object, _Request | None] = {}
        """Oldest first, each with the step that it is waiting for."""
        self._drain_is_due = False
        self._limits: dict[Hashable, int] = {}
        """For shapes whose batches have run out of memory."""

    @contextmanager
    def enrolled(self) -> Iterator[Callable[[Step], Tensor]]:
        """Gives a job its way to run steps. Meanwhile, batches wait a moment for its next one."""
        job = object()

        def run(step: Step) -> Tensor:
            result: Future[Tensor] = Future()
            with self._changed:
                self._jobs[job] = (step, result)
                self._schedule()
            return result.result()

        with self._changed:
            self._jobs[job] = None
        try:
            yield run
        finally:
            with self._changed:
                del self._jobs[job]
                self._changed.notify()

    def _schedule(self) -> None:
        self._changed.notify()
        if not self._drain_is_due and any(self._jobs.values()):
            self._thread.submit(self._drain)
            self._drain_is_due = True

    def _drain(self) -> None:
        try:
            self._streams.pace()
        finally:  # If the device has failed, each job must still hear of it.
            with self._changed:
                self._changed.wait_for(lambda: all(self._jobs.values()), PATIENCE)
                batches = self._take_batches()
                self._drain_is_due = False
                self._schedule()
            for batch in batches:
                self._answer(batch)

    def _take_batches(self) -> list[list[_Request]]:
        """For each kind of step, one batch of the oldest jobs that fit."""
        batches: defaultdict[Hashable, list[_Request]] = defaultdict(list)
        for job, request in self._jobs.items():
            if request:
                batch = batches[request[0].program.key]
                limit = self._limits.get(request[0].program.shape[1:], BATCH_VALUES)
                if not batch or _values([*batch, request]) <= limit:
                    batch.append(request)
                    self._jobs[job] = None
        return list(batches.values())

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
        self._limits[batch[0][0].program.shape[1:]] = _values(batch) // 2
        for request in batch:
            self._answer([request])


def _values(batch: list[_Request]) -> int:
    return sum(step.x.numel() for step, _ in batch)
