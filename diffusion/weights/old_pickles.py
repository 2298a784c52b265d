"""PyTorch's format from before 1.6, which torch itself no longer reads safely.

A file has five pickles: a magic number, a version, the machine, the content and its storages'
keys. Then comes each storage, as a count of its values and their little-endian bytes.
"""

import os
import pickle
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from io import BufferedReader
from typing import Any

import torch
from torch import Tensor

_STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def load(stream: BufferedReader, stand_ins: Mapping[str, object]) -> object:
    """`stand_ins` are what the file gets for the names of classes that hold no weights."""
    unpickler = _Unpickler(stream, stand_ins)
    *_, content, keys = (unpickler.load() for _ in range(5))
    for key in keys:
        values = unpickler.storages.pop(key)
        count = int.from_bytes(stream.read(8), "little")
        filled = stream.readinto(values.view(torch.uint8).numpy().data)
        if (count, filled) != (len(values), values.nbytes):
            raise EOFError(f"Storage {key} is incomplete.")
    if unpickler.storages:
        raise EOFError("A storage is missing.")
    return content


# The unpickler written in C would allocate gigabytes for one damaged index.
class _Unpickler(pickle._Unpickler):
    """Imports nothing. A storage is a flat tensor, which is filled afterwards."""

    def __init__(self, stream: BufferedReader, stand_ins: Mapping[str, object]) -> None:
        super().__init__(stream, encoding="latin1")
        self.storages: dict[str, Tensor] = {}
        self._stand_ins = stand_ins
        self._room = os.fstat(stream.fileno()).st_size

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return _view
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
        if (stand_in := self._stand_ins.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name} is not allowed.")
        return stand_in

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, count, part = pid
        if key not in self.storages:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                raise EOFError("The storages are larger than the file.")
            self.storages[key] = torch.empty(count, dtype=dtype)
        return self.storages[key].narrow(0, *part[1:]) if part else self.storages[key]


def _view(
    values: Tensor, offset: int, shape: Sequence[int], strides: Sequence[int], *_: object
) -> Tensor:
    return values.as_strided(shape, strides, values.storage_offset() + offset)
