"""Principal components of attention keys, for each guided step and layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from diffusion.errors import ModelFileError
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_tensors

FORMAT_KEY, FORMAT_VERSION = "sfumato.freecontrol", "1"
MAX_STEPS = 1000


class Components(NamedTuple):
    """One step's."""

    means: Tensor
    """[layers, channels]."""
    axes: Tensor
    """[layers, components, channels], the strongest first."""


@dataclass(frozen=True, eq=False)
class FreeControlBasis:
    means: Tensor
    axes: Tensor
    """Both have a leading axis for the schedule's first steps, and live on the CPU."""
    steps: int
    """Of the whole DDIM schedule. A basis holds for its own timesteps only."""
    model_name: str
    family_name: str

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, step: int) -> Components:
        return Components(self.means[step], self.axes[step])


class Scatter:
    """The mean and scatter matrix of all keys so far, which are not kept (Chan et al., 1979)."""

    def __init__(self) -> None:
        self._count = 0
        self._means = self._matrices = torch.zeros(())

    def add(self, keys: Tensor) -> None:
        """Takes [layers, samples, channels]."""
        means, count = keys.mean(1, keepdim=True), keys.shape[1]
        shift, share = means - self._means, count / (self._count + count)
        centred = keys - means
        between = self._count * share * shift.mT * shift
        self._matrices = self._matrices + centred.mT @ centred + between
        self._means = self._means + share * shift
        self._count += count

    def components(self, count: int) -> Components:
        matrices = self._matrices.cpu() if self._matrices.is_mps else self._matrices
        axes = torch.linalg.eigh(matrices).eigenvectors[..., -count:].flip(-1).mT
        # Solvers pick signs freely, and signs change the picture: make every device agree.
        signs = axes.gather(-1, axes.abs().argmax(-1, keepdim=True)).sign()
        return Components(self._means[:, 0], axes * signs)


def save_basis(path: Path, basis: FreeControlBasis) -> None:
    metadata = {
        FORMAT_KEY: FORMAT_VERSION,
        "steps": str(basis.steps),
        "model": basis.model_name,
        "family": basis.family_name,
    }
    save_tensors(path, {"means": basis.means, "axes": basis.axes}, metadata)


def check_basis_file(file: WeightsFile) -> None:
    """Reads the header only."""
    version = file.metadata.get(FORMAT_KEY)
    if version not in (None, FORMAT_VERSION):
        raise ModelFileError(f"{file.name} is from a newer Sfumato. Update, or analyse again.")
    axes, steps = file.shapes.get("axes", ()), file.metadata.get("steps", "")
    if not (
        version
        and len(axes) == 4
        and all(axes)
        and file.shapes.get("means") == (*axes[:2], axes[3])
        and {"model", "family"} <= file.metadata.keys()
        and steps in map(str, range(1, MAX_STEPS + 1))
    ):
        raise ModelFileError(
            f"{file.name} is not a FreeControl basis. Make one with FreeControlAnalysis and "
            "SaveFreeControlBasis."
        )


def load_basis(file: WeightsFile) -> FreeControlBasis:
    check_basis_file(file)
    tensors, metadata = file.open(), file.metadata
    return FreeControlBasis(
        tensors["means"].float(),
        tensors["axes"].float(),
        int(metadata["steps"]),
        metadata["model"],
        metadata["family"],
    )
