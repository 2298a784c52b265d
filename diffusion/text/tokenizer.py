"""CLIP's byte-pair tokenizer. The vocabulary follows from the merges that ship beside it."""

import gzip
from functools import cache
from importlib.resources import files

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

START = 49406
END = 49407

_MARKERS = ["<|startoftext|>", "<|endoftext|>"]
_WORD = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def tokenize(text: str) -> list[int]:
    """The ids of plain text, without start and end markers."""
    # JSON can carry half of a surrogate pair, which is not text.
    ids: list[int] = _tokenizer().encode(text.encode(errors="ignore").decode()).ids
    return ids


@cache
def _tokenizer() -> Tokenizer:
    lines = gzip.decompress((files(__package__) / "merges.txt.gz").read_bytes()).decode()
    merges = [(left, right) for left, right in map(str.split, lines.split("\n"))]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges), *_MARKERS]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}

    tokenizer = Tokenizer(models.BPE(vocabulary, merges, end_of_word_suffix="</w>"))
    tokenizer.add_special_tokens(_MARKERS)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    return tokenizer
