"""A guided denoiser for one job. It prepares each combination of conditions once."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from diffusion.conditioning import Area, Control, Window
from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.models import ControlNet, Model
from diffusion.networks.denoising import Prepared
from diffusion.networks.unet import UNetConfig
from diffusion.recipe import Recipe
from diffusion.resize import fit_batch, resize
from diffusion.runtime.engine import Engine
from diffusion.runtime.steps import Program, Step
from diffusion.sampling.guided_step import GuidedStep, Steering
from diffusion.sampling.rows import context_rows, label_rows
from diffusion.sampling.terms import Side, Term, cells, cfg_sides, mixtures, terms_of
from diffusion.weights.controlnets import attach

__all__ = ["Side", "cfg_sides", "guided"]

Network = TypeVar("Network", bound=nn.Module)
Active = tuple[tuple[Term, tuple[Control, ...]], ...]
"""The terms that count at some sigma, each with the controls that do."""


class _Pass(NamedTuple):
    area: Area
    program: Program


@contextmanager
def guided(
    engine: Engine, model: Model, sides: Sequence[Side], shape: Sequence[int]
) -> Iterator[Callable[[Tensor, float], Tensor]]:
    """A function from a noisy latent on the device and its sigma to the denoised latent."""
    with ExitStack() as leases:
        denoiser = _Denoiser(engine, model, terms_of(sides, shape), shape, leases)
        with engine.batcher.enrolled():
            yield denoiser


class _Denoiser:
    def __init__(
        self,
        engine: Engine,
        model: Model,
        terms: list[Term],
        shape: Sequence[int],
        leases: ExitStack,
    ) -> None:
        self._engine, self._model, self._terms, self._shape = engine, model, terms, shape
        self._dtype = engine.dtype(model.recipe)
        self._leases = leases
        self._networks: dict[Recipe[Any], Any] = {}
        self._passes: dict[Active, list[_Pass]] = {}
        self._network = self._leased(model.recipe)

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        active = tuple(
            (term, tuple(each for each in term.condition.controls if self._steers(each, sigma)))
            for term in self._terms
            if self._is_open(term.condition.window, sigma)
        )
        if active not in self._passes:
            self._passes[active] = self._plan(active)
        passes, levels = self._passes[active], self._model.levels
        scalars = (levels.timestep(sigma), *levels.scalings(sigma))
        if len(passes) == 1 and passes[0].program.shape == x.shape:
            return self._engine.batcher.step(Step(passes[0].program, x, scalars))
        denoised = torch.zeros_like(x)
        for area, program in passes:
            step = Step(program, x[cells(area)], scalars)
            denoised[cells(area)] += self._engine.batcher.step(step)
        return denoised

    def _steers(self, control: Control, sigma: float) -> bool:
        return control.strength != 0 and self._is_open(control.window, sigma)

    def _is_open(self, window: Window, sigma: float) -> bool:
        levels = self._model.levels
        return levels.sigma_at(window.end) <= sigma <= levels.sigma_at(window.start)

    def _leased(self, recipe: Recipe[Network]) -> Network:
        if recipe not in self._networks:
            self._networks[recipe] = self._leases.enter_context(self._engine.lease(recipe))
        network: Network = self._networks[recipe]
        return network

    def _plan(self, active: Active) -> list[_Pass]:
        """Terms that look at the same input share a pass, as rows of one batch."""
        factors = mixtures([term for term, _ in active], self._shape)
        lengths = [term.condition.context.shape[1] for term, _ in active]
        repeats_cheaply = math.lcm(*lengths) <= 3 * max(lengths, default=1)
        groups: defaultdict[Hashable, dict[Term, tuple[Control, ...]]] = defaultdict(dict)
        for (term, controls), length in zip(active, lengths, strict=True):
            key = (term.area, id(term.condition.extra_channels), repeats_cheaply or length)
            groups[key][term] = controls
        return [self._pass(group, factors) for group in groups.values()]

    def _pass(self, group: dict[Term, tuple[Control, ...]], factors: dict[Term, Tensor]) -> _Pass:
        terms = list(group)
        area, (pictures, channels, *_) = terms[0].area, self._shape
        context = self._upload(context_rows(self._model, terms, pictures))
        label = label_rows(self._model, terms, self._shape)
        label = None if label is None else self._upload(label)

        mix = torch.stack([factors[term] for term in terms], dim=1)[..., None]
        own = {"mix": self._engine.upload(mix)}
        if (extra := terms[0].condition.extra_channels) is not None:
            extra = fit_batch(extra, pictures)[cells(area)]
            own["extra_channels"] = self._upload(extra.movedim(1, -1))
        self._check_channels(channels, 0 if extra is None else extra.shape[1])
        fixed = [own, self._engine.call(self._network.prepare, context, label)]

        steerings = []
        scales = self._control_scales(list(group.values()))
        for net, hint in scales:
            network = self._leased(attach(net, self._model).recipe)
            steerings.append(Steering(network, net.pools_residuals))
            hint = self._upload(_fit_hint(hint, pictures, area))
            prepared: Prepared = self._engine.call(network.prepare, hint, context, label)
            fixed.append(prepared)
        if scales:
            stacked = torch.stack(list(scales.values()), dim=1)
            own["scales"] = self._upload(stacked.repeat(pictures, 1, 1))

        function = GuidedStep(self._network, tuple(steerings), self._dtype, self._engine.streams)
        shape = (pictures, channels, area.height, area.width)
        return _Pass(area, Program(function, shape, fixed))

    def _upload(self, tensor: Tensor) -> Tensor:
        dtype = self._dtype if tensor.is_floating_point() else None
        return self._engine.upload(tensor.contiguous(), dtype)

    def _control_scales(
        self, rows: list[tuple[Control, ...]]
    ) -> dict[tuple[ControlNet, Tensor], Tensor]:
        """For each network and hint, the factor of each residual under each condition."""
        scales: dict[tuple[ControlNet, Tensor], Tensor] = {}
        for row, controls in enumerate(rows):
            for control in controls:
                factors = self._residual_factors(control)
                empty = torch.zeros(len(rows), len(factors))
                scales.setdefault((control.net, control.hint), empty)[row] += factors
        return scales

    def _residual_factors(self, control: Control) -> Tensor:
        model, net = self._model, control.net
        config = model.recipe.config
        if net.family != model.family or not isinstance(config, UNetConfig):
            raise DiffusionError(
                f"{net.recipe.source.name} is a ControlNet for {net.family.name}, but "
                f"{model.recipe.source.name} is {model.family.name}. Use models of one family."
            )
        count = len(config.skip_widths) + 1
        layer_scales = control.layer_scales or (1.0,) * count
        if len(layer_scales) != count:
            raise DiffusionError(
                f"{net.recipe.source.name} has {count} layers, but {len(layer_scales)} layer "
                "scales were given. Give one for each layer, the middle block's last."
            )
        return control.strength * torch.tensor(layer_scales)

    def _check_channels(self, channels: int, extra: int) -> None:
        config = self._model.recipe.config
        if isinstance(config, UNetConfig) and config.in_channels != channels + extra:
            raise DiffusionError(
                f"{self._model.recipe.source.name} takes {config.in_channels} channels, but the "
                f"latent and conditioning have {channels + extra}. Use a latent made for it."
            )


def _fit_hint(hint: Tensor, pictures: int, area: Area) -> Tensor:
    size = (area.height * CELL, area.width * CELL)
    if hint.shape[1:3] != size:
        hint = resize(hint.movedim(-1, 1), *size, "nearest-exact", crop=True).movedim(1, -1)
    return fit_batch(hint, pictures)
