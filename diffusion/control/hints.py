"""Fitting hints and their masks to a latent."""

from torch import Tensor

from diffusion.conditioning import Area
from diffusion.resize import fit_batch, mask_batch, resize


def fit_hint(hint: Tensor, height: int, width: int, channels: int = 3) -> Tensor:
    """The hint as a network receives it: cropped around its centre, then resized."""
    if hint.shape[1:3] != (height, width):
        hint = resize(hint.movedim(-1, 1), height, width, "nearest-exact", crop=True).movedim(1, -1)
    if hint.shape[-1] == channels:
        return hint
    colours = hint[..., :3]
    return colours.mean(-1, keepdim=True) if channels == 1 else colours.expand(-1, -1, -1, 3)


def fit_mask(mask: Tensor, pictures: int, area: Area) -> Tensor:
    """[pictures, height, width, 1] in latent cells, cropped as its hint is."""
    mask = resize(mask_batch(mask)[:, None], area.height, area.width, "area", crop=True)
    return fit_batch(mask, pictures).movedim(1, -1)
