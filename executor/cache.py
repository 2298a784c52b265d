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
SMALL_BYTES = 2**14
SMALL_BUDGET_BYTES = 16 * 2**20
"""For all the small results, which would take a million jobs to fill the whole budget."""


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
        self._small: OrderedDict[Key, None] = OrderedDict()
        self._small_bytes = 0
        self._underway: set[Key] = set()
        self._changed = threading.Condition()

    def get(self, key: Key) -> Result | None:
        with self._changed:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            if key in self._small:
                self._small.move_to_end(key)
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
            self._small.clear()
            self.used_bytes = self._small_bytes = 0

    def _put(self, key: Key, result: Result) -> None:
        size = ENTRY_OVERHEAD + size_of([result.outputs, result.shown, result.warnings])
        with self._changed:
            if key in self._entries:
                self._drop(key)
            if size > self.budget_bytes:
                return
            self._entries[key] = result, size
            self.used_bytes += size
            if size <= SMALL_BYTES:
                self._small[key] = None
                self._small_bytes += size
            while self._small_bytes > SMALL_BUDGET_BYTES:
                self._drop(next(iter(self._small)))
            while self.used_bytes > self.budget_bytes:
                self._drop(next(iter(self._entries)))

    def _drop(self, key: Key) -> None:
        _, size = self._entries.pop(key)
        self.used_bytes -= size
        if size <= SMALL_BYTES:
            del self._small[key]
            self._small_bytes -= size
