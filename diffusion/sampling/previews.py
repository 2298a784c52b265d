"""A rough picture of a latent, a pixel to a cell, without running a VAE."""

from PIL import Image
from torch import Tensor

from diffusion.models import SDXL, Family

# The red, green and blue that each channel adds, then a constant row.
_SD_COLOURS = (
    (0.35, 0.23, 0.32),
    (0.33, 0.50, 0.24),
    (-0.28, 0.18, 0.27),
    (-0.21, -0.26, -0.72),
    (0.0, 0.0, 0.0),
)
_SDXL_COLOURS = (
    (0.37, 0.42, 0.43),
    (-0.25, 0.0, 0.11),
    (0.11, 0.11, -0.04),
    (-0.32, -0.25, -0.22),
    (0.11, -0.02, 0.0),
)


def preview(denoised: Tensor, family: Family) -> Image.Image:
    """Takes [channels, height, width] in the denoiser's units. Three channels are pixels."""
    rgb = denoised.movedim(0, -1)
    if len(denoised) == 4:
        is_sdxl = family.latent_scale == SDXL.latent_scale
        colours = rgb.new_tensor(_SDXL_COLOURS if is_sdxl else _SD_COLOURS)
        rgb = rgb @ colours[:4] + colours[4]
    return Image.fromarray(((rgb + 1) * 127.5).nan_to_num().clamp(0, 255).byte().numpy())
