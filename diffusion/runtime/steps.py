"""A denoising step as data, so that it can be merged with other jobs' steps and captured."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

Tensors = Sequence[dict[str, Tensor]]


class StepFunction(Hashable, Protocol):
    """Pure, and treats each picture on its own. Equal functions launch the same kernels."""

    def __call__(self, x: Tensor, scalars: Tensor, fixed: Tensors) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Program:
    """All of a step that stays the same during a job."""

    function: StepFunction
    shape: tuple[int, ...]
    """Of `x`, whose first axis counts pictures."""
    fixed: Tensors
    """Each tensor has an equal number of rows for each picture."""

    @cached_property
    def key(self) -> Hashable:
        """Equal for programs that can share a batch. It holds no value of any tensor."""
        pictures, *picture_shape = self.shape
        shapes = [
            (index, name, len(tensor) // pictures, *tensor.shape[1:])
            for index, group in enumerate(self.fixed)
            for name, tensor in group.items()
        ]
        return (self.function, *picture_shape, *shapes)


@dataclass(frozen=True, eq=False)
class Step:
    program: Program
    x: Tensor
    scalars: tuple[float, ...]
    """The function receives them as a tensor, with a row for each picture."""


def joined_scalars(steps: Sequence[Step]) -> Tensor:
    rows = [step.scalars for step in steps for _ in range(len(step.x))]
    return torch.tensor(rows, dtype=torch.float32, pin_memory=steps[0].x.is_cuda)


def joined_fixed(programs: Sequence[Program]) -> Tensors:
    return [
        {name: torch.cat([group[name] for group in groups]) for name in groups[0]}
        for groups in zip(*(program.fixed for program in programs), strict=True)
    ]


def run_eagerly(steps: Sequence[Step]) -> Tensor:
    """Runs steps of one key as one batch. The reference for captured graphs."""
    programs = [step.program for step in steps]
    fixed = programs[0].fixed if len(steps) == 1 else joined_fixed(programs)
    x = torch.cat([step.x for step in steps])
    return programs[0].function(x, joined_scalars(steps).to(x.device, non_blocking=True), fixed)
