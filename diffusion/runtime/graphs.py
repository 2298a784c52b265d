"""Captured steps: one launch replays a thousand kernels, reading inputs from fixed addresses."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from diffusion.runtime.steps import Program, Step, joined_fixed, joined_scalars

Replay = Callable[[], Tensor]
"""Runs again on the same memory. The next replay of any graph may overwrite its result."""


class Recorder(Protocol):
    def __call__(self, function: Callable[[], Tensor]) -> Replay: ...


class _Graph:
    def __init__(self, steps: Sequence[Step], record: Recorder) -> None:
        programs = [step.program for step in steps]
        self._x = torch.cat([step.x for step in steps])
        self._scalars = joined_scalars(steps).to(self._x.device)
        self._fixed = joined_fixed(programs)
        self._seats = _seats(steps)
        x, scalars, fixed, function = self._x, self._scalars, self._fixed, programs[0].function
        self._replay = record(lambda: function(x, scalars, fixed))

    def run(self, steps: Sequence[Step]) -> Tensor:
        seats = _seats(steps)
        for first, program in seats - self._seats:
            self._seat(first, program)
        self._seats = seats
        torch.cat([step.x for step in steps], out=self._x)
        self._scalars.copy_(joined_scalars(steps), non_blocking=True)
        return self._replay().clone()

    def _seat(self, first: int, program: Program) -> None:
        """Copies a job's fixed tensors to its rows. They stay there for its later steps."""
        for buffers, tensors in zip(self._fixed, program.fixed, strict=True):
            for name, tensor in tensors.items():
                start = first * len(buffers[name]) // len(self._x)
                buffers[name][start : start + len(tensor)] = tensor


def _seats(steps: Sequence[Step]) -> set[tuple[int, Program]]:
    """Each program, with the number of its first picture in the batch."""
    seats, first = set(), 0
    for step in steps:
        seats.add((first, step.program))
        first += len(step.x)
    return seats


class GraphCache:
    """Keyed by structure and shapes alone: every value changes in place, weights included."""

    def __init__(self, record: Recorder, capacity: int = 32) -> None:
        self._record = record
        self._capacity = capacity
        self._graphs: OrderedDict[Hashable, _Graph] = OrderedDict()
        self.captures = 0

    def run(self, steps: Sequence[Step]) -> Tensor:
        key = (steps[0].program.key, sum(len(step.x) for step in steps))
        if key not in self._graphs:
            self._graphs[key] = _Graph(steps, self._record)
            self.captures += 1
            if len(self._graphs) > self._capacity:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(key)
        return self._graphs[key].run(steps)

    def clear(self) -> None:
        self._graphs.clear()
