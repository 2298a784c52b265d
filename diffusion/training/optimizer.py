"""AdamW over the flat weights, optionally with Muon for the hidden layers' matrices."""

from typing import Any

import torch
from torch import Tensor

from diffusion.training.flat import Layout
from diffusion.training.plan import Plan

_MOMENTUM = 0.95


def orthogonalised(matrices: Tensor) -> Tensor:
    """Moves every singular value near 1, by the Newton-Schulz iteration of Jordan et al. (2024)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x: Tensor = matrices.mT if tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Optimizer:
    """Torch's own Muon takes neither filters nor stacks of matrices, and cannot be captured."""

    def __init__(
        self, plan: Plan, layout: Layout, weights: Tensor, gradient: Tensor, dtype: torch.dtype
    ) -> None:
        self.rate = weights.new_zeros(())
        self._plan, self._layout, self._dtype = plan, layout, dtype
        split = layout.matrices_start if plan.optimizer == "muon" else layout.length
        others, self._matrices = weights[:split], weights[split:]
        others.grad, self._gradient = gradient[:split], gradient[split:]
        self._momentum = torch.zeros_like(self._matrices)
        self._adamw = torch.optim.AdamW(
            [others],
            self.rate,
            plan.betas,
            plan.eps,
            plan.weight_decay,
            fused=True,
            capturable=weights.is_cuda,
        )

    def step(self) -> None:
        self._adamw.step()
        if not len(self._matrices):
            return
        self._momentum.lerp_(self._gradient, 1 - _MOMENTUM)
        update = self._gradient.lerp(self._momentum, _MOMENTUM).to(self._dtype)
        for stack in self._layout.stacks(update):
            # This matches the size of AdamW's updates, so that one learning rate serves both.
            stack.copy_(orthogonalised(stack) * (0.2 * max(stack.shape[1:]) ** 0.5))
        self._matrices -= self.rate * (self._plan.weight_decay * self._matrices + update)

    def state_dict(self) -> dict[str, Any]:
        return {"adamw": self._adamw.state_dict()["state"], "momentum": self._momentum}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adamw.load_state_dict(self._adamw.state_dict() | {"state": state["adamw"]})
        self._adamw.param_groups[0]["lr"] = self.rate  # Loading has put a copy there.
        self._momentum.copy_(state["momentum"])
