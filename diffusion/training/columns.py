"""Columns that are computed when first asked for, so that training starts at once."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import psutil
import torch
from torch import Tensor

Key = TypeVar("Key", bound=Hashable)

_MEMORY_SHARE = 8


class Computed(Generic[Key]):
    """Keeps what it computes, until that fills an eighth of the free memory.

    Nothing is evicted: examples come in shuffled order, where old values are as good as new ones.
    """

    def __init__(self, keys: Sequence[Key], compute: Callable[[Key], Tensor]) -> None:
        self._keys, self._compute = keys, compute
        self._kept: dict[Key, Tensor] = {}
        self._room = psutil.virtual_memory().available // _MEMORY_SHARE

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, indices: Tensor, /) -> Tensor:
        return torch.stack([self.value(self._keys[index]) for index in indices.tolist()])

    def value(self, key: Key) -> Tensor:
        if (value := self._kept.get(key)) is None:
            value = self._compute(key)
            if value.nbytes <= self._room:
                self._room -= value.nbytes
                self._kept[key] = value
        return value
