"""Prompt syntax: `(emphasis)`, `(a weight:1.3)`, `\\(plain brackets\\)` and `embedding:name`."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from diffusion.errors import DiffusionError

MAX_CHARACTERS = 100_000
MAX_NESTING = 100
EMPHASIS = 1.1

_BRACKET = re.compile(r"(?<!\\)[()]")
_ESCAPED_BRACKET = re.compile(r"\\([()])")
_EMBEDDING = re.compile(r"(?<![^ \n])embedding:\s*(\S*[^\s,])")


class Run(NamedTuple):
    """A stretch of a prompt that has one weight."""

    text: str
    weight: float
    is_embedding: bool = False
    """Then `text` is the embedding's name."""


def parse(prompt: str) -> list[Run]:
    if len(prompt) > MAX_CHARACTERS:
        raise DiffusionError(
            f"The prompt has {len(prompt):,} characters. Shorten it to {MAX_CHARACTERS:,}."
        )
    return [
        Run(piece, weight, is_embedding=index % 2 == 1)
        for text, weight in _weighted(prompt, 1.0, nesting=0)
        for index, piece in enumerate(_EMBEDDING.split(text))
        if piece
    ]


def embedding_names(prompt: str) -> list[str]:
    """Each embedding that a prompt names, once."""
    return list(dict.fromkeys(run.text for run in parse(prompt) if run.is_embedding))


def _weighted(text: str, weight: float, nesting: int) -> Iterator[tuple[str, float]]:
    if nesting > MAX_NESTING:
        raise DiffusionError(
            f"The prompt nests more than {MAX_NESTING} brackets. Write a weight, as in (cat:1.3)."
        )
    for piece in _outer_pieces(text):
        if piece.startswith("(") and piece.endswith(")") and not piece.endswith("\\)"):
            yield from _weighted(*_group(piece[1:-1], weight), nesting + 1)
        else:
            yield _ESCAPED_BRACKET.sub(r"\1", piece), weight


def _outer_pieces(text: str) -> Iterator[str]:
    """Cuts before and after each outermost pair of brackets."""
    start = depth = 0
    for bracket in _BRACKET.finditer(text):
        opens = bracket[0] == "("
        depth += 1 if opens else -1
        if depth == int(opens):
            cut = bracket.start() if opens else bracket.end()
            yield text[start:cut]
            start = cut
    yield text[start:]


def _group(inside: str, outer_weight: float) -> tuple[str, float]:
    """The text and weight of a bracketed group. A written weight replaces the outer one."""
    text, _, number = inside.rpartition(":")
    try:
        weight = float(number)
    except ValueError:
        weight = math.nan
    return (text, weight) if text and math.isfinite(weight) else (inside, outer_weight * EMPHASIS)
