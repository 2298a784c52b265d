"""The compressed pictures that samplers work on."""

from dataclasses import dataclass

from torch import Tensor

CELL = 8
"""Pixels along one side of a latent cell."""


@dataclass(frozen=True, eq=False)
class Latent:
    """Its tensors live on the CPU and are never changed in place."""

    samples: Tensor
    """[batch, channels, height, width], in the VAE's own units."""
    noise_mask: Tensor | None = None
    """[batch, height, width] at any size: 1 where a sampler repaints, 0 where it keeps."""
    batch_indices: tuple[int, ...] | None = None
    """Each picture's place in the batch that it came from, which decides its noise."""
    drawn_among: int | None = None
    """That batch's size. With it all noise is drawn for the whole batch, so a picture made alone
    equals the one made there, even under a sampler that adds noise at each step."""
    hole_is_blank: bool = False
    """What lay under the mask was painted grey before encoding, so nothing of it can be kept."""
