"""PyTorch's pickled files, read without running any of their code."""

import pickle
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from diffusion.errors import ModelFileError
from diffusion.weights import old_pickles

ZIP_MAGIC = b"PK"
LEGACY_MAGIC = b"\x80\x02\x8a\x0a"

_REMAP_BYTES = 256 << 20
_MAX_NESTING = 4
_WRAPPERS = ("state_dict", "string_to_param", "params_ema", "params")

# What trainers leave beside the weights. Each name is unpickled as an `_Inert`.
_BYSTANDERS = (
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
    "torch.nn.modules.container.ParameterDict",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
)
# Plain values, which torch's own reader of zip pickles knows.
_PLAIN = ("_codecs.encode", "__builtin__.set", "collections.Counter", "torch.Size", "torch.device")


class _Inert:
    """Stands in for a harmless class or function, and keeps only a module's parameters."""

    parameters: object = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.parameters = state.get("_parameters")


class PickleReader:
    """The weights in a pickle. Those of a zip pickle are mapped, and so read only on demand."""

    def __init__(self, path: Path, is_zip: bool) -> None:
        self._path, self._is_zip = path, is_zip
        # Only a path can be mapped, but torch goes by the ending of one that it is given.
        self._mapped = is_zip and path.suffix != ".safetensors"
        self._load()

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: tuple(tensor.shape) for key, tensor in self._tensors.items()}

    def read(self, key: str) -> Tensor:
        # Touched pages count as our memory until their mapping goes, so it is renewed at times.
        if self._mapped and self._touched > _REMAP_BYTES:
            self._load()
        tensor = self._tensors[key].detach()
        self._touched += tensor.nbytes
        return tensor.clone() if self._mapped else tensor

    def _load(self) -> None:
        self._tensors = _weights(_unpickle(self._path, self._is_zip, self._mapped))
        self._touched = 0


@cache
def _allow_bystanders() -> None:
    # Once and for good: leaving a `safe_globals` block revokes the names for other threads too.
    torch.serialization.add_safe_globals([(_Inert, name) for name in _BYSTANDERS])


def _unpickle(path: Path, is_zip: bool, mapped: bool) -> object:
    _allow_bystanders()
    try:
        with path.open("rb") as stream:
            if not is_zip:
                return old_pickles.load(stream, dict.fromkeys(_BYSTANDERS + _PLAIN, _Inert))
            source = path if mapped else stream
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        reason = f"would run {named[1]}" if named else "uses a newer pickle protocol or is damaged"
        raise ModelFileError(
            f"{path.name} {reason}, so it cannot be read safely. "
            "Use the model's safetensors version."
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ModelFileError(
            f"{path.name} is a PyTorch file that is cut short or damaged. Download it again."
        ) from error


def _weights(content: object) -> dict[str, Tensor]:
    """The named tensors inside whatever a trainer wrapped around them."""
    for _ in range(_MAX_NESTING):
        if isinstance(content, _Inert):
            content = content.parameters
        if isinstance(content, Tensor):
            return {"": content}
        if not isinstance(content, Mapping):
            break
        wrapper = next((key for key in _WRAPPERS if key in content), None)
        tensors = {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
        if wrapper:
            content = content[wrapper]
        elif len(content) == 1 and not tensors:
            (content,) = content.values()
        else:
            return tensors or _grouped(content)
    return {}


def _grouped(groups: Mapping[object, object]) -> dict[str, Tensor]:
    """Several networks side by side, as in an IP-Adapter, under dotted names."""
    return {
        f"{name}.{key}": value
        for name, group in groups.items()
        if isinstance(group, Mapping)
        for key, value in group.items()
        if isinstance(value, Tensor)
    }
