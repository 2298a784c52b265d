"""Fits a prompt of any length into the windows of 77 tokens that CLIP reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from diffusion.errors import DiffusionError
from diffusion.text.tokenizer import END, START

CHUNK_LENGTH = 77
MAX_CHUNKS = 128

_ROOM = CHUNK_LENGTH - 2
_SHORTEST_TO_SPLIT = 8


class Token(NamedTuple):
    id: int
    weight: float = 1.0


def split_into_chunks(runs: Iterable[Sequence[Token]]) -> list[list[Token]]:
    """At least one chunk. A short run that does not fit moves whole to the next."""
    chunks: list[list[Token]] = [[]]
    for run in runs:
        if len(run) < _SHORTEST_TO_SPLIT and len(chunks[-1]) + len(run) > _ROOM:
            chunks.append([])
        for token in run:
            if len(chunks[-1]) == _ROOM:
                chunks.append([])
            chunks[-1].append(token)
        if len(chunks) > MAX_CHUNKS:
            raise DiffusionError(f"The prompt has over {MAX_CHUNKS * _ROOM:,} tokens. Shorten it.")
    return chunks


def framed(chunk: Sequence[Token], padding: int) -> list[Token]:
    """A chunk between its start and end markers, padded to full length."""
    return [Token(START), *chunk, Token(END), *[Token(padding)] * (_ROOM - len(chunk))]
