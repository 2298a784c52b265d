"""Data sets that come as a few large files: CIFAR-10, and the IDX files of MNIST and its kin."""

import gzip
import math
import pickle
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from diffusion.annotators.pictures import Picture
from diffusion.errors import DiffusionError

CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
MAX_IDX_BYTES = 2**32


class Archive(NamedTuple):
    pictures: Picture
    """With a first axis for the examples."""
    labels: Sequence[int]
    classes: Sequence[str]


def find_archive(path: Path) -> Archive | None:
    """Takes one of the files, or their folder, which stands for its training part."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    idx = [file for file in files if "idx3-ubyte" in file.name and file.name[0] != "."]
    if idx:
        return _idx_archive(next((file for file in idx if "train" in file.name), idx[0]))
    starts = ("data_batch_",) if path.is_dir() else ("data_batch_", "test_batch")
    batches = [f for f in files if f.name.startswith(starts) and f.suffix in ("", ".bin")]
    if not batches:
        return None
    records = np.concatenate([_cifar_records(file) for file in batches])
    pictures = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Archive(pictures, records[:, 0].tolist(), CIFAR_CLASSES)


def _idx_archive(file: Path) -> Archive:
    pictures = _idx(file, axes=3)
    beside = file.with_name(file.name.replace("images", "labels").replace("idx3", "idx1"))
    labels = _idx(beside, axes=1).tolist() if beside.is_file() else []
    if labels and len(labels) != len(pictures):
        raise DiffusionError(
            f"{beside.name} has {len(labels):,} labels for the {len(pictures):,} pictures of "
            f"{file.name}. Use a pair that belongs together."
        )
    return Archive(pictures, labels, [str(label) for label in range(max(labels, default=-1) + 1)])


def _idx(file: Path, axes: int) -> Picture:
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            if stream.read(4) != bytes([0, 0, 8, axes]):
                raise ValueError(f"it does not start as bytes on {axes} axes do")
            shape = [int.from_bytes(stream.read(4)) for _ in range(axes)]
            if not 0 < math.prod(shape) <= MAX_IDX_BYTES:
                raise ValueError(f"it is empty, or over the limit of {MAX_IDX_BYTES >> 30} GiB")
            return np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DiffusionError(
            f"{file} is no usable IDX file: {error}. Download it again."
        ) from error


def _cifar_records(file: Path) -> Picture:
    """Rows of a label and then three planes, as the binary version stores them."""
    try:
        if file.suffix == ".bin":
            records = np.fromfile(file, np.uint8).reshape(-1, 3073)
        else:
            with file.open("rb") as stream:
                batch = _ArrayUnpickler(stream, encoding="latin1").load()
            records = np.column_stack([batch["labels"], batch["data"]]).astype(np.uint8)
        if records.shape[1] != 3073 or records[:, 0].max() >= len(CIFAR_CLASSES):
            raise ValueError("its records are not labelled 32x32 pictures")
    except (ValueError, LookupError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise DiffusionError(f"{file} is no CIFAR-10 batch: {error}. Download it again.") from error
    return records


class _ArrayUnpickler(pickle.Unpickler):
    """The Python version of CIFAR-10 is pickled. This builds its arrays and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core", ".core"), name:
            case "numpy", "ndarray" | "dtype":
                return getattr(np, name)
            case "numpy.core.multiarray", "_reconstruct":
                return np.empty(0).__reduce__()[0]
        raise pickle.UnpicklingError(f"it would run {module}.{name}")
