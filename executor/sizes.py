"""How much memory a result keeps alive."""

import sys
from types import FunctionType, ModuleType
from typing import Any

from PIL.Image import Image


def size_of(value: object) -> int:
    """An estimate in bytes. What several results share counts towards each of them."""
    total = 0
    seen: set[int] = set()
    waiting: list[Any] = [value]
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        if isinstance(item, list | tuple | set | frozenset):
            waiting += item
        elif isinstance(item, str | int | float | type | ModuleType | FunctionType):
            pass
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif hasattr(item, "untyped_storage"):
            # A slice of a tensor keeps the whole of it.
            total += item.untyped_storage().nbytes()
        elif hasattr(item, "nbytes"):
            # An array has counted its own data; a view has none, and keeps its owner.
            waiting.append(getattr(item, "base", None))
        elif isinstance(item, Image):
            total += 4 * item.width * item.height
        else:
            waiting += getattr(item, "__dict__", {}).values()
            waiting += [getattr(item, name, None) for name in getattr(item, "__slots__", ())]
    return total
