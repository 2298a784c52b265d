"""Tiny adapters for the models of `tiny`, as values and as files."""

import torch

from diffusion.models import SD1, SDXL, ControlNet
from diffusion.networks.clip_vision import VisionConfig
from diffusion.networks.ip_adapter import IpAdapterConfig, ResamplerConfig
from diffusion.networks.t2i_adapter import AdapterConfig
from diffusion.networks.unicontrol import UniControlConfig
from diffusion.weights.parts import expected_shapes
from diffusion.weights.saving import save_tensors
from tests import tiny

VISION = VisionConfig(16, 3, 1, 32, quick_gelu=True, pooled_width=8, patch=4, side=12)


def t2i_adapter(family=SD1):
    config = AdapterConfig(widths=(16, 16, 32, 32), xl=family == SDXL)
    return ControlNet(tiny.recipe(config), family)


def unicontrol():
    return ControlNet(
        tiny.recipe(UniControlConfig(tiny.UNETS[SD1], hint_widths=(4, 8, 8, 16))), SD1
    )


def ip_config(unet, plus=False):
    shapes = expected_shapes(unet)
    widths = tuple(
        shape[0]
        for half in ("input", "output", "middle")
        for key, shape in shapes.items()
        if key.startswith(half) and key.endswith("attn2.to_q.weight")
    )
    if not plus:
        return IpAdapterConfig(VISION.pooled_width, unet.context_width, 4, widths)
    resampler = ResamplerConfig(width=24, attention_width=128, hidden_width=96, layers=4)
    return IpAdapterConfig(VISION.width, unet.context_width, 16, widths, resampler)


def write(path, config):
    save_tensors(path, tiny.weights(config))
    return path


def grouped(tensors):
    """As the published pickles hold an IP-Adapter."""
    groups = {}
    for key, tensor in tensors.items():
        group, name = key.split(".", 1)
        groups.setdefault(group, {})[name] = tensor
    return groups


def write_pickle(path, config):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(grouped(tiny.weights(config)), path)
    return path
