"""Super-resolution networks, in any architecture that spandrel knows."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from diffusion.compositing import ramps
from diffusion.errors import DiffusionError, ModelFileError
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.weights.files import WeightsFile

if TYPE_CHECKING:
    from spandrel import ImageModelDescriptor

TILE = 512
SMALLEST_TILE = 128
OVERLAP = 32


@dataclass(frozen=True, eq=False)
class UpscaleModel:
    """Holds its weights, unlike a recipe: spandrel needs them to build a network, and they are
    small. They stay on the CPU, and each use takes a copy."""

    name: str
    network: "ImageModelDescriptor[Any]"


def load_upscaler(file: WeightsFile) -> UpscaleModel:
    try:
        import spandrel
    except ImportError as error:
        raise DiffusionError(
            "Upscale models need spandrel. Install it with: pip install spandrel"
        ) from error
    tensors = dict(file.open())
    try:
        network = spandrel.ModelLoader().load_from_state_dict(tensors)
    except (spandrel.UnsupportedModelError, KeyError, RuntimeError) as error:
        raise ModelFileError(
            f"{file.name} is incomplete, or no upscale model that spandrel knows. "
            "Choose another file, such as an ESRGAN or a SwinIR."
        ) from error
    if not isinstance(network, spandrel.ImageModelDescriptor):
        raise ModelFileError(f"{file.name} fills in masks. Choose a model that upscales.")
    return UpscaleModel(file.name, network)


def upscale(
    engine: Engine, model: UpscaleModel, pixels: Tensor, progress: Callable[[int, int], None]
) -> Tensor:
    """Takes and gives [batch, height, width, channels]. Tiles shrink if memory runs out."""
    original = model.network
    if pixels.shape[-1] != original.input_channels:
        raise DiffusionError(
            f"{model.name} takes {original.input_channels} channels, but the picture has "
            f"{pixels.shape[-1]}. Use a model made for this kind of picture."
        )
    tolerated = {torch.float16: original.supports_half, torch.bfloat16: original.supports_bfloat16}
    dtype = engine.hardware.dtype(tuple(half for half, fits in tolerated.items() if fits))
    network = engine.call(lambda: copy.deepcopy(original).to(engine.device, dtype))

    def enlarge(part: Tensor) -> Tensor:
        return engine.download(engine.call(network, engine.upload(part, dtype)))

    tile = TILE
    while True:
        try:
            result = _tiled(enlarge, pixels.movedim(-1, 1), original, tile, progress)
            break
        except OutOfMemoryError:
            if (tile := tile // 2) < SMALLEST_TILE:
                raise
    if not result.sum().isfinite():
        raise DiffusionError(f"{model.name} computed NaN. Try another file, or --precision fp32.")
    return result.clamp_(0, 1).movedim(1, -1)


def _tiled(
    enlarge: Callable[[Tensor], Tensor],
    x: Tensor,
    network: "ImageModelDescriptor[Any]",
    tile: int,
    progress: Callable[[int, int], None],
) -> Tensor:
    scale, fade = network.scale, OVERLAP * network.scale
    total = torch.zeros(len(x), network.output_channels, *(side * scale for side in x.shape[2:]))
    weights = torch.zeros_like(total[:, :1])
    starts = (range(0, max(side - OVERLAP, 1), tile - OVERLAP) for side in x.shape[2:])
    places = list(itertools.product(range(len(x)), *starts))
    for done, (index, top, left) in enumerate(places, 1):
        part = enlarge(x[index, None, :, top : top + tile, left : left + tile])[0]
        height, width = part.shape[1:]
        weight = torch.outer(ramps(height, fade, fade), ramps(width, fade, fade))
        rows = slice(top * scale, top * scale + height)
        columns = slice(left * scale, left * scale + width)
        total[index, :, rows, columns] += part * weight
        weights[index, :, rows, columns] += weight
        progress(done, len(places))
    return total.div_(weights)
