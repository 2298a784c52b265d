"""Repainting a part of a picture."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.autoencoding import encode, encoded_part
from diffusion.conditioning import Conditioning
from diffusion.filters import fade_inwards, widen
from diffusion.latent import CELL, Latent
from diffusion.models import Model, Vae
from diffusion.pixels import lerp_by_mask
from diffusion.resize import fit_batch, mask_batch, resize_mask
from diffusion.sampling.masking import DifferentialModel
from graph import Range, node

from .conditioning import amended
from .context import Context
from .ports import Fraction, Image, Mask
from .sizes import Margin, check_size
from .transforms import with_channels_of


class Prepared(NamedTuple):
    positive: Conditioning
    negative: Conditioning
    latent: Latent


class Padded(NamedTuple):
    image: Image
    mask: Mask


@node("SetLatentNoiseMask")
def set_latent_noise_mask(samples: Latent, mask: Mask) -> Latent:
    """Have samplers repaint only the masked part, starting from what is there."""
    return replace(samples, noise_mask=mask_batch(mask))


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
    samples = _encoded(context, vae, _erased(pixels, hole))
    return Latent(samples, widen(hole, grow_mask_by), hole_is_blank=True)


@node("InpaintModelConditioning")
def inpaint_model_conditioning(
    context: Context,
    positive: Conditioning,
    negative: Conditioning,
    vae: Vae,
    pixels: Image,
    mask: Mask,
    noise_mask: Annotated[bool, "Also confine the sampler to the mask."] = True,
) -> Prepared:
    """Show an inpainting model the hole, but start from the whole picture: any denoise works."""
    pixels, mask = _trimmed(pixels, mask)
    source = Latent(_encoded(context, vae, _erased(pixels, mask)), mask)
    latent = Latent(_encoded(context, vae, pixels), mask if noise_mask else None)
    return Prepared(amended(positive, source=source), amended(negative, source=source), latent)


@node("InstructPixToPixConditioning")
def instruct_pix_to_pix_conditioning(
    context: Context, positive: Conditioning, negative: Conditioning, vae: Vae, pixels: Image
) -> Prepared:
    """Show an editing model the picture that the prompt's instruction is about."""
    source = Latent(_encoded(context, vae, pixels))
    latent = Latent(torch.zeros_like(source.samples))
    return Prepared(amended(positive, source=source), amended(negative, source=source), latent)


@node("DifferentialDiffusion")
def differential_diffusion(model: Model, strength: Fraction = 1.0) -> Model:
    """Take a noise mask's greys as how much each place may change, which hides seams."""
    return DifferentialModel(**{**vars(model), "strength": strength})


@node("PasteBack")
def paste_back(
    original: Image,
    repainted: Annotated[Image, "What the sampler and the VAE made of it."],
    mask: Mask,
    feather: Annotated[Margin, "Fade in over this many pixels, inside the mask."] = 0,
) -> Image:
    """Take only the masked part of a repainted picture. Every other pixel stays as it was."""
    count = max(len(original), len(repainted))
    result = fit_batch(original, count).clone()
    is_whole = repainted.shape[1:3] == result.shape[1:3]
    part = ... if is_whole else encoded_part(result, CELL)
    under = result[part]
    if repainted.shape[1:3] != under.shape[1:3]:
        raise ValueError(
            f"The repainted picture is {repainted.shape[2]}x{repainted.shape[1]}, but the original "
            f"is {result.shape[2]}x{result.shape[1]}. Bring them to one size with ImageScale."
        )
    weight = fade_inwards(resize_mask(mask, *result.shape[1:3])[:, 0], feather)
    over = fit_batch(with_channels_of(original, repainted), count)
    lerp_by_mask(under, over, fit_batch(weight[part], count))
    return result


@node("ImagePadForOutpaint")
def image_pad_for_outpaint(
    image: Image,
    left: Margin = 0,
    top: Margin = 0,
    right: Margin = 0,
    bottom: Margin = 0,
    feathering: Annotated[Margin, "How far the mask fades into the picture."] = 40,
) -> Padded:
    """Add grey margins to a picture, with the mask that repaints them."""
    count, height, width, _ = image.shape
    check_size(count, top + height + bottom, left + width + right)

    def nearness(length: int, before: int, after: int) -> Tensor:
        places = torch.arange(length)
        return torch.maximum(
            bool(before) * (1 - places / feathering),
            bool(after) * (1 - (length - places) / feathering),
        ).clamp(min=0)

    mask = torch.ones(1, top + height + bottom, left + width + right)
    inside = mask[0, top : top + height, left : left + width]
    if 0 < 2 * feathering < min(height, width):
        down, across = nearness(height, top, bottom) ** 2, nearness(width, left, right) ** 2
        torch.maximum(down[:, None], across, out=inside)
    else:
        inside.zero_()
    return Padded(functional.pad(image, (0, 0, left, right, top, bottom), value=0.5), mask)


def _encoded(context: Context, vae: Vae, pixels: Tensor) -> Tensor:
    return encode(context.engine, vae, pixels, None, context.check_cancelled)


def _trimmed(pixels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The centre that a VAE encodes, of the picture and of the mask stretched over it."""
    mask = resize_mask(mask, *pixels.shape[1:3])[:, 0]
    part = encoded_part(pixels, CELL)
    return pixels[part], mask[part]


def _erased(pixels: Tensor, mask: Tensor) -> Tensor:
    return torch.where(fit_batch(mask, len(pixels))[..., None] > 0.5, 0.5, pixels)
