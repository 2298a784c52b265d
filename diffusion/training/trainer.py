"""One optimisation step, for any objective.

The network computes in its own precision from a copy of float32 master weights. That is mixed
precision without autocast, which would convert every weight and every norm's input at each step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.utils.checkpoint import checkpoint

from diffusion.networks import tutorial, unet_blocks, uvit, vae
from diffusion.runtime.layers import Layer
from diffusion.training.flat import Layout
from diffusion.training.optimizer import Optimizer
from diffusion.training.plan import Plan

Batch = dict[str, Tensor]

_RECOMPUTED = (unet_blocks.Block, vae.ResBlock, uvit.Block, tutorial.Block)


class Objective(nn.Module, ABC):
    """Holds the networks. Parameters that require gradients are trained; the rest are frozen."""

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @abstractmethod
    def draw(self, examples: Batch, generator: torch.Generator) -> Batch:
        """Makes every random choice: noise, times, dropped captions."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The loss. It must be pure and never wait for the device, so that it can be captured."""


class Trainer:
    def __init__(
        self, objective: Objective, plan: Plan, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.objective, self.plan, self.steps_done = objective, plan, 0
        self._layout = layout = Layout(objective)
        self.weights = torch.zeros(layout.length, device=device)
        layout.gather(
            self.weights, (p.detach().to(device, torch.float32) for p in layout.parameters)
        )
        if distributed.is_initialized():
            distributed.broadcast(self.weights, src=0)
        self.average = self.weights.clone() if plan.ema else self.weights
        self._working = self.weights.to(dtype)
        layout.bind(self._working)
        packed = (b for m in objective.modules() if isinstance(m, Layer) for b in m.buffers())
        for frozen in (*(p for p in objective.parameters() if not p.requires_grad), *packed):
            order = torch.channels_last if frozen.ndim == 4 else torch.preserve_format
            frozen.data = frozen.data.to(device, dtype, memory_format=order)
        objective.to(device)
        if plan.gradient_checkpointing:
            _recompute_blocks(objective)

        # The loss rides behind the gradient, so that one reduction averages both.
        self._sums = torch.zeros(layout.length + 1, device=device)
        self._latest = torch.zeros_like(self._working)
        self._optimizer = Optimizer(plan, layout, self.weights, self._sums[:-1], dtype)
        self._freshness = self.weights.new_zeros(())
        self._batch: Batch = {}
        captures = plan.capture and device.type == "cuda"
        self._add_gradient, self._apply_gradient = (
            _Replayed(work, device) if captures else work for work in (self._backward, self._update)
        )

    def step(self, batches: Sequence[Batch], rate: float) -> Tensor:
        """Returns the mean loss, without waiting for it."""
        self._sums.zero_()
        for batch in batches:
            self._batch = self._batch or {name: value.clone() for name, value in batch.items()}
            for name, value in batch.items():
                self._batch[name].copy_(value)
            self._add_gradient()
        passes = len(batches)
        if distributed.is_initialized():
            distributed.all_reduce(self._sums)
            passes *= distributed.get_world_size()
        if passes > 1:
            self._sums /= passes
        self._optimizer.rate.fill_(rate)
        self._freshness.fill_(max(1 - self.plan.ema, 9 / (10 + self.steps_done)))
        self._apply_gradient()
        self.steps_done += 1
        return self._sums[-1].clone()

    @contextmanager
    def averaged(self, dtype: torch.dtype | None = None) -> Iterator[None]:
        """Meanwhile the objective's networks hold the averaged weights."""
        self._layout.bind(self.average.to(dtype or self._working.dtype))
        try:
            yield
        finally:
            self._layout.bind(self._working)

    def finish(self) -> None:
        """Leaves the objective's networks with the averaged weights, in float32."""
        self._layout.bind(self.average)

    def state_dict(self) -> dict[str, Any]:
        state = {"step": self.steps_done, "weights": self.weights, "average": self.average}
        return state | {"optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_done = state["step"]
        self.weights.copy_(state["weights"])
        self.average.copy_(state["average"])
        self._working.copy_(self.weights)
        self._optimizer.load_state_dict(state["optimizer"])

    @torch.enable_grad()
    def _backward(self) -> None:
        loss = self.objective(self._batch)
        gradients = torch.autograd.grad(loss, self._layout.parameters, materialize_grads=True)
        self._layout.gather(self._latest, gradients)
        self._sums[:-1].add_(self._latest)
        self._sums[-1].add_(loss.detach())

    def _update(self) -> None:
        if self.plan.max_gradient:
            gradient = self._sums[:-1]
            gradient *= (self.plan.max_gradient / torch.linalg.vector_norm(gradient)).clamp(max=1)
        self._optimizer.step()
        if self.plan.ema:
            self.average.lerp_(self.weights, self._freshness)
        self._working.copy_(self.weights)


def _recompute_blocks(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, _RECOMPUTED):
            vars(module)["forward"] = partial(
                checkpoint, module.forward, use_reentrant=False, preserve_rng_state=False
            )


class _Replayed:
    """Runs work twice, so that libraries make their plans, and from then on as a CUDA graph."""

    def __init__(self, work: Callable[[], None], device: torch.device) -> None:
        self._work, self._calls = work, 0
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        with torch.cuda.device(self._stream.device):
            if self._calls <= 2:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._work()
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if self._calls == 3:
                with torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ):
                    self._work()
            self._graph.replay()
