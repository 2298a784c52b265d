"""Plugins get copies of their inputs, so that an edit in place cannot spoil the cache."""

import copy
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image

from diffusion.models import ControlNet, Model, Vae
from diffusion.recipe import Recipe
from diffusion.text.encoder import Clip
from graph import NodeDefinition

# Weights are too large to copy for each call, and the store knows them by identity.
_SHARED = (Model, Clip, Vae, ControlNet, Recipe, torch.nn.Module, ModuleType, Enum, str, int, float)


def copied(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """Like `deepcopy`, but networks, functions and what cannot be copied are shared."""
    memo = {} if memo is None else memo
    if id(value) not in memo:
        memo[id(value)] = value  # What a ring of references gets.
        memo[id(value)] = _copy(value, lambda part: copied(part, memo))
    return memo[id(value)]


def _copy(value: Any, again: Callable[[Any], Any]) -> Any:
    if isinstance(value, _SHARED) or callable(value):
        return value
    if isinstance(value, torch.Tensor):
        return value.clone()
    if isinstance(value, np.ndarray | Image.Image | set | bytearray):
        return value.copy()
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(again, value))
    try:
        twin = copy.copy(value)
    except Exception:
        return value
    if isinstance(value, list):
        twin[:] = map(again, value)
    elif isinstance(value, dict):
        twin.update({key: again(part) for key, part in value.items()})
    elif twin is not value and hasattr(value, "__dict__"):
        vars(twin).update({name: again(part) for name, part in vars(value).items()})
    return twin


def on_copies(definition: NodeDefinition) -> NodeDefinition:
    def own(name: str, value: Any) -> Any:
        if name == definition.context_parameter:
            return value
        return (lambda: copied(value())) if definition.inputs[name].lazy else copied(value)

    @wraps(definition.function)
    def function(**arguments: Any) -> Any:
        return definition.function(**{name: own(name, value) for name, value in arguments.items()})

    return replace(definition, function=function)
