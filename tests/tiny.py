"""Tiny random models, as values and as files in the real formats: `from tests import tiny`.

They have the published models' levels and blocks (13 residuals for SD1 and SD2, 10 for SDXL),
8 pixels to a latent cell, and CLIP's vocabulary. The same seed gives the same weights.
"""

from dataclasses import replace
from math import prod

import torch

from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, ControlNet, Model, Vae
from diffusion.networks.clip import ClipConfig
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unet import UNetConfig
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe
from diffusion.sampling.levels import NoiseLevels
from diffusion.text.encoder import Clip
from diffusion.weights.checkpoints import Checkpoint
from diffusion.weights.files import WeightsFile
from diffusion.weights.lora.algebra import matrix_shape
from diffusion.weights.names import diffusers_names
from diffusion.weights.parts import InMemory, expected_shapes
from diffusion.weights.saving import save_checkpoint, save_controlnet, save_tensors

FAMILIES = (SD1, SD2, SDXL, SDXL_REFINER)

_SD1 = UNetConfig(widths=(16, 16, 32, 32), context_width=16, heads=2, groups=4)
_SD2 = replace(_SD1, context_width=24, heads=None, head_width=8, linear_projections=True)
UNETS = {
    SD1: _SD1,
    SD2: _SD2,
    SDXL: replace(
        _SD2,
        widths=(16, 16, 32),
        encoder_depths=((0, 0), (1, 1), (2, 2)),
        middle_depth=2,
        decoder_depths=((2, 2, 2), (1, 1, 1), (0, 0, 0)),
        context_width=16 + 32,
        label_width=32 + 6 * 256,
    ),
    SDXL_REFINER: replace(
        _SD2,
        encoder_depths=((0, 0), (1, 1), (1, 1), (0, 0)),
        decoder_depths=((0, 0, 0), (1, 1, 1), (1, 1, 1), (0, 0, 0)),
        context_width=32,
        label_width=32 + 5 * 256,
    ),
}

_CLIP_L = ClipConfig(width=16, layers=3, heads=2, hidden_width=32)
_CLIP_H = ClipConfig(width=24, layers=4, heads=2, hidden_width=32, quick_gelu=False)
_CLIP_G = replace(_CLIP_H, width=32, pooled_width=32)
CLIPS = {SD1: (_CLIP_L,), SD2: (_CLIP_H,), SDXL: (_CLIP_L, _CLIP_G), SDXL_REFINER: (_CLIP_G,)}

VAE = VaeConfig(widths=(8, 8, 16, 16), blocks=1, groups=4)


def weights(config, seed=0):
    """Float32 tensors under file names that keep activations near unit size, exact in float16."""
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for key, shape in expected_shapes(config).items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) == 1:
            noise = 1 + 0.1 * noise if key.endswith("weight") else 0.02 * noise
        elif not key.startswith("embeddings."):
            noise *= (1.8 if "hint" in key else 1) * prod(shape[1:]) ** -0.5
        tensors[key] = noise.half().float()
    return tensors


def recipe(config, seed=0):
    return Recipe(config, InMemory("tiny", weights(config, seed)))


def models(family=SD1, *, seed=0, inpainting=False, prediction="eps", **unet_fields):
    """A model, its text encoders and its VAE, with no file behind them."""
    unet = replace(UNETS[family], **{"in_channels": 9 if inpainting else 4, **unet_fields})
    return Checkpoint(
        Model(recipe(unet, seed), family, NoiseLevels(prediction)),
        Clip(tuple(recipe(config, seed) for config in CLIPS[family]), family),
        Vae(recipe(VAE, seed)),
    )


def control(family=SD1, *, seed=1, **unet_fields):
    """A ControlNet with no file behind it."""
    config = ControlNetConfig(replace(UNETS[family], **unet_fields), hint_widths=(4, 4, 8, 8))
    return ControlNet(recipe(config, seed), family)


def checkpoint(path, family=SD1, **options):
    """Writes what `models` returns. Like the other writers, it makes folders and returns `path`."""
    save_checkpoint(path, *models(family, **options))
    return path


def controlnet(path, family=SD1, **options):
    save_controlnet(path, control(family, **options))
    return path


def lora_tensors(family=SD1, *, seed=2, rank=2, alpha=1.0):
    """Factors for every attention layer, named as kohya's trainer names them."""
    unet = expected_shapes(UNETS[family])
    names = diffusers_names(unet) if family in (SD1, SD2) else {key: key for key in unet}
    shapes = {f"lora_unet.{names[key]}": shape for key, shape in unet.items()}
    for number, config in enumerate(CLIPS[family], 1):
        owner = f"lora_te{number if family == SDXL else ''}.text_model"
        shapes |= {f"{owner}.{key}": shape for key, shape in expected_shapes(config).items()}

    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for key, shape in shapes.items():
        if "attn" in key and key.endswith(".weight"):
            layer = key.removesuffix(".weight").replace(".", "_")
            rows, columns = matrix_shape(shape)
            down = torch.randn(rank, columns, generator=generator) * columns**-0.5
            tensors[f"{layer}.lora_down.weight"] = down
            tensors[f"{layer}.lora_up.weight"] = 0.5 * torch.randn(rows, rank, generator=generator)
            tensors[f"{layer}.alpha"] = torch.tensor(alpha)
    return tensors


def lora(path, family=SD1, **options):
    save_tensors(path, lora_tensors(family, **options))
    return path


def embedding(path, family=SD1, *, seed=3, vectors=2):
    generator = torch.Generator().manual_seed(seed)
    keys = ("clip_l", "clip_g") if family == SDXL else ("emb_params",)
    tensors = {
        key: torch.randn(vectors, config.width, generator=generator)
        for key, config in zip(keys, CLIPS[family], strict=True)
    }
    save_tensors(path, tensors)
    return path


def rewrite(path, change, *, metadata=None):
    """Lets `change` alter a safetensors file's dict of tensors in place."""
    file = WeightsFile.at(path)
    tensors = dict(file.open())
    change(tensors)
    save_tensors(path, tensors, file.metadata if metadata is None else metadata)
    return path
