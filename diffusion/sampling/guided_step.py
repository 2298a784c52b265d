"""One whole guided step: ControlNets, the denoiser under each condition, and their mixture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffusion.networks.denoising import DenoisingNetwork
from diffusion.networks.variations import Call, Chain, Variation
from diffusion.runtime.steps import Tensors


@dataclass(frozen=True)
class GuidedStep:
    """A `StepFunction`. Its fields are structure only; every number arrives in a tensor.

    `scalars` are the timestep and the three `Scalings`. `fixed` holds the step's own tensors,
    the denoiser's prepared ones, and then those of each variation. Its own `mix` is [pictures,
    conditions, height, width, mixtures, 1]; the result has each mixture's channels in turn.
    """

    network: DenoisingNetwork
    variations: tuple[Variation, ...]
    dtype: torch.dtype

    def __call__(self, x: Tensor, scalars: Tensor, fixed: Tensors) -> Tensor:
        c_in, c_skip, c_out = scalars[:, 1:, None, None, None].unbind(1)
        x = x.movedim(1, -1)
        predictions, *kept = self._predict((c_in * x).to(self.dtype).contiguous(), scalars, fixed)

        predictions = predictions.unflatten(0, (len(x), -1))
        denoised = torch.addcmul((c_skip * x)[:, None], c_out[:, None], predictions)
        mixed = (denoised[..., None, :] * fixed[0]["mix"]).sum(1).flatten(-2).movedim(-1, 1)
        return torch.cat([mixed, *kept], dim=1) if kept else mixed.contiguous()

    def _predict(self, h: Tensor, scalars: Tensor, fixed: Tensors) -> tuple[Tensor, ...]:
        """Every row's prediction, and any further channels for the result."""
        call = Call(h, scalars[:, 0])
        varied = [self._variation(call, fixed)] if self.variations else []
        return (self.network(self._input(h, fixed), call.timestep, fixed[1], *varied),)

    def _variation(self, call: Call, fixed: Tensors) -> Variation:
        pairs = zip(self.variations, fixed[2:], strict=True)
        return Chain([variation.bound(tensors, call) for variation, tensors in pairs])

    def _input(self, h: Tensor, fixed: Tensors) -> Tensor:
        extra = fixed[0].get("extra_channels")
        return h if extra is None else torch.cat([h, extra], dim=-1)
