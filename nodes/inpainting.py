"""Repainting a part of a picture."""

from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.autoencoding import encode
from diffusion.latent import CELL, Latent
from diffusion.models import Vae
from diffusion.resize import fit_batch, resize_mask
from graph import Range, node

from .context import Context
from .ports import Image, Mask


@node("SetLatentNoiseMask")
def set_latent_noise_mask(samples: Latent, mask: Mask) -> Latent:
    """Have samplers repaint only the masked part, starting from what is there."""
    return replace(samples, noise_mask=mask.reshape(-1, *mask.shape[-2:]))


@node("VAEEncodeForInpaint")
def vae_encode_for_inpaint(
    context: Context,
    pixels: Image,
    vae: Vae,
    mask: Mask,
    grow_mask_by: Annotated[int, Range(0, 64), "Also repaint a rim half this wide."] = 6,
) -> Latent:
    """Erase the masked part and encode the rest, for a sampler at denoise 1."""
    pixels, mask = _trimmed(pixels, mask)
    hole = mask.round()
    grown = hole
    if grow_mask_by:
        for window in ((grow_mask_by, 1), (1, grow_mask_by)):
            padding = [side // 2 for side in window]
            grown = functional.max_pool2d(grown, window, stride=1, padding=padding)
        grown = grown[:, : hole.shape[1], : hole.shape[2]]
    return Latent(encode(context.engine, vae, _erased(pixels, hole)), grown, hole_is_blank=True)


def _trimmed(pixels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The centre that a VAE encodes, of the picture and of the mask stretched over it."""
    mask = resize_mask(mask, *pixels.shape[1:3])[:, 0]
    return pixels[_encoded_part(pixels)], mask[_encoded_part(pixels)]


def _encoded_part(pixels: Tensor) -> tuple[slice, ...]:
    sides = pixels.shape[1:3]
    if min(sides) < CELL:
        raise ValueError(f"The picture is too small: use {CELL}x{CELL} pixels or more.")
    return (slice(None), *(slice(n % CELL // 2, n % CELL // 2 + n - n % CELL) for n in sides))


def _erased(pixels: Tensor, mask: Tensor) -> Tensor:
    return torch.where(fit_batch(mask, len(pixels))[..., None] > 0.5, 0.5, pixels)
