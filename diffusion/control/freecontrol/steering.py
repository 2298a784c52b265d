"""Sampling under a guide: after each DDIM step comes one down the gradient."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor

from diffusion.conditioning import Conditioning
from diffusion.control.freecontrol.analysis import guided_steps
from diffusion.control.freecontrol.basis import FreeControlBasis
from diffusion.control.freecontrol.energy import Factors
from diffusion.control.freecontrol.gradient import Captured, Function, Gradient
from diffusion.control.freecontrol.guide import FreeControlGuide, subject_places
from diffusion.control.freecontrol.probe import Probe, check_basis, main_condition, probing
from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.networks.denoising import widen
from diffusion.runtime.engine import Engine
from diffusion.runtime.streams import CudaStreams
from diffusion.sampling import schedulers
from diffusion.sampling.noise import StepNoise
from diffusion.sampling.samplers import Sampler
from diffusion.sampling.solvers import Denoiser, Step, Steps, ddim_original


@dataclass(frozen=True)
class Settings:
    subject: str = ""
    weight: float = 600.0
    factors: Factors = field(default_factory=Factors)
    mask_threshold: float = 0.3
    warm_up: float = 0.05
    end: float = 0.6
    """Like `warm_up`, a share of the steps."""


def descended(step: Step, gradient: Tensor, sigma: float, target: float) -> Step:
    """`gradient` is with respect to the network's input, before the step from `sigma`."""
    return step._replace(x=step.x.sub(gradient, alpha=target * sigma / math.hypot(sigma, 1)))


class Steering:
    """One job: give its `sampler`, `sigmas` and `latent` to `sample`, then read `mask`."""

    def __init__(
        self,
        probe: Probe,
        basis: FreeControlBasis,
        guide: FreeControlGuide,
        positive: Conditioning,
        settings: Settings,
        copies: int,
        cleanup: ExitStack,
    ) -> None:
        self._probe, self._basis, self._guide, self._settings = probe, basis, guide, settings
        self.sigmas = schedulers.ddim_original(probe.model.levels, basis.steps)
        self._count = guided_steps(self.sigmas, settings.end)
        if self._count > len(basis):
            raise DiffusionError(
                f"`end` {settings.end:g} guides {self._count} steps, but the basis covers "
                f"{len(basis)}. Lower it, or raise `end` in the analysis."
            )
        self.sampler = Sampler(self._solve, unit_start=True)
        guides, *shape = guide.trajectory.latents.shape[1:]
        self.latent = Latent(torch.zeros(guides * copies, *shape))
        self.mask = torch.ones(guides * copies, 1, 1)
        """On the device: where the latest guided step followed the guide."""
        self._has_sibling = settings.factors.appearance > 0
        self._gradient = self._prepare(positive, cleanup)

    def _prepare(self, positive: Conditioning, cleanup: ExitStack) -> Function:
        probe, settings, shape = self._probe, self._settings, self.latent.samples.shape
        own = main_condition(positive)
        references = [self._guide.condition, own] if self._has_sibling else [self._guide.condition]
        tokens = None
        places = subject_places(self._guide.prompt, settings.subject)
        if places and settings.mask_threshold:
            tokens = torch.zeros(math.lcm(*(each.context.shape[1] for each in references)))
            tokens = probe.engine.upload(tokens.index_fill(0, torch.tensor(places), 1))
        gradient = Gradient(
            probe.reader([own], shape),
            probe.reader(references, shape),
            settings.factors,
            tokens,
            settings.mask_threshold,
        )
        if not isinstance(streams := probe.engine.streams, CudaStreams):
            return gradient
        captured = Captured(gradient, streams)
        cleanup.callback(probe.engine.call, captured.close)
        return captured

    def _solve(
        self, denoise: Denoiser, x: Tensor, sigmas: Sequence[float], noise: StepNoise
    ) -> Steps:
        engine, settings = self._probe.engine, self._settings
        rise = settings.warm_up * (len(sigmas) - 1)
        # The sibling starts from the same noise, goes unguided, and lends its appearance.
        sibling, attention = x, x.new_zeros(())
        for index, (sigma, target) in enumerate(pairwise(sigmas[: self._count + 1])):
            guide = widen(engine.upload(self._guide.trajectory.at(sigma)), len(x))
            references = torch.stack([guide, sibling] if self._has_sibling else [guide], 1)
            gradient, attention, self.mask = engine.call(
                self._gradient,
                *self._probe.network_input(x, sigma),
                self._probe.network_input(references, sigma)[0],
                *map(engine.upload, self._basis[index]),
                attention,
            )
            step = next(ddim_original(denoise, x, (sigma, target), noise))
            if self._has_sibling and index + 1 < self._count:
                sibling = next(ddim_original(denoise, sibling, (sigma, target), noise)).x
            weight = settings.weight * (min(index / rise, 1) if rise else 1)
            step = descended(step, weight * gradient, sigma, target)
            x = step.x
            yield step
        if attention.isfinite().all() and not self.mask.flatten(1).any(1).all():
            raise DiffusionError(
                f"No part of the guide stands out as {settings.subject!r}, so the mask is empty. "
                "Lower `mask_threshold`, or leave `subject` empty to follow the whole picture."
            )
        if sigmas[self._count] > 0:
            yield from ddim_original(denoise, x, sigmas[self._count :], noise)


@contextmanager
def steering(
    engine: Engine,
    model: Model,
    basis: FreeControlBasis,
    guide: FreeControlGuide,
    positive: Conditioning,
    settings: Settings,
    copies: int = 1,
) -> Iterator[Steering]:
    """`copies` pictures follow each picture of the guide."""
    check_basis(model, basis)
    with probing(engine, model) as probe, ExitStack() as cleanup:
        yield Steering(probe, basis, guide, positive, settings, copies, cleanup)
