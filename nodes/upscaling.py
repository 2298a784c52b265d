"""Enlarging pictures with a super-resolution network."""

from pathlib import Path
from typing import Annotated

from diffusion.upscaling import UpscaleModel, load_upscaler, upscale
from diffusion.weights.files import WeightsFile
from graph import File, node

from .context import Context
from .ports import Image
from .sizes import check_size


@node("UpscaleModelLoader")
def upscale_model_loader(model_name: Annotated[Path, File("upscale_models")]) -> UpscaleModel:
    """Load an ESRGAN, SwinIR, HAT or the like. This needs the library spandrel."""
    return load_upscaler(WeightsFile.at(model_name))


@node("ImageUpscaleWithModel")
def image_upscale_with_model(context: Context, upscale_model: UpscaleModel, image: Image) -> Image:
    """Enlarge a picture by the model's own factor."""
    count, height, width, _ = image.shape
    check_size(count, height * upscale_model.network.scale, width * upscale_model.network.scale)
    return upscale(context.engine, upscale_model, image, context.progress)
