"""Results by key, shared by every job of a worker."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from executor.jobs import Shown
from executor.keys import Key
from executor.sizes import size_of

ENTRY_OVERHEAD = 600
"""Bytes that the key and the bookkeeping take, so that tiny results also fill the budget."""


@dataclass(frozen=True, slots=True)
class Result:
    outputs: Sequence[list[Any]]
    """Every value travels as a list, usually of one item."""
    shown: Shown
    warnings: Sequence[str]
    is_intact: Callable[[], bool] | None = None
    """If the node wrote files: whether they are as it left them. If not, the result is void."""


class ResultCache:
    """Thread-safe. Past the budget, the results used longest ago are dropped."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self.used_bytes = 0
        self._entries: OrderedDict[Key, tuple[Result, int]] = OrderedDict()
        self._underway: set[Key] = set()
        self._changed = threading.Condition()

    def get(self, key: Key) -> Result | None:
        with self._changed:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            result, _ = self._entries[key]
        return result if result.is_intact is None or result.is_intact() else None

    def obtain(
        self, key: Key, compute: Callable[[], Result], check_cancelled: Callable[[], None]
    ) -> Result:
        """The result, computed here unless it is cached or another job is computing it.

        If that job fails or is cancelled, this one takes over. `compute` must not wait for
        another key, which is what rules out a deadlock.
        """
        with self._changed:
            while key in self._underway:
                check_cancelled()
                self._changed.wait(0.05)
            self._underway.add(key)
        try:
            if (result := self.get(key)) is None:
                result = compute()
                self._put(key, result)
            return result
        finally:
            with self._changed:
                self._underway.remove(key)
                self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._entries.clear()
            self.used_bytes = 0

    def _put(self, key: Key, result: Result) -> None:
        size = ENTRY_OVERHEAD + size_of([result.outputs, result.shown, result.warnings])
        with self._changed:
            if key in self._entries:
                self.used_bytes -= self._entries.pop(key)[1]
            if size > self.budget_bytes:
                return
            self._entries[key] = result, size
            self.used_bytes += size
            while self.used_bytes > self.budget_bytes:
                _, (_, freed) = self._entries.popitem(last=False)
                self.used_bytes -= freed
