"""Mixing two networks' weights, as a patch: nothing is read until the result is used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from diffusion.recipe import Edit, Recipe, editor
from diffusion.runtime.loading import fetch
from diffusion.weights.parts import expected_shapes


@dataclass(frozen=True)
class Mix:
    """A `Patch` that makes each listed weight `own * itself + theirs * the other network's`."""

    other: Recipe[Any]
    factors: tuple[tuple[str, float, float], ...]
    """Key, own and theirs."""

    def edits(self) -> Mapping[str, Edit]:
        stored, name = self.other.source.open(), self.other.source.name
        shapes = expected_shapes(self.other.config)
        edited = editor(self.other.patches)

        def mixed(key: str, own: float, theirs: float, weight: Tensor) -> Tensor:
            other = edited(key, fetch(stored, key, shapes[key], name).to(weight))
            return (weight * own).add_(other, alpha=theirs)

        return {entry[0]: partial(mixed, *entry) for entry in self.factors}


def merge(
    first: Recipe[Any], second: Recipe[Any], factors: Callable[[str], tuple[float, float]]
) -> Recipe[Any]:
    """`factors` gives the two networks' shares of a key. Unmatched weights stay the first's."""
    skipped = set(unmatched(first, second))
    shares = ((key, *factors(key)) for key in expected_shapes(first.config) if key not in skipped)
    changed = tuple(share for share in shares if share[1:] != (1, 0))
    return first.patched(Mix(second, changed)) if changed else first


def unmatched(first: Recipe[Any], second: Recipe[Any]) -> list[str]:
    """The first network's keys that the second lacks, or has in another shape."""
    theirs = expected_shapes(second.config)
    return [key for key, shape in expected_shapes(first.config).items() if theirs.get(key) != shape]
