"""Completing conditions with what only the sampler knows: the model and the latent."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from diffusion.conditioning import Conditioning
from diffusion.errors import DiffusionError
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.networks.unet import UNetConfig
from diffusion.resize import fit_batch, resize_mask
from diffusion.sampling.guidance import Side

_GREY = (0.8223, -0.6876, 0.6364, 0.1380)
"""A mid-grey picture's channels, in the denoiser's units."""


def fitted(sides: Sequence[Side], model: Model, latent: Latent) -> list[Side]:
    if not all(conditioning.conditions for conditioning, _ in sides):
        raise DiffusionError("A conditioning is empty. Connect it to an encoded prompt.")
    config = model.recipe.config
    if not isinstance(config, UNetConfig) or config.in_channels != 2 * config.out_channels + 1:
        return list(sides)
    extra = _inpainting_channels(model, latent)
    return [
        (Conditioning(tuple(replace(c, extra_channels=extra) for c in side.conditions)), weight)
        for side, weight in sides
    ]


def _inpainting_channels(model: Model, latent: Latent) -> Tensor:
    """The mask, then the picture around it. Without a mask the whole picture is a hole."""
    batch, _, height, width = latent.samples.shape
    if latent.noise_mask is None:
        return torch.tensor((1.0, *_GREY)).view(1, -1, 1, 1).expand(batch, -1, height, width)
    mask = fit_batch(resize_mask(latent.noise_mask, height, width), batch).round()
    return torch.cat([mask, latent.samples * model.family.latent_scale], dim=1)
