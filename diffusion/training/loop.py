"""A run from its first step to its last: batches, reports, sample grids and checkpoints.

A step's examples and noise follow from the seed and the step's number alone. So a resumed run
continues exactly, and two processes compute what one would with twice the accumulation.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, distributed

from diffusion.errors import DiffusionError
from diffusion.training.folder import RunFolder
from diffusion.training.plan import Plan
from diffusion.training.trainer import Batch, Objective, Trainer

Grids = Mapping[str, Tensor]
"""Pictures by kind, each [count, height, width, channels] from 0 to 1."""


class Column(Protocol):
    """One value for each example. A tensor is a column; others read from disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


class Report(NamedTuple):
    step: int
    progress: float
    loss: float
    grids: Grids | None


@dataclass(frozen=True)
class Run:
    plan: Plan
    device: torch.device
    dtype: torch.dtype
    folder: RunFolder | None = None
    report: Callable[[Report], None] = lambda report: None
    """Called after each step. If it raises, the run is saved and stops."""


def train(
    objective: Objective,
    examples: Mapping[str, Column],
    run: Run,
    preview: Callable[[], Grids] | None = None,
) -> list[float]:
    """Leaves the result in the objective's networks, and returns the loss at each step."""
    plan, folder = run.plan, run.folder
    trainer = Trainer(objective, plan, run.device, run.dtype)
    batches = _Batches(objective, examples, run)
    losses, seconds = folder.restore(trainer) if folder else ([], 0.0)
    started = time.monotonic() - seconds
    progress, upcoming = plan.progress(len(losses), seconds), batches.of_step(len(losses))
    while progress < 1:
        pending = trainer.step(upcoming, plan.rate(len(losses), progress))
        step = trainer.steps_done
        upcoming = batches.of_step(step)  # while the device is busy
        losses.append(_finite(pending, step))
        seconds = _agreed(time.monotonic() - started, run.device)
        progress = min(plan.progress(step, seconds), 1)

        grids = None
        shows = plan.preview_every and (step % plan.preview_every == 0 or progress == 1)
        if shows and preview and batches.rank == 0:
            with trainer.averaged(), torch.no_grad():
                grids = preview()
            if folder:
                folder.save_grids(grids, step, *divmod(step, batches.steps_per_epoch), losses)
        saves = step % plan.save_every == 0 or progress == 1
        try:
            run.report(Report(step, progress, losses[-1], grids))
        except BaseException:
            saves = True
            raise
        finally:
            if saves and folder and batches.rank == 0:
                folder.save(trainer, losses, seconds)
    trainer.finish()
    return losses


def _finite(loss: Tensor, step: int) -> float:
    if not math.isfinite(value := loss.item()):
        raise DiffusionError(f"The loss became {value} at step {step}. Lower the learning rate.")
    return value


def _agreed(seconds: float, device: torch.device) -> float:
    """The first process's clock, so that all take the same rate and stop together."""
    if not distributed.is_initialized():
        return seconds
    shared = torch.tensor(seconds, device=device)
    distributed.broadcast(shared, src=0)
    return shared.item()


class _Batches:
    def __init__(self, objective: Objective, examples: Mapping[str, Column], run: Run) -> None:
        self._objective, self._examples, self._run = objective, examples, run
        self._count = len(next(iter(examples.values())))
        together = distributed.is_initialized()
        self.rank = distributed.get_rank() if together else 0
        self._passes = run.plan.accumulation * (distributed.get_world_size() if together else 1)
        self.steps_per_epoch = math.ceil(self._count / (self._passes * run.plan.batch_size))
        self._generator = torch.Generator(run.device)
        self._order = lru_cache(maxsize=2)(self._shuffled)

    def of_step(self, step: int) -> list[Batch]:
        accumulation = self._run.plan.accumulation
        first = step * self._passes + self.rank * accumulation
        return [self._batch(number) for number in range(first, first + accumulation)]

    def _batch(self, number: int) -> Batch:
        size, device = self._run.plan.batch_size, self._run.device
        epoch, start = divmod(number * size, self._count)
        epochs = range(epoch, epoch + math.ceil((start + size) / self._count))
        parts = [self._order(each)[start if each == epoch else 0 :][:size] for each in epochs]
        indices = torch.cat(parts)[:size]
        batch = {}
        for name, column in self._examples.items():
            there = column.device if isinstance(column, Tensor) else indices.device
            batch[name] = column[indices.to(there, non_blocking=True)].to(device, non_blocking=True)
        return self._objective.draw(batch, self._generator.manual_seed(self._seed(0, number)))

    def _shuffled(self, epoch: int) -> Tensor:
        generator = torch.Generator().manual_seed(self._seed(1, epoch))
        return torch.randperm(self._count, generator=generator)

    def _seed(self, purpose: int, number: int) -> int:
        return int(
            np.random.SeedSequence([self._run.plan.seed, purpose, number]).generate_state(1)[0]
        )
