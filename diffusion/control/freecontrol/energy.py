"""What guidance minimises. Keys are [layers, pictures, positions, channels].

Nothing here reads a value on the host, so all of it can be captured in a CUDA graph.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffusion.control.freecontrol.basis import Components

APPEARANCE_COMPONENTS = 2


@dataclass(frozen=True)
class Factors:
    """Of the other terms, beside the foreground's 1."""

    background: float = 10.0
    appearance: float = 0.1


def stretched(values: Tensor, dim: int) -> Tensor:
    """From 0 to 1 along an axis. Gradients take the extremes as constants."""
    low, high = values.detach().aminmax(dim=dim, keepdim=True)
    return (values - low) / (high - low + 1e-7)


def structure(keys: Tensor, components: Components) -> Tensor:
    """Each position's coordinates, as [layers, pictures, positions, components]."""
    means, axes = components
    return stretched((keys - means[:, None, None]) @ axes.mT[:, None], dim=2)


def token_attention(queries: Tensor, text_keys: Tensor, heads: int, tokens: Tensor) -> Tensor:
    """How much each position attends to the text where `tokens` is 1, as [pictures, positions]."""
    queries, text_keys = (
        x.unflatten(-1, (heads, -1)).transpose(2, 3) for x in (queries, text_keys)
    )
    chances: Tensor = (queries @ text_keys.mT * queries.shape[-1] ** -0.5).softmax(-1)
    return (chances @ tokens).mean((0, 2))


def foreground(own: Tensor, guide: Tensor, mask: Tensor) -> Tensor:
    """The distance to the guide's structure within a mask of [pictures, positions].

    Like the other terms, it has a value for each layer and picture.
    """
    return ((own - guide).square().mean(3) * mask).sum(2) / mask.sum(1).clamp(min=1)


def background(own: Tensor, guide: Tensor, mask: Tensor) -> Tensor:
    """Outside the mask, whatever stands out more than anything does in the guide."""
    outside = 1 - mask[..., None]
    return (own * outside - (guide * outside).amax(2, keepdim=True)).relu().square().mean((2, 3))


def looks(keys: Tensor, coordinates: Tensor) -> Tensor:
    """The average key of the places where each leading component is strong."""
    leading = coordinates[..., :APPEARANCE_COMPONENTS]
    weights = (leading * (leading > 0.5)).mT
    return weights @ keys / (weights.sum(3, keepdim=True) + 1e-5)


def appearance(keys: Tensor, sibling_keys: Tensor, components: Components) -> Tensor:
    leading = components._replace(axes=components.axes[:, :APPEARANCE_COMPONENTS])
    own, sibling = (looks(each, structure(each, leading)) for each in (keys, sibling_keys))
    return (own - sibling).square().mean((2, 3))


def energy(
    keys: Tensor,
    guide_keys: Tensor,
    sibling_keys: Tensor | None,
    mask: Tensor,
    components: Components,
    factors: Factors,
) -> Tensor:
    """Summed over pictures, so that each has the gradient that it would have alone."""
    own, guide = structure(keys, components), structure(guide_keys, components)
    total = foreground(own, guide, mask) + factors.background * background(own, guide, mask)
    if sibling_keys is not None:
        total = torch.add(
            total, appearance(keys, sibling_keys, components), alpha=factors.appearance
        )
    return total.mean(0).sum()
