"""Super-resolution networks, in any architecture that spandrel knows."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from diffusion.errors import DiffusionError, ModelFileError
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.tiling import Tiles, tiled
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
        x = engine.upload(part.movedim(-1, 1), dtype)
        return engine.download(engine.call(network, x)).movedim(1, -1)

    tile = TILE
    while True:
        try:
            tiles = Tiles(tile, tile, OVERLAP)
            result = tiled(enlarge, pixels, tiles, (1, original.scale), progress)
            break
        except OutOfMemoryError:
            if (tile := tile // 2) < SMALLEST_TILE:
                raise
    if not result.sum().isfinite():
        raise DiffusionError(f"{model.name} computed NaN. Try another file, or --precision fp32.")
    return result.clamp_(0, 1)
