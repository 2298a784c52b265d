"""Carrying control over from the checkpoint that it was trained on to a fine-tune of that."""

from dataclasses import replace
from typing import Any

from diffusion.errors import DiffusionError
from diffusion.merging import merge, unmatched
from diffusion.models import ControlNet, Model
from diffusion.networks.t2i_adapter import AdapterConfig
from diffusion.recipe import Recipe
from diffusion.weights.offsets import Borrowed


def transferred(recipe: Recipe[Any], base: Model, target: Model) -> Recipe[Any]:
    """Adds `target - base` to each tensor that they have too."""
    if unmatched(base.recipe, target.recipe) or unmatched(target.recipe, base.recipe):
        raise DiffusionError(
            f"{target.recipe.source.name} has other layers than {base.recipe.source.name}, so it "
            "is no fine-tune of it. Choose two checkpoints of one kind."
        )
    return merge(merge(recipe, target.recipe, lambda _: (1, 1)), base.recipe, lambda _: (1, -1))


def transfer_control(net: ControlNet, base: Model, target: Model) -> ControlNet:
    source = net.recipe.source
    follows_its_model = isinstance(source, Borrowed) and source.lender is None
    if follows_its_model or isinstance(net.config, AdapterConfig):
        raise DiffusionError(
            f"{source.name} holds no copy of a UNet, so it has nothing to transfer. "
            f"Use it with {target.recipe.source.name} as it is."
        )
    return replace(net, recipe=transferred(net.recipe, base, target))
