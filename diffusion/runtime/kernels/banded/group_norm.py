"""Group normalisation of pictures too large for torch's running sums."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.runtime.kernels.plain import SAFE_POSITIONS, Affine


def group_norm(
    rows: Tensor, groups: int, affine: Affine, silu: bool, shift: Tensor | None, band_bytes: int
) -> Tensor:
    y = torch.empty_like(rows)
    gain, addend = affine.weight.float(), affine.bias.float()
    for number, (row, out) in enumerate(zip(rows.flatten(1, 2), y.flatten(1, 2), strict=True)):
        size = min(band_bytes // (2 * gain.nbytes), SAFE_POSITIONS)
        offset = torch.zeros_like(gain) if shift is None else shift[number].float()
        mean, variance = _group_moments(row.split(size), offset, groups)
        for block, target in zip(row.split(size), out.split(size), strict=True):
            normed = functional.batch_norm(block, mean, variance, gain, addend, eps=affine.eps)
            if silu:
                torch.ops.aten.silu.out(normed, out=target)
            else:
                target.copy_(normed)
    return y


def _moments(block: Tensor) -> Tensor:
    """Each channel's mean and variance, in float32."""
    scratch = torch.zeros(block.shape[1])  # Running statistics, of which only the type matters.
    mean, variance = torch.batch_norm_update_stats(block, scratch, scratch.clone(), 0)
    # That mean is one running sum: exact enough for 16 bits, but it drifts on a flat picture in 32.
    return torch.stack([block.mean(0) if block.dtype == torch.float32 else mean, variance])


def _group_moments(blocks: Sequence[Tensor], offset: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """For each channel, what to subtract from it, and the variance of its group."""
    shares = torch.tensor([len(block) for block in blocks], dtype=torch.float64)
    means, variances = torch.stack([_moments(block) for block in blocks], dim=1).double()
    own_mean = shares @ means / shares.sum()

    def of_group(values: Tensor) -> Tensor:
        return values.view(groups, -1).mean(1).repeat_interleave(len(values) // groups)

    mean = of_group(own_mean + offset) - offset
    variance = of_group(shares @ (variances + (means - mean) ** 2) / shares.sum())
    return mean.float(), variance.float()
