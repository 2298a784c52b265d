"""The pictures and tiny models that the cases name."""

from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.nodes.cases import NETWORK_SIDE, PHOTOGRAPH, USUAL, Size, picture_name
from diffusion.annotators.edges import HED
from diffusion.networks.tutorial import TutorialConfig
from diffusion.networks.uvit import UViTConfig
from diffusion.training.fill import draw_circles
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_controlnet, save_tensors, save_vae
from nodes import freecontrol
from nodes.text import encode_prompt
from sfumato.testing import RecordingContext
from tests import adapters, tiny

FIVE_MEGAPIXELS = Size("5MP", 2576, 1936, 1, 1)


def write_files(context: RecordingContext, base: Path) -> None:
    list(draw_circles(base / "input/circles", 100, 64))
    small = USUAL._replace(width=NETWORK_SIDE, height=NETWORK_SIDE)
    for size in (small, USUAL, FIVE_MEGAPIXELS, PHOTOGRAPH):
        _write_pictures(base / "input", size)
    _write_models(base / "models")
    _write_foreign_models(base / "models")
    model, clip, _ = tiny.models()
    prompt = encode_prompt(context, "a house", clip)
    sizes = {"width": 64, "height": 64, "pictures": 2, "components": 4}
    freecontrol.save(
        context, freecontrol.analysis(context, model, prompt, prompt, steps=2, **sizes)
    )
    saved = context.shown["files"][0].path(context.folders)
    saved.rename(saved.with_name("tiny.safetensors"))


def _write_pictures(folder: Path, size: Size) -> None:
    """Detail at every scale and a sensor's grain, so that files are as large as a camera's."""
    random, sides = np.random.default_rng(0), (size.width, size.height)
    picture = random.uniform(60, 200, (3, 4, 3)).astype(np.float32)
    for cell in (256, 64, 16, 4, 1):
        picture = cv2.resize(picture, [max(side // cell, 4) for side in sides])
        picture += (1 + cell**0.5) * random.standard_normal(picture.shape, np.float32)
    for ending in ("jpg", "png"):
        cv2.imwrite(folder / picture_name("photograph", size, ending), cv2.convertScaleAbs(picture))
    mask = cv2.blur(cv2.circle(np.zeros((90, 120), np.uint8), (60, 45), 30, 255, -1), (3, 3))
    cv2.imwrite(folder / picture_name("mask", size, "png"), cv2.resize(mask, sides))


def _write_models(models: Path) -> None:
    def path(kind: str, name: str = "tiny") -> Path:
        return models / kind / f"{name}.safetensors"

    for kind in ("checkpoints", "diffusion_models"):
        tiny.checkpoint(path(kind))
    tiny.lora(path("loras"))
    save_vae(path("vae"), tiny.models().vae)
    control = WeightsFile.at(tiny.controlnet(path("controlnet")))
    whole = WeightsFile.at(path("checkpoints"))
    tensors = {**whole.open(), **control.open()}
    save_tensors(path("controlnet", "whole"), tensors, {**whole.metadata, **control.metadata})
    save_controlnet(path("controlnet", "unicontrol"), adapters.unicontrol())
    adapters.write(path("clip_vision"), adapters.VISION)
    adapters.write(path("ipadapter", "ip-adapter_sd15"), adapters.ip_config(tiny.UNETS[tiny.SD1]))
    adapters.write(path("diffusion_models", "tutorial"), TutorialConfig())
    adapters.write(path("diffusion_models", "uvit"), UViTConfig(layers=3))
    for kind in ("annotators", "configs", "upscale_models"):
        (models / kind).mkdir(exist_ok=True)
    torch.save(tiny.weights(HED.config), models / "annotators" / HED.names[0])
    (models / "configs/tiny.yaml").write_text("model: {params: {parameterization: v}}")


def _write_foreign_models(models: Path) -> None:
    from spandrel.architectures.Compact import Compact
    from transformers import Dinov2Config, Dinov2Model

    upscaler = Compact(num_feat=4, num_conv=1, upscale=2)
    save_tensors(models / "upscale_models/tiny.safetensors", upscaler.state_dict())
    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    Dinov2Model(config).save_pretrained(models / "vision")
    processor = '{"image_processor_type": "BitImageProcessor"}'
    (models / "vision/preprocessor_config.json").write_text(processor)
