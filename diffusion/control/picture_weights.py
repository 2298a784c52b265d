"""How much a picture prompt counts in each of a UNet's transformer blocks.

Some blocks settle the layout and others the style (Wang et al., 2024). The names and numbers here
are those that workflows made with ComfyUI_IPAdapter_plus rely on.
"""

from typing import Literal, NamedTuple

from diffusion.errors import DiffusionError

WeightType = Literal[
    "linear",
    "ease in",
    "ease out",
    "ease in-out",
    "reverse in-out",
    "weak input",
    "weak output",
    "weak middle",
    "strong middle",
    "style transfer",
    "composition",
    "strong style transfer",
    "style and composition",
    "style transfer precise",
    "composition precise",
]
Stage = Literal["input", "middle", "output"]

_FAINTEST, _WEAK, _TRACE = 0.05, 0.2, 0.1


class BlockWeight(NamedTuple):
    weight: float
    repels: bool = False
    """The picture goes to the negative side, and the positive side gets none."""


class _Roles(NamedTuple):
    style: frozenset[int]
    layout: dict[int, float]


_ROLES_BY_BLOCK_COUNT = {
    16: _Roles(frozenset((*range(4), *range(9, 16))), {4: 0.25, 5: 1.0}),  # SD1
    11: _Roles(frozenset((6,)), {3: 1.0}),  # SDXL
}


def block_weight(
    kind: WeightType, weight: float, stage: Stage, number: int, count: int
) -> BlockWeight:
    """The UNet's `count` blocks are numbered in the order that they run."""
    if "style" in kind or "composition" in kind:
        return _by_role(kind, weight, number, count)
    along = number / count
    rise = {
        "ease in": 1 - along,
        "ease out": along,
        "ease in-out": 1 - abs(2 * along - 1),
        "reverse in-out": abs(2 * along - 1),
    }
    if kind in rise:
        return BlockWeight(weight * (_FAINTEST + (1 - _FAINTEST) * rise[kind]))
    is_weak = kind == f"weak {stage}" or (kind == "strong middle" and stage != "middle")
    return BlockWeight(weight * _WEAK if is_weak else weight)


def _by_role(kind: WeightType, weight: float, number: int, count: int) -> BlockWeight:
    if count not in _ROLES_BY_BLOCK_COUNT:
        raise DiffusionError(f"weight_type {kind!r} needs an SD1 or SDXL model. Use 'linear'.")
    roles = _ROLES_BY_BLOCK_COUNT[count]
    style, layout = float(number in roles.style), roles.layout.get(number, 0.0)
    match kind:
        case "style transfer":
            return BlockWeight(weight * style)
        case "composition":
            return BlockWeight(weight * layout)
        case "strong style transfer":
            return BlockWeight(0.0 if layout else weight)
        case "style and composition":
            return BlockWeight(weight * style + layout)
        case "style transfer precise":
            return BlockWeight(weight * (style + layout), repels=bool(layout))
        case _:
            return BlockWeight(weight * (style + layout or _TRACE), repels=not layout)
