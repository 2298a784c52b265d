"""Changing a picture's colours and sharpness."""

from typing import Annotated

from diffusion.filters import BLENDS, blur, sharpen, smoothed_canny
from diffusion.pixels import in_strips
from diffusion.resize import fit_batch
from graph import Choices, Range, node

from .masks import mask_to_image
from .ports import Fraction, Image
from .sizes import check_size
from .transforms import shaped_like

Radius = Annotated[int, Range(1, 31), "In pixels."]
Spread = Annotated[float, Range(0.1, 10, 0.1), "The Gaussian's width, as a share of the radius."]
Threshold = Annotated[float, Range(0.01, 0.99, 0.01)]


@node("ImageBlend")
def image_blend(
    image1: Image,
    image2: Image,
    blend_factor: Annotated[Fraction, "0 gives the first picture."] = 0.5,
    blend_mode: Annotated[str, Choices(lambda: BLENDS)] = "normal",
) -> Image:
    """Blend a second picture into the first, at the first's size. A shorter batch repeats."""
    count = max(len(image1), len(image2))
    check_size(count, *image1.shape[1:3])
    image1, image2 = (fit_batch(x, count) for x in (image1, shaped_like(image1, image2, "bicubic")))
    blend = BLENDS[blend_mode]
    return in_strips(lambda a, b: a.lerp(blend(a, b), blend_factor).clamp_(0, 1), image1, image2)


@node("ImageBlur")
def image_blur(image: Image, blur_radius: Radius = 1, sigma: Spread = 1.0) -> Image:
    """Soften a picture."""
    return blur(image, blur_radius, sigma)


@node("ImageSharpen")
def image_sharpen(
    image: Image,
    sharpen_radius: Radius = 1,
    sigma: Spread = 1.0,
    alpha: Annotated[float, Range(0, 5, 0.01), "0.1 doubles the fine detail."] = 1.0,
) -> Image:
    """Strengthen what a blur would remove."""
    return sharpen(image, sharpen_radius, sigma, gain=10 * alpha)


@node("Canny")
def canny(
    image: Image,
    low_threshold: Annotated[Threshold, "Weaker edges are dropped."] = 0.4,
    high_threshold: Annotated[Threshold, "Stronger edges are kept."] = 0.8,
) -> Image:
    """Edges of the blurred brightness. ControlNets were trained on Annotator's sharper Canny."""
    if low_threshold > high_threshold:
        raise ValueError("low_threshold is above high_threshold. Swap them.")
    return mask_to_image(smoothed_canny(image, low_threshold, high_threshold))
