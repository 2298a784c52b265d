"""How the outputs of ControlNets and adapters enter the UNet."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

from diffusion.networks.controlnet import ControlNetwork
from diffusion.networks.denoising import Prepared, widen
from diffusion.networks.variations import Call, Variation, masked, resized_like
from diffusion.runtime.streams import Streams


@dataclass(frozen=True)
class Steering(Variation):
    """A ControlNet, which runs beside the UNet's encoder.

    Besides the network's prepared tensors there are `scales` [rows, residuals], which are 0 where
    it leaves a row alone, and perhaps a `mask`.
    """

    network: ControlNetwork
    pools_residuals: bool
    streams: Streams
    lane: int
    residuals: Callable[[], list[Tensor]] = field(default=list, compare=False)

    def bound(self, tensors: Prepared, call: Call) -> Self:
        started = self.streams.beside(self.lane, partial(self._run, tensors, call))
        return replace(self, tensors=tensors, residuals=started)

    def _run(self, tensors: Prepared, call: Call) -> list[Tensor]:
        residuals: list[Tensor] = self.network(call.x, call.timestep, tensors, call.depth)
        if self.pools_residuals:
            residuals = [each.mean((1, 2), keepdim=True).expand_as(each) for each in residuals]
        if "mask" in tensors:
            return [masked(residual, tensors["mask"]) for residual in residuals]
        return residuals

    def steer(self, skips: list[Tensor]) -> list[Tensor]:
        scales = self.tensors["scales"][..., None, None, None]
        rows = len(scales)
        return [
            torch.addcmul(widen(skip, rows), widen(resized_like(residual, skip), rows), scale)
            for skip, residual, scale in zip(
                skips, self.residuals(), scales.unbind(1), strict=False
            )
        ]


@dataclass(frozen=True)
class Features(Variation):
    """An adapter's features, already scaled for each row, under the numbers of their blocks."""

    def leave(self, number: int, h: Tensor) -> Tensor:
        if (feature := self.tensors.get(str(number))) is None:
            return h
        return widen(h, len(feature)) + resized_like(feature, h)
