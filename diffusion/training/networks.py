"""Networks to train: loaded from a recipe, fresh, or a ControlNet grown from a UNet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import nn

from diffusion.networks import unet_blocks, vae
from diffusion.networks.controlnet import ControlledEncoder, ControlNetConfig
from diffusion.networks.unet import UNet
from diffusion.recipe import Config, Recipe
from diffusion.runtime.layers import Conv, Linear, UpsampleConv
from diffusion.runtime.loading import export, load
from diffusion.weights.parts import InMemory
from diffusion.weights.saving import merged_weights

Network = TypeVar("Network", bound=nn.Module)


def loaded(recipe: Recipe[Network], dtype: torch.dtype = torch.float32) -> Network:
    """A copy of its own on the CPU, with the recipe's patches merged in."""
    with torch.device("meta"):
        network = recipe.config.build()
    load(network, merged_weights(recipe, dtype), recipe.source.name)
    return network.requires_grad_()


def as_recipe(config: Config[Network], network: Network, name: str = "trained") -> Recipe[Network]:
    return Recipe(config, InMemory(name, export(network)))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights from torch's own generator, which is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@torch.no_grad()
def fresh(config: Config[Network], seed: int) -> Network:
    """A UNet, ControlNet or VAE that starts shallow, and so learns quickly.

    Layers keep their input's variance, residual branches start at zero, and resampling starts
    near the identity.
    """
    with seeded(seed):
        network = config.build()
        for layer in network.modules():
            if isinstance(layer, Conv | Linear):
                _zero(layer)
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
    for module in network.modules():
        match module:
            case unet_blocks.ResBlock() | vae.ResBlock():
                _zero(module.conv2)
            case unet_blocks.SpatialTransformer() | vae.AttentionBlock():
                _zero(module.proj_out)
            case UpsampleConv(weight=weight) | vae.Halving(weight=weight):
                weight.mul_(0.3)[:, :, 1, 1] += torch.eye(len(weight))
            case UNet():
                _zero(module.conv_out)
            case ControlledEncoder():
                _zero(module.zero_convs, module.middle_block_out)
                for layer in module.input_hint_block[:-1:2]:
                    layer.get_parameter("weight").mul_(1.7)  # which the SiLU after it takes away
            case vae.Autoencoder():
                nn.init.eye_(module.quant_conv.weight)
                nn.init.eye_(module.post_quant_conv.weight)
                module.quant_conv.bias.chunk(2)[1].fill_(-5)  # a narrow posterior
                module.decoder.conv_out.weight *= 0.1
    return network


def add_control(unet: UNet, config: ControlNetConfig, seed: int) -> ControlledEncoder:
    """A copy of the UNet's encoder, behind layers of zeros: at first it changes nothing."""
    with seeded(seed):
        control = config.build()
    control.encoder.load_state_dict(unet.encoder.state_dict())
    _zero(control.input_hint_block[-1], control.zero_convs, control.middle_block_out)
    return control


def _zero(*modules: nn.Module) -> None:
    for module in modules:
        for parameter in module.parameters():
            nn.init.zeros_(parameter)
