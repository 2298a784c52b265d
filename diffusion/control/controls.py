"""From the controls on a job's conditions to variations of its UNet."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffusion.conditioning import Area, Control
from diffusion.control.hints import fit_hint, fit_mask
from diffusion.control.residuals import Features, Steering
from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.models import ControlNet, Model
from diffusion.networks.denoising import widen
from diffusion.networks.t2i_adapter import AdapterConfig
from diffusion.networks.unet import UNetConfig
from diffusion.networks.unicontrol import UniControlConfig
from diffusion.networks.variations import Variation, masked
from diffusion.recipe import Recipe
from diffusion.resize import fit_batch
from diffusion.runtime.engine import Engine
from diffusion.weights.controlnets import attach


class _Use(NamedTuple):
    """Controls that agree in these share one run of their network."""

    net: ControlNet
    hint: Tensor
    mask: Tensor | None


class Controls:
    def __init__(
        self, engine: Engine, model: Model, pictures: int, leased: Callable[[Recipe[Any]], Any]
    ) -> None:
        self._engine, self._model, self._pictures, self._leased = engine, model, pictures, leased
        self._dtype = engine.dtype(model.recipe)
        self._features: dict[tuple[_Use, Area], list[Tensor]] = {}

    def variations(
        self, rows: Sequence[Sequence[Control]], area: Area, context: Tensor, label: Tensor | None
    ) -> list[Variation]:
        """`rows` has the controls of each condition of a pass."""
        variations: list[Variation] = []
        for lane, (use, scales) in enumerate(self._scales(rows).items()):
            scales = self._upload(scales.repeat(self._pictures, 1))
            if isinstance(config := use.net.recipe.config, AdapterConfig):
                variations.append(self._adapter(use, config, area, scales))
                continue
            network = self._network(use.net)
            hint = self._hint(use, area, CELL)
            tensors = self._engine.call(network.prepare, hint, context, label, use.net.task)
            tensors["scales"] = scales
            if use.mask is not None:
                tensors["mask"] = self._upload(fit_mask(use.mask, self._pictures, area))
            pools, streams = use.net.pools_residuals, self._engine.streams
            variations.append(Steering(network, pools, streams, lane, tensors=tensors))
        return variations

    def _network(self, net: ControlNet) -> Any:
        """A job holds all its controls at once, so it could never have its turn with a second
        patching of one file. A Control-LoRA's patches follow the model's, and cannot differ."""
        recipe = attach(net, self._model).recipe
        return self._leased(recipe.unshared() if net.recipe.patches else recipe)

    def _adapter(self, use: _Use, config: AdapterConfig, area: Area, scales: Tensor) -> Features:
        if (use, area) not in self._features:
            hint = self._hint(use, area, config.patch)
            features = self._engine.call(self._network(use.net), hint)
            if use.mask is not None:
                mask = self._upload(fit_mask(use.mask, self._pictures, area))
                features = [masked(feature, mask) for feature in features]
            self._features[use, area] = features
        layers = zip(config.places, self._features[use, area], scales.T, strict=True)
        return Features(
            tensors={
                str(place): widen(feature, len(scale)) * scale[:, None, None, None]
                for place, feature, scale in layers
            }
        )

    def _hint(self, use: _Use, area: Area, multiple: int) -> Tensor:
        height, width = (side * CELL + -side * CELL % multiple for side in area[2:])
        hint = fit_hint(use.hint, height, width, use.net.config.hint_channels)
        if hint.shape[-1] != (channels := use.net.config.hint_channels):
            raise DiffusionError(
                f"{use.net.recipe.source.name} takes hints of {channels} channels, but the image "
                f"has {use.hint.shape[-1]}. Give it the kind of hint that it was trained on."
            )
        return self._upload(fit_batch(hint, self._pictures))

    def _upload(self, tensor: Tensor) -> Tensor:
        return self._engine.upload(tensor.contiguous(), self._dtype)

    def _scales(self, rows: Sequence[Sequence[Control]]) -> dict[_Use, Tensor]:
        """The factor of each layer under each condition."""
        scales: dict[_Use, Tensor] = {}
        for row, controls in enumerate(rows):
            for control in controls:
                _check_fit(control.net, self._model)
                factors = control.strength * torch.tensor(
                    checked_scales(control.net, control.layer_scales)
                )
                use = _Use(control.net, control.hint, control.mask)
                scales.setdefault(use, torch.zeros(len(rows), len(factors)))[row] += factors
        return scales


def checked_scales(net: ControlNet, scales: tuple[float, ...] | None) -> tuple[float, ...]:
    """A factor for each of the network's layers: those given, or else ones."""
    if scales and len(scales) != net.layers:
        raise DiffusionError(
            f"{net.recipe.source.name} has {net.layers} layers, but {len(scales)} layer "
            "scales were given. Give one for each layer, the deepest last."
        )
    return scales or (1.0,) * net.layers


def _check_fit(net: ControlNet, model: Model) -> None:
    name, model_name, unet = net.recipe.source.name, model.recipe.source.name, model.recipe.config
    if net.family.name != model.family.name or not isinstance(unet, UNetConfig):
        raise DiffusionError(
            f"{name} is a ControlNet for {net.family.name}, but {model_name} is "
            f"{model.family.name}. Use models of one family."
        )
    config, widths = net.config, dict(enumerate(unet.output_widths))
    if isinstance(config, AdapterConfig):
        fits = tuple(map(widths.get, config.places)) == config.widths
    else:
        fits = config.unet.skip_widths == unet.skip_widths
    if not fits:
        raise DiffusionError(f"{name} is for a UNet with other layers than {model_name}.")
    if isinstance(config, UniControlConfig) and net.task is None:
        raise DiffusionError(f"{name} is a UniControl model. Give it a task with UniControlTask.")
