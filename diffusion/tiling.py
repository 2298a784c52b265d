"""Running a network over a large picture in overlapping tiles that fade into each other."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from diffusion.compositing import ramps


class Tiles(NamedTuple):
    """They start at the top left, so the last of a row or column may be cut short."""

    height: int
    width: int
    overlap: int

    def evened(self, height: int, width: int) -> Self:
        """As many tiles over a picture of this size, but all about equal."""

        def even(side: int, tile: int) -> int:
            count = len(_starts(side, tile, self.overlap))
            return math.ceil(max(side - self.overlap, 1) / count) + self.overlap

        return self._replace(height=even(height, self.height), width=even(width, self.width))


def tiled(
    function: Callable[[Tensor], Tensor],
    batch: Tensor,
    tiles: Tiles,
    scales: tuple[int, int],
    progress: Callable[[int, int], None],
) -> Tensor:
    """Applies a function of [1, height, width, channels] to each tile of each picture.

    `scales` are the input's and the output's positions to one unit of `tiles`.
    """
    in_scale, out_scale = scales
    height, width = (side // in_scale for side in batch.shape[1:3])
    tops = _starts(height, tiles.height, tiles.overlap)
    corners = list(itertools.product(tops, _starts(width, tiles.width, tiles.overlap)))
    done = itertools.count(1)

    def window(top: int, left: int, scale: int) -> tuple[slice, ...]:
        rows = slice(top * scale, (top + tiles.height) * scale)
        return slice(None), rows, slice(left * scale, (left + tiles.width) * scale)

    def run(part: Tensor) -> Tensor:
        result = function(part.contiguous())
        progress(next(done), len(batch) * len(corners))
        return result

    def blended(picture: Tensor) -> Tensor:
        weights = torch.zeros(1, height * out_scale, width * out_scale, 1)
        total, fade = weights, tiles.overlap * out_scale
        for corner in corners:
            part = run(picture[window(*corner, in_scale)])
            if total is weights:  # Only a result tells how many channels there are.
                total = part.new_zeros(*weights.shape[:3], part.shape[3])
            weight = torch.outer(*(ramps(side, fade, fade) for side in part.shape[1:3]))[..., None]
            total[window(*corner, out_scale)] += part * weight
            weights[window(*corner, out_scale)] += weight
        return total.div_(weights)

    return torch.cat(list(map(blended if len(corners) > 1 else run, batch.split(1))))


def _starts(side: int, tile: int, overlap: int) -> range:
    return range(0, max(side - overlap, 1), tile - overlap)
