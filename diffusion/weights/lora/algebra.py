"""What each kind of LoRA layer adds to a weight. Weights are taken as matrices, [out, the rest]."""

from collections.abc import Mapping
from math import prod

import torch
from torch import Tensor

from diffusion.runtime.loading import Shape
from diffusion.weights.files import Shapes

Factors = Mapping[str, Tensor]
"""A layer's tensors by role."""


def matrix_shape(shape: Shape) -> tuple[int, int]:
    return shape[0], prod(shape[1:])


def change_shape(shapes: Shapes) -> tuple[int, int]:
    """The shape of a layer's change. A LookupError means that its factors are not a whole set."""

    def product(left: str, right: str) -> tuple[int, int]:
        (rows, inner), (rank, columns) = matrix_shape(shapes[left]), matrix_shape(shapes[right])
        if inner != rank or rank == 0:
            raise LookupError(left)
        return rows, columns

    def kronecker_factor(name: str) -> tuple[int, int]:
        return matrix_shape(shapes[name]) if name in shapes else product(f"{name}_a", f"{name}_b")

    if "diff" in shapes:
        return matrix_shape(shapes["diff"])
    if "up" in shapes:
        rows, columns = product("up", "down")
        return rows, columns * prod(shapes.get("mid", ())[2:])
    if "hada_w1_a" in shapes:
        if (shape := product("hada_w1_a", "hada_w1_b")) != product("hada_w2_a", "hada_w2_b"):
            raise LookupError("hada_w2_a")
        return shape
    first, second = kronecker_factor("lokr_w1"), kronecker_factor("lokr_w2")
    return first[0] * second[0], first[1] * second[1]


def rank(factors: Factors) -> int | None:
    """What alpha is divided by. Alpha does not apply to a layer without low-rank factors."""
    roles = ("down", "hada_w1_b", "lokr_w2_b", "lokr_w1_b")
    return next((len(factors[role]) for role in roles if role in factors), None)


def merge(factors: Factors, scale: float, strength: float, weight: Tensor) -> Tensor:
    """A weight with a layer merged in, computed on the weight's device."""
    factors = {role: tensor.to(weight, non_blocking=True) for role, tensor in factors.items()}
    magnitude = factors.get("magnitude", factors.get("dora_scale"))
    if magnitude is None:
        return _add_change(weight, factors, scale * strength)

    # DoRA. PEFT's magnitudes are for outputs, whatever their shape; kohya's may be for inputs.
    direction = _add_change(weight, factors, scale)
    axis = int("dora_scale" in factors and len(magnitude) == 1)
    others = [other for other in range(weight.ndim) if other != axis]
    norm = torch.linalg.vector_norm(direction, dim=others, keepdim=True).clamp_min(1e-12)
    return weight.lerp(direction * (magnitude.reshape(norm.shape) / norm), strength)


def _add_change(weight: Tensor, factors: Factors, scale: float) -> Tensor:
    if "up" not in factors:
        return weight.add(_dense_change(factors).reshape(weight.shape), alpha=scale)
    up, down = factors["up"].flatten(1), factors["down"].flatten(1)
    if "mid" in factors:
        down = torch.einsum("ab...,bi->ai...", factors["mid"], down).flatten(1)
    return torch.addmm(weight.flatten(1), up, down, alpha=scale).view(weight.shape)


def _dense_change(factors: Factors) -> Tensor:
    def matrix(name: str) -> Tensor:
        if name in factors:
            return factors[name].flatten(1).contiguous()
        return factors[f"{name}_a"].flatten(1) @ factors[f"{name}_b"].flatten(1)

    if "diff" in factors:
        return factors["diff"]
    if "hada_w1_a" in factors:
        return matrix("hada_w1") * matrix("hada_w2")
    return torch.kron(matrix("lokr_w1"), matrix("lokr_w2"))
