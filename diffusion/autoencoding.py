"""Between pictures and latents. A picture that does not fit in memory is done in tiles."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, cast

from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.models import Vae
from diffusion.networks.vae import Autoencoder, VaeConfig
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.tiling import Tiles, tiled

SMALLEST_TILE = 32
"""In latent cells. Each tile is normalised on its own, so smaller ones would show."""

_VALUES_A_PIXEL = 6
"""The most that a pass holds at once for each pixel, in multiples of the outermost width."""


class Tiling(NamedTuple):
    """In latent cells. Wide, tall and square tiles are averaged, which hides their seams."""

    side: int
    overlap: int
    """No more than a quarter of the side is used."""


def encode(
    engine: Engine,
    vae: Vae,
    pixels: Tensor,
    tiling: Tiling | None = None,
    check: Callable[[], None] = lambda: None,
) -> Tensor:
    """[batch, height, width, 3] from 0 to 1, to the posterior's mean [batch, channels, h, w].

    `check` is called after each picture or tile, and may raise to stop the work.
    """
    cell = _config(vae).cell
    colours = pixels[encoded_part(pixels, cell)][..., :3].expand(-1, -1, -1, 3)

    def mean(network: Autoencoder, part: Tensor) -> Tensor:
        return network.encode(part)[0]

    samples = _apply(engine, _half(vae, "encoder"), mean, 2 * colours - 1, (cell, 1), tiling, check)
    return samples.movedim(-1, 1).contiguous()


def decode(
    engine: Engine,
    vae: Vae,
    samples: Tensor,
    tiling: Tiling | None = None,
    check: Callable[[], None] = lambda: None,
) -> Tensor:
    """The reverse of `encode`."""
    config = _config(vae)
    if samples.shape[1] != config.latent_channels:
        raise DiffusionError(
            f"The latent has {samples.shape[1]} channels, but {vae.recipe.source.name} decodes "
            f"{config.latent_channels}. Use the VAE of the model that made the latent."
        )
    samples = samples.movedim(1, -1)
    decoder = _half(vae, "decoder")
    pixels = _apply(engine, decoder, Autoencoder.decode, samples, (1, config.cell), tiling, check)
    return pixels.mul_(0.5).add_(0.5).clamp_(0, 1)


def encoded_part(pixels: Tensor, cell: int) -> tuple[slice, ...]:
    """Indexes the centre of [batch, height, width, ...] that is made of whole cells."""
    sides = height, width = pixels.shape[1:3]
    if min(sides) < cell:
        raise DiffusionError(f"A {width}x{height} picture is too small: use {cell}x{cell} or more.")
    return (slice(None), *(slice(n % cell // 2, n % cell // 2 + n - n % cell) for n in sides))


def _config(vae: Vae) -> VaeConfig:
    return cast(VaeConfig, vae.recipe.config)


def _half(vae: Vae, half: Literal["encoder", "decoder"]) -> Vae:
    return replace(vae, recipe=replace(vae.recipe, config=replace(_config(vae), halves=(half,))))


def _apply(
    engine: Engine,
    vae: Vae,
    function: Callable[[Autoencoder, Tensor], Tensor],
    batch: Tensor,
    scales: tuple[int, int],
    tiling: Tiling | None,
    check: Callable[[], None],
) -> Tensor:
    """`scales` are the input's and the output's positions to a latent cell."""
    height, width = (side // scales[0] for side in batch.shape[1:3])

    def run(tiles: Tiles) -> Tensor:
        def network(x: Tensor) -> Tensor:
            return engine.run(vae.recipe, function, x)

        return tiled(network, batch, tiles, scales, lambda done, total: check())

    def attempt(side: int) -> Tensor:
        if tiling is None:
            return run(Tiles(side, side, side // 4).evened(height, width))
        overlap = min(tiling.overlap, side // 4)
        shapes = ((side // 2, side * 2), (side * 2, side // 2), (side, side))
        wide, tall, square = (run(Tiles(*shape, overlap)) for shape in shapes)
        return wide.add_(tall).add_(square).div_(3)

    side = tiling.side if tiling else max(height, width)
    if min(side**2, height * width) > (most := _most_cells(engine, vae)):
        side = min(side, max(math.isqrt(int(most)), SMALLEST_TILE))
    while True:
        try:
            result = attempt(side)
            break
        except OutOfMemoryError:
            if side <= SMALLEST_TILE:
                raise
            side = max(side * 2 // 3, SMALLEST_TILE)
    if not result.sum().isfinite():
        raise DiffusionError(
            f"The VAE of {vae.recipe.source.name} computed NaN. Its weights or its input are "
            "damaged: try another VAE file, or --precision fp32."
        )
    return result


def _most_cells(engine: Engine, vae: Vae) -> float:
    """Only CUDA reports a lack of memory in time. Elsewhere the system would end the process."""
    if engine.device.type == "cuda":
        return math.inf
    config = _config(vae)
    values = _VALUES_A_PIXEL * config.widths[0] * config.cell**2
    return engine.hardware.memory / 2 / (values * engine.dtype(vae.recipe).itemsize)
