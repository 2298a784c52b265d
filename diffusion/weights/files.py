"""Files of named tensors. The reader is chosen by content, and a tensor is read when asked for."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from safetensors import SafetensorError, safe_open
from torch import Tensor

from diffusion.errors import ModelFileError
from diffusion.runtime.loading import Shape
from diffusion.weights.pickles import LEGACY_MAGIC, ZIP_MAGIC, PickleReader

Shapes = Mapping[str, Shape]


class Header(NamedTuple):
    shapes: Shapes
    metadata: Mapping[str, str]


class LazyTensors(Mapping[str, Tensor]):
    """Reads a tensor at each access and keeps none."""

    def __init__(self, keys: Collection[str], read: Callable[[str], Tensor]) -> None:
        self._keys = keys
        self._read = read

    def __getitem__(self, key: str) -> Tensor:
        if key not in self._keys:
            raise KeyError(key)
        return self._read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass(frozen=True)
class WeightsFile:
    """One state of a file. A rewritten file is another value, so this is a safe cache key."""

    path: Path
    size: int
    modified_ns: int
    changed_ns: int
    """Unlike the date of modification, copying and unpacking cannot carry this one over."""

    @classmethod
    def at(cls, path: Path) -> Self:
        try:
            status = path.stat()
        except OSError as error:
            raise ModelFileError(f"{path.name} cannot be read: {error.strerror}.") from error
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def shapes(self) -> Shapes:
        return _header(self).shapes

    @property
    def metadata(self) -> Mapping[str, str]:
        return _header(self).metadata

    def open(self) -> Mapping[str, Tensor]:
        """The tensors as they are stored, on the CPU."""
        if WeightsFile.at(self.path) != self:
            raise ModelFileError(f"{self.name} changed while it was in use. Run the job again.")
        reader = _reader(self)
        read = reader.read if isinstance(reader, PickleReader) else reader.get_tensor
        return LazyTensors(self.shapes, read)


@lru_cache(maxsize=256)
def _header(file: WeightsFile) -> Header:
    reader = _reader(file)
    if isinstance(reader, PickleReader):
        return Header(reader.shapes(), {})
    shapes = {key: tuple(reader.get_slice(key).get_shape()) for key in reader.offset_keys()}
    return Header(shapes, reader.metadata() or {})


def _reader(file: WeightsFile) -> "PickleReader | safe_open":
    try:
        with file.path.open("rb") as stream:
            start = stream.read(256)
    except OSError as error:
        raise ModelFileError(f"{file.name} cannot be read: {error.strerror}.") from error
    # A safetensors file starts with the length of its header, which can look like any magic.
    if start[5:9] == b"\0\0\0{":
        try:
            # Pages of a mapped file would count as our memory until the whole network had loaded.
            return safe_open(file.path, "pt", backend="pread")
        except SafetensorError as error:
            raise ModelFileError(
                f"{file.name} is a safetensors file that is cut short or damaged ({error}). "
                "Download it again."
            ) from error
    if start.startswith((ZIP_MAGIC, LEGACY_MAGIC)):
        return PickleReader(file.path, is_zip=start.startswith(ZIP_MAGIC))
    raise ModelFileError(f"{file.name} {_diagnosis(start)}")


def _diagnosis(start: bytes) -> str:
    """What was saved in place of a model, and the cure."""
    text = start.decode("utf-8-sig", errors="replace").lstrip()
    if not start:
        return "is empty. Download it again."
    if text.startswith("version https://git-lfs"):
        return "is a Git LFS pointer, not the model. Download it again, or run `git lfs pull`."
    if text.startswith(("<", "{")):
        return "is a web page, not a model. Download it again, from the file's direct link."
    if start.startswith(b"GGUF"):
        return "is a GGUF file, which is not supported. Use the model's safetensors version."
    if start.startswith((b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        return (
            f"uses pickle protocol {start[1]}, which cannot be read safely. "
            "Use the model's safetensors version."
        )
    return "is neither a safetensors nor a PyTorch file. Download it again."
