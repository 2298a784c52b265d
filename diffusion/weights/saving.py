"""Writing checkpoints and ControlNets, under the key names that other tools read too.

A network in training becomes a recipe as `Recipe(config, InMemory(name, export(network)))`.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from diffusion.errors import DiffusionError
from diffusion.models import ControlNet, Family, Model, Vae
from diffusion.networks.clip import ClipConfig
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unet import UNetConfig
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe, editor
from diffusion.runtime.loading import fetch
from diffusion.text.encoder import Clip
from diffusion.weights.checkpoints import UNET_PREFIX, V_MARKER, ZERO_SNR_MARKER
from diffusion.weights.clips import places
from diffusion.weights.controlnets import CONTROL_PREFIX
from diffusion.weights.names import from_open_clip, to_open_clip
from diffusion.weights.parts import expected_shapes
from diffusion.weights.traits import Traits
from diffusion.weights.vaes import VAE_PREFIX


def save_checkpoint(
    path: Path,
    model: Model,
    clip: Clip | None = None,
    vae: Vae | None = None,
    dtype: torch.dtype = torch.float16,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Patches, such as LoRAs, are merged in."""
    traits = _traits(model.recipe.config, model.family).with_levels(model.levels)
    tensors = prefixed(UNET_PREFIX, merged_weights(model.recipe, dtype))
    if model.levels.prediction == "v":
        tensors[V_MARKER] = torch.empty(0)
    if model.levels.zero_terminal_snr:
        tensors[ZERO_SNR_MARKER] = torch.empty(0)
    if vae:
        tensors |= prefixed(VAE_PREFIX, merged_weights(vae.recipe, dtype))
        traits = replace(traits, vae_groups=cast(VaeConfig, vae.recipe.config).groups)
    if clip:
        for recipe, ((prefix, naming), *_) in zip(clip.encoders, places(model.family), strict=True):
            weights = merged_weights(recipe, dtype)
            if naming is from_open_clip:
                tensors |= prefixed(prefix, to_open_clip(weights))
            else:
                tensors |= prefixed(f"{prefix}text_model.", weights)
        configs = [cast(ClipConfig, recipe.config) for recipe in clip.encoders]
        traits = replace(
            traits,
            text_heads=[config.heads for config in configs],
            text_quick_gelu=[config.quick_gelu for config in configs],
        )
    save_tensors(path, tensors, {**(metadata or {}), **traits.metadata()})


def save_controlnet(
    path: Path,
    net: ControlNet,
    dtype: torch.dtype = torch.float16,
    metadata: Mapping[str, str] | None = None,
) -> None:
    config = net.recipe.config
    unet = config.unet if isinstance(config, ControlNetConfig) else config
    traits = replace(_traits(unet, net.family), pools_residuals=net.pools_residuals)
    tensors = prefixed(CONTROL_PREFIX, merged_weights(net.recipe, dtype))
    save_tensors(path, tensors, {**(metadata or {}), **traits.metadata()})


def save_vae(
    path: Path,
    vae: Vae,
    dtype: torch.dtype = torch.float16,
    metadata: Mapping[str, str] | None = None,
) -> None:
    traits = Traits(vae_groups=cast(VaeConfig, vae.recipe.config).groups)
    save_tensors(path, merged_weights(vae.recipe, dtype), {**(metadata or {}), **traits.metadata()})


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a safetensors file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors makes files that only their owner reads.
        contiguous = {key: tensor.contiguous() for key, tensor in tensors.items()}
        save_file(contiguous, partial, dict(metadata) if metadata else None)
        partial.chmod(usual_mode)
        partial.replace(path)


def merged_weights(recipe: Recipe[nn.Module], dtype: torch.dtype) -> dict[str, Tensor]:
    """A recipe's tensors on the CPU, with its patches applied."""
    stored, edited = recipe.source.open(), editor(recipe.patches)
    return {
        key: edited(key, fetch(stored, key, shape, recipe.source.name).cpu()).to(dtype)
        for key, shape in expected_shapes(recipe.config).items()
    }


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def _traits(config: object, family: Family) -> Traits:
    if not isinstance(config, UNetConfig):
        raise DiffusionError("Only a UNet or a ControlNet for one can be saved in this form.")
    return Traits(
        family=family.name,
        latent_scale=family.latent_scale,
        heads=config.heads,
        head_width=config.head_width,
        groups=config.groups,
    )
