"""Fitting tensors to another size or batch. No method here antialiases, except Lanczos."""

from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

Method = Literal["nearest-exact", "bilinear", "area", "bicubic", "bislerp", "lanczos"]


def resize(x: Tensor, height: int, width: int, method: Method, crop: bool = False) -> Tensor:
    """Resize [batch, channels, height, width]. `crop` cuts to the new aspect around the centre."""
    if crop:
        x = crop_to_aspect(x, height, width)
    if method == "bislerp":
        return _slerp_along(_slerp_along(x, width, dim=3), height, dim=2)
    if method == "lanczos":
        return _lanczos(x, height, width)
    return functional.interpolate(x, (height, width), mode=method)


def resize_mask(mask: Tensor, height: int, width: int) -> Tensor:
    """From [batch, height, width] or [height, width] to [batch, 1, height, width], bilinearly."""
    return resize(mask_batch(mask)[:, None], height, width, "bilinear")


def mask_batch(mask: Tensor) -> Tensor:
    """As [batch, height, width], since plugins also give masks with an axis fewer or more."""
    return mask.reshape(-1, *mask.shape[-2:])


def crop_to_aspect(x: Tensor, height: int, width: int) -> Tensor:
    """The largest centred part of [..., height, width] that has the given proportions."""
    rows, columns = x.shape[-2:]
    present, wanted = columns / rows, width / height
    top = min(max(round((rows - rows * (present / wanted)) / 2), 0), (rows - 1) // 2)
    left = min(max(round((columns - columns * (wanted / present)) / 2), 0), (columns - 1) // 2)
    return x[..., top : rows - top, left : columns - left]


def fit_batch(x: Tensor, size: int) -> Tensor:
    """Cut a batch short, or cycle through it, until it has `size` items."""
    return x[:size] if len(x) >= size else x[torch.arange(size) % len(x)]


def _lanczos(x: Tensor, height: int, width: int) -> Tensor:
    """Through Pillow at 8 bits, so only for pictures."""
    pictures = (x.cpu() * 255).clamp(0, 255).byte().movedim(1, -1).squeeze(-1).numpy()
    resized = [
        Image.fromarray(picture).resize((width, height), Image.Resampling.LANCZOS)
        for picture in pictures
    ]
    batch = torch.from_numpy(np.array(resized)).reshape(len(x), height, width, -1)
    return batch.movedim(-1, 1).to(x) / 255


def _slerp_along(x: Tensor, size: int, dim: int) -> Tensor:
    """Like linear resizing, but channel vectors turn on a sphere while their length fades."""
    last = x.shape[dim] - 1
    indices = torch.arange(last + 1, dtype=torch.float32, device=x.device).view(1, 1, 1, -1)
    places = functional.interpolate(indices, (1, size), mode="bilinear").flatten()
    start = x.index_select(dim, places.long())
    end = x.index_select(dim, (places.long() + 1).clamp(max=last))
    share = places.frac().view(-1, *[1] * (3 - dim))

    start_unit, end_unit = functional.normalize(start), functional.normalize(end)
    cosine = (start_unit * end_unit).sum(1, keepdim=True)
    angle = cosine.acos()
    turned = ((1 - share) * angle).sin() * start_unit + (share * angle).sin() * end_unit
    length = start.norm(dim=1, keepdim=True).lerp(end.norm(dim=1, keepdim=True), share)
    # The arc is undefined between parallel or opposite vectors.
    straight = torch.where(cosine > 0, start, start.lerp(end, share))
    return torch.where(cosine.abs() > 1 - 1e-5, straight, turned / angle.sin() * length)
