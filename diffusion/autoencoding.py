"""Between pictures and latents. A picture that does not fit in memory is done in tiles."""

import itertools
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.models import Vae
from diffusion.networks.vae import Autoencoder, VaeConfig
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError

SMALLEST_TILE = 32
"""In latent cells. Each tile is normalised on its own, so smaller ones would show."""


def encode(engine: Engine, vae: Vae, pixels: Tensor, tile: int | None = None) -> Tensor:
    """[batch, height, width, 3] from 0 to 1, to the posterior's mean [batch, channels, h, w]."""
    cell = _cell(vae)
    height, width = pixels.shape[1:3]
    if min(height, width) < cell:
        raise DiffusionError(f"A {width}x{height} picture is too small: use {cell}x{cell} or more.")
    top, left = height % cell // 2, width % cell // 2
    pixels = pixels[:, top : top + height // cell * cell, left : left + width // cell * cell, :3]

    def mean(network: Autoencoder, part: Tensor) -> Tensor:
        return network.encode(part)[0]

    return _apply(engine, vae, mean, 2 * pixels - 1, (cell, 1), tile).movedim(-1, 1).contiguous()


def decode(engine: Engine, vae: Vae, samples: Tensor, tile: int | None = None) -> Tensor:
    """The reverse of `encode`. A `tile` is the most latent cells a side to work on at once."""
    channels = cast(VaeConfig, vae.recipe.config).latent_channels
    if samples.shape[1] != channels:
        raise DiffusionError(
            f"The latent has {samples.shape[1]} channels, but {vae.recipe.source.name} decodes "
            f"{channels}. Use the VAE of the model that made the latent."
        )
    pixels = _apply(engine, vae, Autoencoder.decode, samples.movedim(1, -1), (1, _cell(vae)), tile)
    return pixels.mul_(0.5).add_(0.5).clamp_(0, 1)


def _cell(vae: Vae) -> int:
    return cast(VaeConfig, vae.recipe.config).cell


def _apply(
    engine: Engine,
    vae: Vae,
    function: Callable[[Autoencoder, Tensor], Tensor],
    batch: Tensor,
    scales: tuple[int, int],
    tile: int | None,
) -> Tensor:
    """`scales` are the input's and the output's positions to a latent cell."""

    def whole(x: Tensor) -> Tensor:
        return engine.run(vae.recipe, function, x.contiguous())

    tile = tile or max(batch.shape[1:3]) // scales[0]
    while True:
        try:
            result = torch.cat([_tiled(whole, x, scales, tile) for x in batch.split(1)])
            break
        except OutOfMemoryError:
            if tile <= SMALLEST_TILE:
                raise
            tile = max(tile * 2 // 3, SMALLEST_TILE)
    if not result.sum().isfinite():
        raise DiffusionError(
            f"The VAE of {vae.recipe.source.name} computed NaN. Its weights or its input are "
            "damaged: try another VAE file, or --precision fp32."
        )
    return result


def _tiled(
    function: Callable[[Tensor], Tensor], x: Tensor, scales: tuple[int, int], tile: int
) -> Tensor:
    """Tiles overlap by a quarter or more, and fade into each other."""
    in_scale, out_scale = scales
    cells = [side // in_scale for side in x.shape[1:3]]
    if max(cells) <= tile:
        return function(x)
    total = weights = torch.zeros(())
    for top, left in itertools.product(*(_starts(side, tile) for side in cells)):
        part = function(x[_window(top, left, tile, in_scale)])
        if not total.ndim:
            total = part.new_zeros(1, *(side * out_scale for side in cells), part.shape[-1])
            weights = torch.zeros_like(total[..., :1])
        fade = torch.outer(_tent(part.shape[1]), _tent(part.shape[2]))[..., None]
        total[_window(top, left, tile, out_scale)] += part * fade
        weights[_window(top, left, tile, out_scale)] += fade
    return total.div_(weights)


def _starts(side: int, tile: int) -> list[int]:
    last = max(side - tile, 0)
    return [*range(0, last, max(tile * 3 // 4, 1)), last]


def _window(top: int, left: int, tile: int, scale: int) -> tuple[slice, ...]:
    return (slice(None), *(slice(start * scale, (start + tile) * scale) for start in (top, left)))


def _tent(length: int) -> Tensor:
    ramp = torch.arange(1, length + 1, dtype=torch.float32)
    return torch.minimum(ramp, ramp.flip(0))
