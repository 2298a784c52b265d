"""Reading a UNet's attention features, and running no more of it than they need."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor

from diffusion.conditioning import Condition, Conditioning
from diffusion.control.freecontrol.basis import FreeControlBasis
from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.networks.denoising import Prepared
from diffusion.networks.unet import UNet, UNetConfig
from diffusion.networks.unet_blocks import AttentionFeatures
from diffusion.resize import fit_batch
from diffusion.runtime.engine import Engine
from diffusion.sampling.fitting import fitted
from diffusion.sampling.rows import context_rows, label_rows
from diffusion.sampling.terms import terms_of


class Taps(NamedTuple):
    """The decoder's deepest level that has attention, where features say most about meaning."""

    blocks: range
    layers: int
    channels: int


def taps_of(model: Model) -> Taps:
    config, first = model.recipe.config, 0
    if isinstance(config, UNetConfig):
        for width, depths in zip(reversed(config.widths), config.decoder_depths, strict=True):
            if any(depths):
                return Taps(range(first, first + len(depths)), sum(depths), width)
            first += len(depths)
    raise DiffusionError(
        f"FreeControl needs a UNet with attention in its decoder, which {model.recipe.source.name} "
        "is not. Use a Stable Diffusion checkpoint."
    )


def check_basis(model: Model, basis: FreeControlBasis) -> None:
    _, *sizes = taps_of(model)
    if basis.family_name != model.family.name or list(basis.means.shape[1:]) != sizes:
        raise DiffusionError(
            f"The basis comes from {basis.model_name} ({basis.family_name}), and does not fit "
            f"{model.recipe.source.name} ({model.family.name}). Analyse with that model."
        )


@dataclass(frozen=True)
class Reader:
    """Gives float32 features with a leading axis of layers. Call it on the device's thread."""

    network: UNet
    blocks: range
    dtype: torch.dtype
    prepared: Prepared
    extra_channels: Tensor | None

    def __call__(self, x: Tensor, timestep: Tensor) -> AttentionFeatures:
        """`x` is as the network takes it, [rows, channels, height, width]. All share one time."""
        x = x.movedim(1, -1).to(self.dtype).contiguous()
        if self.extra_channels is not None:
            x = torch.cat([x, self.extra_channels], -1)
        _, layers = self.network.inspect(
            x, timestep.expand(len(x)), self.prepared, taps=self.blocks, finish=False
        )
        keys, queries, text, heads, grids = zip(*layers, strict=True)
        return AttentionFeatures(_stack(keys), _stack(queries), _stack(text), heads[0], grids[0])


def _stack(layers: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(layers)).float()


@dataclass(frozen=True)
class Probe:
    engine: Engine
    model: Model
    network: UNet

    def reader(self, conditions: Sequence[Condition], shape: Sequence[int]) -> Reader:
        """For a latent's shape. It has a row for each picture under each condition."""
        sides = [(Conditioning(tuple(conditions)), 1.0)]
        terms = terms_of(fitted(sides, self.model, Latent(torch.zeros(tuple(shape)))), shape)
        dtype = self.engine.dtype(self.model.recipe)

        def uploaded(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else self.engine.upload(tensor.contiguous(), dtype)

        context = uploaded(context_rows(self.model, terms, shape[0]))
        label = uploaded(label_rows(self.model, terms, shape))
        extras = [
            fit_batch(extra, shape[0]).movedim(1, -1)
            for term in terms
            if (extra := term.condition.extra_channels) is not None
        ]
        return Reader(
            self.network,
            taps_of(self.model).blocks,
            dtype,
            self.engine.call(self.network.prepare, context, label),
            uploaded(torch.stack(extras, 1).flatten(0, 1) if extras else None),
        )

    def network_input(self, x: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        """A noisy latent and its level, as a `Reader` takes them."""
        levels = self.model.levels
        return x * levels.scalings(sigma).c_in, x.new_full((1,), levels.timestep(sigma))


@contextmanager
def probing(engine: Engine, model: Model) -> Iterator[Probe]:
    """Enter this before `guided`: jobs that lease in one order cannot wait for each other."""
    taps_of(model)
    if model.reuse:
        raise DiffusionError(
            "FreeControl denoises several latents in turn, so ReuseFeatures would mix their "
            "features. Link the model from before that node."
        )
    with engine.lease(model.recipe, plain=True) as network:
        yield Probe(engine, model, cast(UNet, network))


def main_condition(conditioning: Conditioning) -> Condition:
    """The prompt that speaks for the whole picture."""
    return min(conditioning.conditions, key=lambda c: (c.area is not None, c.mask is not None))
