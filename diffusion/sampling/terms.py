"""Guidance as a weighted sum: which predictions it adds up, and with what weight at each place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

import torch
from torch import Tensor

from diffusion.conditioning import Area, Condition, Conditioning
from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.resize import fit_batch, resize_mask

Side = tuple[Conditioning, float]
"""A conditioning and its coefficient. The first side is the positive one."""

FADE_CELLS = 8


@dataclass(frozen=True, eq=False)
class Term:
    condition: Condition
    side: int
    coefficient: float
    area: Area
    """Within the latent."""
    weight: Tensor
    """[pictures or 1, height or 1, width or 1] over the area."""


def cells(area: Area) -> tuple[EllipsisType, slice, slice]:
    """Indexes the area in a tensor whose last axes are height and width."""
    return ..., slice(area.top, area.top + area.height), slice(area.left, area.left + area.width)


def terms_of(sides: Sequence[Side], shape: Sequence[int], apart: Sequence[int] = ()) -> list[Term]:
    """A side whose coefficient is 0 has none, unless it is wanted `apart`."""
    lists = [list(conditioning.conditions) for conditioning, _ in sides]
    for own in lists:
        for condition in own:
            for other in lists:
                if other is not own:
                    other += _counterpart(condition, other)
    for other in lists[1:]:
        _share_controls(lists[0], other)
    return [
        _term(condition, side, coefficient, shape)
        for side, (conditions, (_, coefficient)) in enumerate(zip(lists, sides, strict=True))
        for condition in conditions
        if coefficient or side in apart
    ]


def mixtures(
    terms: Sequence[Term], shape: Sequence[int], apart: Sequence[int] = ()
) -> dict[Term, Tensor]:
    """Each term's factor in the sum: its coefficient, times its share of its side's weight.

    The last axis counts sums. After the guided one comes that of each side in `apart`.
    """
    pictures, _, height, width = shape
    # Uniform factors stay one number, so that plain guidance has one shape at every size.
    uniform = all(term.weight.numel() == 1 and term.area[2:] == (height, width) for term in terms)
    size = (pictures, 1, 1) if uniform else (pictures, height, width)
    totals = {term.side: torch.full(size, 1e-37) for term in terms}
    for term in terms:
        totals[term.side][cells(term.area)] += term.weight
    factors = {}
    for term in terms:
        share = term.weight / totals[term.side][cells(term.area)]
        coefficients = [term.coefficient, *(term.side == side for side in apart)]
        factors[term] = share[..., None] * torch.tensor(coefficients, dtype=share.dtype)
    return factors


def _counterpart(condition: Condition, others: list[Condition]) -> list[Condition]:
    """A crop is guided against the same crop, under the other side's most local prompt."""
    area = condition.area
    if area is None:
        return []
    around = [other for other in others if other.area is None or _contains(other.area, area)]
    nearest = min(around, key=_size, default=None)
    if nearest is None or nearest.area == area:
        return []
    return [
        replace(
            condition,
            context=nearest.context,
            pooled=nearest.pooled,
            framing=nearest.framing,
            extra_channels=nearest.extra_channels,
        )
    ]


def _size(condition: Condition) -> float:
    return condition.area.height * condition.area.width if condition.area else float("inf")


def _contains(outer: Area, inner: Area) -> bool:
    return (
        outer.top <= inner.top <= outer.top + outer.height - inner.height
        and outer.left <= inner.left <= outer.left + outer.width - inner.width
    )


def _share_controls(positive: list[Condition], negative: list[Condition]) -> None:
    places = [place for place, condition in enumerate(negative) if condition.area is None]
    if not places or any(negative[place].controls for place in places):
        return
    shared = [
        condition.controls
        for condition in positive
        if condition.area is None and condition.controls and condition.controls[-1].both_sides
    ]
    for number, controls in enumerate(shared):
        place = places[number % len(places)]
        negative[place] = replace(negative[place], controls=controls)


def _term(condition: Condition, side: int, coefficient: float, shape: Sequence[int]) -> Term:
    pictures, _, height, width = shape
    top, left, rows, columns = condition.area or (0, 0, height, width)
    area = Area(top, left, min(rows, height - top), min(columns, width - left))
    if min(area.height, area.width) < 1:
        raise DiffusionError(
            f"A conditioning area at x={left * CELL}, y={top * CELL} covers none of the "
            f"{width * CELL}x{height * CELL} picture. Move it, or use a larger latent."
        )
    if condition.mask is not None:
        weight = fit_batch(resize_mask(condition.mask, height, width), pictures)[:, 0][cells(area)]
    elif condition.area:
        down, across = _fade(top, area.height, height), _fade(left, area.width, width)
        weight = torch.outer(down, across)[None]
    else:
        weight = torch.ones(1, 1, 1)
    return Term(condition, side, coefficient, area, weight * condition.strength)


def _fade(start: int, length: int, whole: int) -> Tensor:
    """Ones, falling off towards each end that lies inside the picture."""
    span = max(min(FADE_CELLS, length // 4), 1)
    rising = (torch.arange(1, length + 1) / span).clamp(max=1)
    flat = torch.ones(length)
    return (rising if start else flat) * (rising.flip(0) if start + length < whole else flat)
