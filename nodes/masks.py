"""Making and shaping masks."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import cv2
import torch
from torch import Tensor

from diffusion.compositing import overlap, ramps
from diffusion.filters import grow
from diffusion.pixels import in_strips, merged, strips
from diffusion.resize import fit_batch, mask_batch, resize_mask
from graph import Choices, Range, Widget, node

from .ports import MAX_SIDE, Fraction, Image, Mask, Side
from .sizes import Margin, Position
from .transforms import image_crop

CHANNELS = ("red", "green", "blue", "alpha")

OPERATIONS: Mapping[str, Callable[[Tensor, Tensor], Tensor]] = {
    "multiply": torch.mul,
    "add": torch.add,
    "subtract": torch.sub,
    "and": lambda a, b: (a > 0.5) & (b > 0.5),
    "or": lambda a, b: (a > 0.5) | (b > 0.5),
    "xor": lambda a, b: (a > 0.5) ^ (b > 0.5),
}


@node("SolidMask")
def solid_mask(value: Fraction = 1.0, width: Side = 512, height: Side = 512) -> Mask:
    """A mask of one value."""
    return torch.full((1, height, width), float(value))


@node("MaskToImage")
def mask_to_image(mask: Mask) -> Image:
    """Show a mask as a grey picture."""
    return mask_batch(mask)[..., None].expand(-1, -1, -1, 3)


@node("ImageToMask")
def image_to_mask(image: Image, channel: Literal["red", "green", "blue", "alpha"] = "red") -> Mask:
    """Use one channel of a picture as a mask."""
    if CHANNELS.index(channel) >= image.shape[-1]:
        raise ValueError(
            f"The picture has no {channel} channel. LoadImage gives alpha as its mask."
        )
    return image[..., CHANNELS.index(channel)].contiguous()


@node("JoinImageWithAlpha")
def join_image_with_alpha(image: Image, alpha: Annotated[Mask, "1 is transparent."]) -> Image:
    """Give pictures an alpha channel, which SaveImage keeps."""
    masks = resize_mask(fit_batch(mask_batch(alpha), len(image)), *image.shape[1:3])[:, 0]
    colours = image[..., :3].expand(-1, -1, -1, 3)
    return in_strips(lambda rgb, mask: merged(rgb, 1 - mask), colours, masks)


@node("ImageColorToMask")
def image_color_to_mask(
    image: Image, color: Annotated[int, Range(0, 0xFFFFFF), Widget("color")] = 0
) -> Mask:
    """Mask the pixels that have exactly this colour."""
    wanted = tuple(color.to_bytes(3))

    def matches(strip: Tensor) -> Tensor:
        levels = (strip.float() * 255).clamp_(0, 255).round_().numpy()
        return torch.from_numpy(cv2.inRange(levels, wanted, wanted)) / 255

    return in_strips(matches, image[..., :3].expand(-1, -1, -1, 3))


@node("InvertMask")
def invert_mask(mask: Mask) -> Mask:
    """Swap what is masked and what is not."""
    return 1 - mask


@node("ThresholdMask")
def threshold_mask(mask: Mask, value: Fraction = 0.5) -> Mask:
    """1 where a mask is above the value, and 0 elsewhere."""
    return torch.gt(mask, value, out=torch.empty(mask.shape))


@node("CropMask")
def crop_mask(
    mask: Mask, x: Position = 0, y: Position = 0, width: Side = 512, height: Side = 512
) -> Mask:
    """Cut out a rectangle."""
    return image_crop(mask_batch(mask), width, height, x, y)


@node("GrowMask")
def grow_mask(
    mask: Mask,
    expand: Annotated[int, Range(-MAX_SIDE, MAX_SIDE), "In pixels. Below 0 shrinks."] = 0,
    tapered_corners: Annotated[bool, "Corners grow bevelled, not square."] = True,
) -> Mask:
    """Move a mask's edge outwards or inwards."""
    return grow(mask_batch(mask), expand, diagonally=not tapered_corners)


@node("FeatherMask")
def feather_mask(
    mask: Mask, left: Margin = 0, top: Margin = 0, right: Margin = 0, bottom: Margin = 0
) -> Mask:
    """Fade a mask out towards its borders."""

    def fade(length: int, rise: int, fall: int) -> Tensor:
        # The far ramp wraps round by one pixel, as the workflows that use this node expect.
        return ramps(length, min(rise, length), 0) * ramps(length, 0, min(fall, length)).roll(1)

    height, width = mask.shape[-2:]
    return (mask_batch(mask) * fade(height, top, bottom)[:, None]).mul_(fade(width, left, right))


@node("MaskComposite")
def mask_composite(
    destination: Mask,
    source: Mask,
    x: Position = 0,
    y: Position = 0,
    operation: Annotated[str, Choices(lambda: OPERATIONS)] = "multiply",
) -> Mask:
    """Combine two masks where the source covers the destination."""
    result = mask_batch(destination).clone()
    under, over = overlap(result, mask_batch(source), y, x)
    for plane, other in zip(under, over, strict=True):
        for rows in strips(*plane.shape):
            plane[rows] = OPERATIONS[operation](plane[rows], other[rows])
    return result.clamp_(0, 1)
