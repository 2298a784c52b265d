"""One step's gradient. Only the controlled latent's pass is differentiated, up to its last tap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from diffusion.control.freecontrol.basis import Components
from diffusion.control.freecontrol.energy import Factors, energy, stretched, token_attention
from diffusion.control.freecontrol.probe import Reader
from diffusion.runtime.streams import CudaStreams

Function = Callable[..., tuple[Tensor, ...]]


@dataclass(frozen=True)
class Gradient:
    """Pure, with every changing number in a tensor."""

    read_controlled: Reader
    read_references: Reader
    factors: Factors
    tokens: Tensor | None
    """1 at the subject's places in the guide's prompt. Without it the mask covers everything."""
    mask_threshold: float

    def __call__(
        self,
        x: Tensor,
        timestep: Tensor,
        references: Tensor,
        means: Tensor,
        axes: Tensor,
        attention: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The energy's gradient, the attention to the subject with this step's added, the mask.

        `references` is [pictures, 1 or 2, ...]: the guide and, for appearance, the sibling.
        """
        kinds = references.shape[1]
        seen = self.read_references(references.flatten(0, 1), timestep)
        guide, sibling = seen.keys[:, ::kinds], seen.keys[:, 1::2] if kinds == 2 else None
        if self.tokens is None:
            mask = guide.new_ones(guide.shape[1:3])
        else:
            queries, text = seen.cross_queries[:, ::kinds], seen.cross_keys[:, ::kinds]
            attention = attention + token_attention(queries, text, seen.heads, self.tokens)
            mask = (stretched(attention, dim=1) > self.mask_threshold).float()

        with torch.enable_grad():
            x = x.detach().requires_grad_()
            keys = self.read_controlled(x, timestep).keys
            total = energy(keys, guide, sibling, mask, Components(means, axes), self.factors)
            (slope,) = torch.autograd.grad(total, keys)
            # Slopes are so small that a float16 network would lose them on the way back.
            scale = slope.abs().amax((0, 2, 3), keepdim=True).clamp(min=1e-30)
            (gradient,) = torch.autograd.grad(keys, x, slope / scale)
        return gradient * scale.view(-1, 1, 1, 1), attention, mask.unflatten(1, seen.grid)


class Captured:
    """A function as a CUDA graph, since launching its kernels takes longer than running them.

    The first call is not captured, so its inputs may have other shapes than later ones.
    """

    def __init__(self, function: Function, streams: CudaStreams) -> None:
        self._function: Any = function
        self._streams = streams
        self._inputs: list[Tensor] = []
        self._replay: Callable[[], Any] | None = None

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if not self._inputs:
            outputs: tuple[Tensor, ...] = self._function(*inputs)
            self._inputs = list(inputs)
            return outputs
        if self._replay is None:
            self._inputs = [tensor.clone() for tensor in inputs]
            self._replay = self._streams.record(lambda: self._function(*self._inputs))
        for kept, tensor in zip(self._inputs, inputs, strict=True):
            kept.copy_(tensor)
        return tuple(output.clone() for output in self._replay())

    def close(self) -> None:
        self._replay = None
