"""One whole guided step: ControlNets, the denoiser under each condition, and their mixture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from diffusion.networks.controlnet import ControlNetwork
from diffusion.networks.denoising import DenoisingNetwork, widen
from diffusion.runtime.steps import Tensors
from diffusion.runtime.streams import Streams


class Steering(NamedTuple):
    network: ControlNetwork
    pools_residuals: bool


@dataclass(frozen=True)
class GuidedStep:
    """A `StepFunction`. Its fields are structure only; every number arrives in a tensor.

    `scalars` are the timestep and the three `Scalings`. `fixed` holds the step's own tensors,
    the denoiser's prepared ones, and then those of each ControlNet.
    """

    network: DenoisingNetwork
    controls: tuple[Steering, ...]
    dtype: torch.dtype
    streams: Streams

    def __call__(self, x: Tensor, scalars: Tensor, fixed: Tensors) -> Tensor:
        own, prepared, *controls_prepared = fixed
        timestep = scalars[:, 0]
        c_in, c_skip, c_out = scalars[:, 1:, None, None, None].unbind(1)
        x = x.movedim(1, -1)
        h = (c_in * x).to(self.dtype).contiguous()

        started = [
            self.streams.beside(lane, partial(_residuals, control, h, timestep, tensors))
            for lane, (control, tensors) in enumerate(
                zip(self.controls, controls_prepared, strict=True)
            )
        ]
        steer = {"steer": partial(_steer, started, own["scales"])} if started else {}
        if "extra_channels" in own:
            h = torch.cat([h, own["extra_channels"]], dim=-1)
        predictions: Tensor = self.network(h, timestep, prepared, **steer)

        predictions = predictions.unflatten(0, (len(x), -1))
        denoised = torch.addcmul((c_skip * x)[:, None], c_out[:, None], predictions)
        return (denoised * own["mix"]).sum(1).movedim(-1, 1).contiguous()


def _residuals(
    control: Steering, x: Tensor, timestep: Tensor, prepared: dict[str, Tensor]
) -> list[Tensor]:
    residuals: list[Tensor] = control.network(x, timestep, prepared)
    if control.pools_residuals:
        return [residual.mean((1, 2), keepdim=True) for residual in residuals]
    return residuals


def _steer(
    started: list[Callable[[], list[Tensor]]], scales: Tensor, skips: list[Tensor]
) -> list[Tensor]:
    """`scales` is [rows, controls, residuals]; it is 0 where a control leaves a row alone."""
    rows = len(scales)
    for join, factors in zip(started, scales[..., None, None, None].unbind(1), strict=True):
        skips = [
            torch.addcmul(widen(skip, rows), widen(residual, rows), factor)
            for skip, residual, factor in zip(skips, join(), factors.unbind(1), strict=True)
        ]
    return skips
