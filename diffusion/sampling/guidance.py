"""A guided denoiser for one job. It prepares each combination of conditions once."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from diffusion.conditioning import Area, Conditioning, Control
from diffusion.control.controls import Controls
from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.models import Model
from diffusion.networks.unet import UNet, UNetConfig
from diffusion.networks.variations import Variation
from diffusion.recipe import Recipe
from diffusion.resize import fit_batch
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.runtime.steps import Program, Step
from diffusion.sampling.addons import Addon
from diffusion.sampling.guided_step import GuidedStep
from diffusion.sampling.reuse import Reuser, ReusingStep
from diffusion.sampling.rows import context_rows, label_rows
from diffusion.sampling.terms import Side, Term, cells, mixtures, terms_of

Network = TypeVar("Network", bound=nn.Module)

_VALUES_A_CELL = 9
"""The least that a UNet holds at once for each cell of each row, in multiples of its width."""


class _Active(NamedTuple):
    """What counts at some sigma."""

    terms: tuple[tuple[Term, tuple[Control, ...]], ...]
    addons: tuple[Addon, ...]


class _Pass(NamedTuple):
    area: Area
    program: Program
    run: Callable[[Step], Tensor]


def cfg_sides(positive: Conditioning, negative: Conditioning, cfg: float) -> list[Side]:
    """Classifier-free guidance. At 1, the negative side is never evaluated."""
    return [(positive, cfg), (negative, 1 - cfg)]


@contextmanager
def guided(
    engine: Engine,
    model: Model,
    sides: Sequence[Side],
    shape: Sequence[int],
    with_negative: bool = False,
) -> Iterator[Callable[[Tensor, float], Tensor]]:
    """A function from a noisy latent on the device and its sigma to the denoised latent.

    `with_negative` appends the channels of the last side's own prediction.
    """
    with ExitStack() as leases:
        yield _Denoiser(engine, model, sides, shape, with_negative, leases)


class _Denoiser:
    def __init__(
        self,
        engine: Engine,
        model: Model,
        sides: Sequence[Side],
        shape: Sequence[int],
        with_negative: bool,
        leases: ExitStack,
    ) -> None:
        self._engine, self._model, self._sides, self._shape = engine, model, sides, shape
        self._apart = [0] * bool(model.rescaling) + [len(sides) - 1] * with_negative
        """The sides whose own predictions are needed beside the guided one."""
        self._guided = terms_of(sides, shape, self._apart)
        self._dtype = engine.dtype(model.recipe)
        self._leases = leases
        self._networks: dict[Recipe[Any], Any] = {}
        self._passes: dict[_Active, list[_Pass]] = {}
        self._network = self._leased(model.recipe)
        self._run = leases.enter_context(engine.batcher.enrolled())
        self._controls = Controls(engine, model, shape[0], self._leased)

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        active = self._active(sigma)
        if active not in self._passes:
            self._passes[active] = self._plan(active)
        passes, levels, rescaling = self._passes[active], self._model.levels, self._model.rescaling
        scalars = (levels.timestep(sigma), *levels.scalings(sigma))
        if len(passes) == 1 and passes[0].program.shape == x.shape:
            denoised = passes[0].run(Step(passes[0].program, x, scalars))
        else:
            denoised = torch.zeros_like(x).repeat(1, 1 + len(self._apart), 1, 1)
            for area, program, run in passes:
                denoised[cells(area)] += run(Step(program, x[cells(area)], scalars))
        return _rescaled(denoised, x, sigma, rescaling) if rescaling else denoised

    @cached_property
    def _unguided(self) -> list[Term]:
        positive, *others = (conditioning for conditioning, _ in self._sides)
        sides = [(positive, 1.0), *((other, 0.0) for other in others)]
        return terms_of(sides, self._shape, self._apart)

    def _active(self, sigma: float) -> _Active:
        model, levels = self._model, self._model.levels

        def steers(control: Control) -> bool:
            return control.strength != 0 and control.window.holds(sigma, levels)

        terms = self._guided if model.guided_window.holds(sigma, levels) else self._unguided
        return _Active(
            tuple(
                (term, tuple(filter(steers, term.condition.controls)))
                for term in terms
                if term.condition.window.holds(sigma, levels)
            ),
            tuple(addon for addon in model.addons if addon.window.holds(sigma, levels)),
        )

    def _leased(self, recipe: Recipe[Network]) -> Network:
        if recipe not in self._networks:
            self._networks[recipe] = self._leases.enter_context(self._engine.lease(recipe))
        network: Network = self._networks[recipe]
        return network

    def _plan(self, active: _Active) -> list[_Pass]:
        """Terms that look at the same input share a pass, as rows of one batch."""
        terms = [term for term, _ in active.terms]
        factors = mixtures(terms, self._shape, self._apart)
        lengths = [term.condition.context.shape[1] for term in terms]
        repeats_cheaply = math.lcm(*lengths) <= 3 * max(lengths, default=1)
        groups: defaultdict[Hashable, dict[Term, tuple[Control, ...]]] = defaultdict(dict)
        for (term, controls), length in zip(active.terms, lengths, strict=True):
            key = (term.area, id(term.condition.extra_channels), repeats_cheaply or length)
            groups[key][term] = controls
        return [self._pass(group, factors, active.addons) for group in groups.values()]

    def _pass(
        self,
        group: dict[Term, tuple[Control, ...]],
        factors: dict[Term, Tensor],
        addons: Sequence[Addon],
    ) -> _Pass:
        terms = list(group)
        area, (pictures, channels, *_) = terms[0].area, self._shape
        self._check_room(pictures * len(terms), area)
        context = self._upload(context_rows(self._model, terms, pictures))
        label = label_rows(self._model, terms, self._shape)
        label = None if label is None else self._upload(label)

        mix = torch.stack([factors[term] for term in terms], dim=1)[..., None]
        own = {"mix": self._engine.upload(mix)}
        if (extra := terms[0].condition.extra_channels) is not None:
            extra = fit_batch(extra, pictures)[cells(area)]
            own["extra_channels"] = self._upload(extra.movedim(1, -1))
        self._check_channels(channels, 0 if extra is None else extra.shape[1])
        prepared = self._engine.call(self._network.prepare, context, label)

        variations = self._controls.variations(list(group.values()), area, context, label)
        sides = [term.side for term in terms]
        variations += [self._for_each_picture(addon.variation(sides)) for addon in addons]
        fixed = [own, prepared, *(variation.tensors for variation in variations)]
        structure = tuple(replace(variation, tensors={}) for variation in variations)

        function = GuidedStep(self._network, structure, self._dtype)
        run = self._run
        if (reuse := self._model.reuse) and isinstance(self._network, UNet):
            function = ReusingStep(self._network, structure, self._dtype, reuse.depth)
            run = Reuser(run, reuse.interval)
        shape = (pictures, channels, area.height, area.width)
        return _Pass(area, Program(function, shape, fixed), run)

    def _for_each_picture(self, variation: Variation) -> Variation:
        tensors = {
            name: torch.cat([self._upload(tensor)] * self._shape[0])
            for name, tensor in variation.tensors.items()
        }
        return replace(variation, tensors=tensors)

    def _upload(self, tensor: Tensor) -> Tensor:
        dtype = self._dtype if tensor.is_floating_point() else None
        return self._engine.upload(tensor.contiguous(), dtype)

    def _check_room(self, rows: int, area: Area) -> None:
        """Only CUDA reports a lack of memory in time. Elsewhere the process would be ended."""
        config, engine = self._model.recipe.config, self._engine
        if engine.device.type == "cuda" or not isinstance(config, UNetConfig):
            return
        values = _VALUES_A_CELL * config.widths[0] * rows * area.height * area.width
        if (needed := values * self._dtype.itemsize) > engine.hardware.memory:
            raise OutOfMemoryError(
                f"A step at {area.width * CELL}x{area.height * CELL} with a batch of "
                f"{self._shape[0]} needs over {needed / 1e9:.0f} GB, and this machine has "
                f"{engine.hardware.memory / 1e9:.0f}. Use a smaller picture or batch."
            )

    def _check_channels(self, channels: int, extra: int) -> None:
        config = self._model.recipe.config
        if isinstance(config, UNetConfig) and config.in_channels != channels + extra:
            raise DiffusionError(
                f"{self._model.recipe.source.name} takes {config.in_channels} channels, but the "
                f"latent and conditioning have {channels + extra}. Use a latent made for it."
            )


def _rescaled(denoised: Tensor, x: Tensor, sigma: float, share: float) -> Tensor:
    """Lin et al., 2023. `denoised` has the guided channels, then those of the positive side."""
    origin = x / (1 + sigma**2)  # A prediction's distance from here is in proportion to its v.
    guided, positive, *rest = denoised.split(x.shape[1], dim=1)
    guided, positive = guided - origin, positive - origin
    spread, wanted = (v.std((1, 2, 3), keepdim=True) for v in (guided, positive))
    return torch.cat([origin + guided * (1 + share * (wanted / spread - 1)), *rest], dim=1)
