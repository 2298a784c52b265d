"""Making latents, turning them into pictures, and rearranging them."""

from dataclasses import replace
from typing import Annotated, Literal

import torch

from diffusion.autoencoding import Tiling, decode, encode
from diffusion.compositing import composite
from diffusion.latent import CELL, Latent
from diffusion.models import Vae
from diffusion.resize import fit_batch, resize
from graph import Range, node

from .context import Context
from .ports import MAX_SIDE, BatchSize, Image, Mask
from .sizes import BatchIndex, Copies, Crop, ScaleBy, check_given_size, check_size
from .transforms import Flip, Rotation, image_flip, image_rotate

SMALLEST_SIDE = 64

LatentSide = Annotated[int, Range(16, MAX_SIDE, CELL), "In pixels, rounded down to eights."]
Offset = Annotated[int, Range(0, MAX_SIDE, CELL), "In pixels, rounded down to eights."]
NewSide = Annotated[Offset, "In pixels. 0 keeps the proportions."]
TileSize = Annotated[
    Offset, "Work in tiles of this many pixels. 0 does so only if memory runs out."
]
Overlap = Annotated[Offset, "Of those tiles, in pixels. At most a quarter of a tile is used."]


@node("EmptyLatentImage", facts=check_given_size)
def empty_latent_image(
    width: LatentSide = 512, height: LatentSide = 512, batch_size: BatchSize = 1
) -> Latent:
    """The blank start of a picture that is made from text."""
    check_size(batch_size, height, width)
    return Latent(torch.zeros(batch_size, 4, height // CELL, width // CELL))


@node("VAEDecode")
def vae_decode(
    context: Context, samples: Latent, vae: Vae, tile_size: TileSize = 0, overlap: Overlap = 64
) -> Image:
    """Turn a latent into a picture."""
    tiling = _tiling(tile_size, overlap)
    return decode(context.engine, vae, samples.samples, tiling, context.check_cancelled)


@node("VAEEncode")
def vae_encode(
    context: Context, pixels: Image, vae: Vae, tile_size: TileSize = 0, overlap: Overlap = 64
) -> Latent:
    """Turn a picture into a latent. Its sides are trimmed to multiples of 8."""
    tiling = _tiling(tile_size, overlap)
    return Latent(encode(context.engine, vae, pixels, tiling, context.check_cancelled))


@node("LatentUpscale")
def latent_upscale(
    samples: Latent,
    upscale_method: Literal[
        "nearest-exact", "bilinear", "area", "bicubic", "bislerp"
    ] = "nearest-exact",
    width: NewSide = 512,
    height: NewSide = 512,
    crop: Crop = False,
    scale_by: ScaleBy = 1.0,
) -> Latent:
    """Resize a latent, usually for a second pass at a denoise of 0.5 or more."""
    rows, columns = samples.samples.shape[2:]
    if width or height:
        width, height = (side and max(side, SMALLEST_SIDE) for side in (width, height))
        rows, columns = (
            (height or max(round(rows * width / columns), SMALLEST_SIDE)) // CELL,
            (width or max(round(columns * height / rows), SMALLEST_SIDE)) // CELL,
        )
    rows, columns = max(round(rows * scale_by), 1), max(round(columns * scale_by), 1)
    check_size(len(samples.samples), rows * CELL, columns * CELL)
    return replace(samples, samples=resize(samples.samples, rows, columns, upscale_method, crop))


@node("LatentCrop")
def latent_crop(
    samples: Latent, width: LatentSide = 512, height: LatentSide = 512, x: Offset = 0, y: Offset = 0
) -> Latent:
    """Cut out a rectangle. It starts at least 64 pixels from the far edges."""
    rows, columns = samples.samples.shape[2:]
    top = min(y, max(rows * CELL - SMALLEST_SIDE, 0)) // CELL
    left = min(x, max(columns * CELL - SMALLEST_SIDE, 0)) // CELL
    part = samples.samples[..., top : top + height // CELL, left : left + width // CELL]
    return replace(samples, samples=part)


@node("LatentRotate")
def latent_rotate(samples: Latent, rotation: Rotation = "none") -> Latent:
    """Turn a latent clockwise. Its noise mask stays as it is."""
    turned = image_rotate(samples.samples.movedim(1, -1), rotation)
    return replace(samples, samples=turned.movedim(-1, 1))


@node("LatentFlip")
def latent_flip(samples: Latent, flip_method: Flip = "x-axis: vertically") -> Latent:
    """Mirror a latent. Its noise mask stays as it is."""
    flipped = image_flip(samples.samples.movedim(1, -1), flip_method)
    return replace(samples, samples=flipped.movedim(-1, 1))


@node("LatentComposite")
def latent_composite(
    destination: Latent,
    source: Latent,
    x: Offset = 0,
    y: Offset = 0,
    feather: Annotated[Offset, "How many pixels the source's inner edges fade over."] = 0,
    resize_source: Annotated[bool, "Stretch the source to the destination's size."] = False,
    mask: Annotated[Mask | None, "Where the source shows."] = None,
) -> Latent:
    """Lay one latent over another."""
    base, layer = (latent.samples.movedim(1, -1) for latent in (destination, source))
    laid = composite(base, layer, y // CELL, x // CELL, mask, resize_source, feather // CELL)
    return replace(destination, samples=laid.movedim(-1, 1))


@node("LatentFromBatch")
def latent_from_batch(
    samples: Latent,
    batch_index: BatchIndex = 0,
    length: BatchSize = 1,
    exact: Annotated[bool, "Also keep the noise that ancestral and SDE samplers add."] = True,
) -> Latent:
    """Take some of a batch. Sampling them gives the pictures that they gave in the batch."""
    count = len(samples.samples)
    first = min(batch_index, count - 1)
    if exact and first == 0 and length >= count:
        return samples
    chosen = slice(first, first + length)
    whole = samples.drawn_among if samples.batch_indices else count
    mask = samples.noise_mask
    return replace(
        samples,
        samples=samples.samples[chosen],
        noise_mask=mask if mask is None else fit_batch(mask, count)[chosen],
        batch_indices=(samples.batch_indices or tuple(range(count)))[chosen],
        drawn_among=whole if exact else None,
    )


@node("RepeatLatentBatch")
def repeat_latent_batch(samples: Latent, amount: Copies = 1) -> Latent:
    """Repeat a batch. Each copy gets noise of its own."""
    count, _, rows, columns = samples.samples.shape
    check_size(count * amount, rows * CELL, columns * CELL)
    indices = samples.batch_indices
    if indices:
        span = max(indices) - min(indices) + 1
        indices = tuple(index + copy * span for copy in range(amount) for index in indices)
    mask = samples.noise_mask
    return replace(
        samples,
        samples=samples.samples.repeat(amount, 1, 1, 1),
        noise_mask=mask if mask is None else fit_batch(mask, count),
        batch_indices=indices,
        drawn_among=samples.drawn_among if amount == 1 else None,
    )


def _tiling(side: int, overlap: int) -> Tiling | None:
    return Tiling(max(side, SMALLEST_SIDE) // CELL, overlap // CELL) if side else None
