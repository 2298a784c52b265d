"""Completing conditions with what only the sampler knows: the model and the latent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from diffusion.conditioning import Area, Condition, Conditioning
from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.networks.unet import UNetConfig
from diffusion.resize import fit_batch, resize, resize_mask
from diffusion.sampling.terms import Side

_GREY = (0.8223, -0.6876, 0.6364, 0.1380)
"""A mid-grey picture's channels, in the denoiser's units."""
_SMALLEST_BOUNDS = 8


@dataclass(frozen=True, eq=False)
class OpenCondition(Condition):
    """A condition whose area or extra channels wait for a sampler."""

    placement: Callable[[int, int], Area] | None = None
    """Gives the area from the latent's height and width."""
    source: Latent | None = None
    """The picture that an inpainting or editing model is shown."""

    @classmethod
    def of(cls, condition: Condition) -> Self:
        return cls(**vars(condition))


def fitted(sides: Sequence[Side], model: Model, latent: Latent) -> list[Side]:
    if not all(conditioning.conditions for conditioning, _ in sides):
        raise DiffusionError("A conditioning is empty. Connect it to an encoded prompt.")

    # Conditions run in one batch only if they share the very tensors, hence the caches.
    @cache
    def own(batch: Tensor) -> Tensor:
        """Pictures that were taken from a batch keep their own hints and masks."""
        indices, among = latent.batch_indices, latent.drawn_among
        if not (indices and among) or len(batch) in (1, len(indices)):
            return batch
        return batch[[index % len(batch) for index in indices]]

    def own_mask(mask: Tensor | None) -> Tensor | None:
        return None if mask is None else own(mask)

    @cache
    def channels(source: Latent | None) -> Tensor | None:
        if source:
            source = Latent(own(source.samples), own_mask(source.noise_mask))
        return _extra_channels(model, latent, source)

    def fit(condition: OpenCondition) -> Condition:
        area, extra = condition.area, condition.extra_channels
        if condition.placement:
            area = condition.placement(*latent.samples.shape[2:])
        extra = channels(condition.source) if extra is None else extra
        controls = tuple(
            replace(each, hint=own(each.hint), mask=own_mask(each.mask))
            for each in condition.controls
        )
        mask = own_mask(condition.mask)
        return replace(condition, area=area, extra_channels=extra, controls=controls, mask=mask)

    return [
        (Conditioning(tuple(map(fit, map(OpenCondition.of, side.conditions)))), coefficient)
        for side, coefficient in sides
    ]


def proportional_area(shares: tuple[float, float, float, float], height: int, width: int) -> Area:
    """`shares` of the latent are in `Area`'s order."""
    top, left, rows, columns = (
        round(share * side) for share, side in zip(shares, (height, width) * 2, strict=True)
    )
    return Area(top, left, max(rows, 1), max(columns, 1))


def mask_bounds(mask: Tensor, height: int, width: int) -> Area:
    """The rectangle around all that a mask covers."""
    places = resize_mask(mask, height, width).nonzero()[:, 2:]
    if not len(places):
        return Area(0, 0, _SMALLEST_BOUNDS, _SMALLEST_BOUNDS)
    corner = places.amin(0)
    size = (places.amax(0) - corner + 1).clamp(min=_SMALLEST_BOUNDS)
    return Area(*corner.tolist(), *size.tolist())


def _extra_channels(model: Model, latent: Latent, source: Latent | None) -> Tensor | None:
    config = model.recipe.config
    if not isinstance(config, UNetConfig):
        return None
    batch, channels, height, width = latent.samples.shape

    def like_latent(x: Tensor) -> Tensor:
        return fit_batch(resize(x, height, width, "bilinear", crop=True), batch)

    if config.in_channels == 2 * channels:  # InstructPix2Pix was trained on unscaled latents.
        return like_latent(source.samples) if source else torch.zeros_like(latent.samples)
    if config.in_channels != 2 * channels + 1:
        return None
    source = source or latent
    if source.noise_mask is None:  # The whole picture is a hole.
        return torch.tensor((1.0, *_GREY)).view(1, -1, 1, 1).expand(batch, -1, height, width)
    mask = source.noise_mask[:, None]
    mask = like_latent(resize_mask(mask, height, width) if source is latent else mask).round()
    return torch.cat([mask, like_latent(source.samples) * model.family.latent_scale], dim=1)
