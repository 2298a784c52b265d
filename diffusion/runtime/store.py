"""The networks that are loaded, within a byte budget, and who is using them."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from diffusion.recipe import Patch, Recipe
from diffusion.runtime.hardware import Hardware
from diffusion.runtime.resident import Resident

CHECK_SECONDS = 0.05


@dataclass
class _Entry:
    resident: Resident
    patches: tuple[Patch, ...] = ()
    """What the current leases asked for."""
    leases: int = 0
    waiting: deque[object] = field(default_factory=deque)


class Store:
    """Recipes that differ only in their patches share one network, and take turns with it."""

    def __init__(self, hardware: Hardware, budget: int) -> None:
        self.budget = budget
        self._hardware = hardware
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._changed = threading.Condition()

    @property
    def size(self) -> int:
        """Bytes of weights, counting those that are about to be loaded."""
        with self._changed:
            return sum(entry.resident.size for entry in self._entries.values())

    @contextmanager
    def lease(
        self, recipe: Recipe[Any], plain: bool, check: Callable[[], None]
    ) -> Iterator[Resident]:
        """Reserves a network for this recipe's patches. The caller merges them.

        `check` is called while other jobs have their turn, and may raise to give up.
        """
        key, ticket = (recipe.config, recipe.source, plain), object()
        with self._changed:
            if key not in self._entries:
                self._entries[key] = _Entry(Resident(recipe, self._hardware, plain))
            self._entries.move_to_end(key)
            entry = self._entries[key]
            # First come, first served: a stream of like jobs must not starve an unlike one.
            entry.waiting.append(ticket)
            try:
                while entry.waiting[0] is not ticket or (
                    entry.leases and entry.patches != recipe.patches
                ):
                    check()
                    self._changed.wait(CHECK_SECONDS)
            finally:
                entry.waiting.remove(ticket)
                self._changed.notify_all()
            entry.leases += 1
            entry.patches = recipe.patches
        try:
            yield entry.resident
        finally:
            with self._changed:
                entry.leases -= 1
                self._changed.notify_all()

    def shrink(self, size: int) -> int:
        """Drops idle networks, oldest first, until the rest fit in `size` bytes. Says how many."""
        with self._changed:
            before = len(self._entries)
            for key, entry in list(self._entries.items()):
                if self.size <= size:
                    break
                if not entry.leases and not entry.waiting:
                    del self._entries[key]
            return before - len(self._entries)
