"""Resizing, cutting, joining and batching pictures."""

import math
from typing import Annotated, Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.compositing import composite
from diffusion.resize import Method, resize_pictures
from graph import Range, node

from .ports import MAX_SIDE, BatchSize, Image, Mask, Side
from .sizes import BatchIndex, Copies, Crop, Position, ScaleBy, check_size

Resampling = Literal["nearest-exact", "bilinear", "area", "bicubic", "lanczos"]
Rotation = Literal["none", "90 degrees", "180 degrees", "270 degrees"]
Flip = Literal["x-axis: vertically", "y-axis: horizontally"]
NewSide = Annotated[int, Range(0, MAX_SIDE), "In pixels. 0 keeps the proportions."]


@node("ImageScale")
def image_scale(
    image: Image,
    upscale_method: Resampling = "nearest-exact",
    width: NewSide = 512,
    height: NewSide = 512,
    crop: Crop = False,
    scale_by: ScaleBy = 1.0,
) -> Image:
    """Resize a picture. With both sides 0, `scale_by` applies to its own size."""
    rows, columns = image.shape[1:3]
    if width or height:
        height, width = (
            height or round(rows * width / columns),
            width or round(columns * height / rows),
        )
        rows, columns = height, width
    elif scale_by == 1:
        return image
    rows, columns = max(round(rows * scale_by), 1), max(round(columns * scale_by), 1)
    return _resized(image, rows, columns, upscale_method, crop)


@node("ImageScaleToTotalPixels")
def image_scale_to_total_pixels(
    image: Image,
    upscale_method: Resampling = "nearest-exact",
    megapixels: Annotated[float, Range(0.01, 16, 0.01), "1 is the area of 1024x1024."] = 1.0,
) -> Image:
    """Resize a picture to an area, keeping its proportions."""
    factor = math.sqrt(int(megapixels * 1024**2) / math.prod(image.shape[1:3]))
    return image_scale(image, upscale_method, 0, 0, scale_by=factor)


@node("ImageCrop")
def image_crop(
    image: Image, width: Side = 512, height: Side = 512, x: Position = 0, y: Position = 0
) -> Image:
    """Cut out a rectangle, or as much of it as lies in the picture."""
    top, left = min(y, image.shape[1] - 1), min(x, image.shape[2] - 1)
    # A view would keep the whole picture in the cache.
    return image[:, top : top + height, left : left + width].clone()


@node("ImageRotate")
def image_rotate(image: Image, rotation: Rotation = "none") -> Image:
    """Turn a picture clockwise."""
    return image.rot90(get_args(Rotation).index(rotation), (2, 1))


@node("ImageFlip")
def image_flip(image: Image, flip_method: Flip = "x-axis: vertically") -> Image:
    """Mirror a picture."""
    return image.flip(1 + get_args(Flip).index(flip_method))


@node("ImageCompositeMasked")
def image_composite_masked(
    destination: Image,
    source: Image,
    x: Position = 0,
    y: Position = 0,
    resize_source: Annotated[bool, "Stretch the source to the destination's size."] = False,
    mask: Annotated[Mask | None, "Where the source shows."] = None,
) -> Image:
    """Lay one picture over another."""
    return composite(destination, with_channels_of(destination, source), y, x, mask, resize_source)


@node("ImageBatch")
def image_batch(image1: Image, image2: Image) -> Image:
    """Join two batches. The second is cropped and resized to the first's size."""
    check_size(len(image1) + len(image2), *image1.shape[1:3])
    return torch.cat([image1, shaped_like(image1, image2, "bilinear")])


@node("ImageFromBatch")
def image_from_batch(image: Image, batch_index: BatchIndex = 0, length: BatchSize = 1) -> Image:
    """Take some of a batch."""
    first = min(batch_index, len(image) - 1)
    return image[first : first + length].clone()


@node("RepeatImageBatch")
def repeat_image_batch(image: Image, amount: Copies = 1) -> Image:
    """Repeat a batch."""
    check_size(len(image) * amount, *image.shape[1:3])
    return image.repeat(amount, 1, 1, 1)


def shaped_like(model: Tensor, image: Tensor, method: Method) -> Tensor:
    """A picture with another's size and channels."""
    image = with_channels_of(model, image)
    if image.shape[1:] == model.shape[1:]:
        return image
    return _resized(image, model.shape[1], model.shape[2], method, crop=True)


def with_channels_of(model: Tensor, image: Tensor) -> Tensor:
    """Spreads a grey over the colours, and drops alpha or adds an opaque one."""
    if image.shape[-1] == 1:
        image = image.expand(-1, -1, -1, 3)
    missing = model.shape[-1] - image.shape[-1]
    return functional.pad(image, (0, missing), value=1.0) if missing else image


def _resized(image: Tensor, height: int, width: int, method: Method, crop: bool) -> Tensor:
    check_size(len(image), height, width)
    return resize_pictures(image, height, width, method, crop)
