"""A run's folder: its checkpoint, its loss plot and its sample grids."""

import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed

from diffusion.errors import DiffusionError
from diffusion.training.pictures import grid, loss_plot
from diffusion.training.plan import Plan
from diffusion.training.trainer import Trainer

_VERSION = 1
_FREE_TO_CHANGE = {"steps", "seconds", "save_every", "preview_every"}
_FREE_TO_CHANGE |= {"gradient_checkpointing", "capture"}


def settings_of(plan: Plan) -> dict[str, str]:
    """What a resumed run must share with its first part."""
    return {name: str(value) for name, value in asdict(plan).items() if name not in _FREE_TO_CHANGE}


@dataclass(frozen=True)
class RunFolder:
    path: Path
    identity: Mapping[str, str]
    """What is trained, on what and how. A checkpoint that disagrees is never touched."""

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    def restore(self, trainer: Trainer) -> tuple[list[float], float]:
        """Loads the checkpoint, if there is one. Returns the losses and the seconds so far."""
        found = [
            self._read() if not distributed.is_initialized() or not distributed.get_rank() else None
        ]
        if distributed.is_initialized():
            distributed.broadcast_object_list(found, src=0)  # Other machines may lack the folder.
        if (state := found[0]) is None:
            return [], 0.0
        for name, value in self.identity.items():
            if (before := state["identity"].get(name, value)) != value:
                raise DiffusionError(
                    f"{self.path} holds a run with another {name}: {before}, not {value}. "
                    "Go back to that to resume it, or choose another name."
                )
        if (done := len(state["losses"])) > trainer.plan.steps:
            raise DiffusionError(
                f"{self.path} holds a run of {done:,} steps. Ask for that many or more, or choose "
                "another name."
            )
        trainer.load_state_dict(state["trainer"])
        return state["losses"].tolist(), state["seconds"]

    def save(self, trainer: Trainer, losses: Sequence[float], seconds: float) -> None:
        """A kill at any moment leaves either the previous checkpoint or this one."""
        self.path.mkdir(parents=True, exist_ok=True)
        state = {
            "version": _VERSION,
            "identity": dict(self.identity),
            "trainer": trainer.state_dict(),
            "losses": torch.tensor(losses),
            "seconds": seconds,
        }
        partial = self.checkpoint.with_suffix(".partial")
        with partial.open("wb") as stream:
            torch.save(state, stream)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(self.checkpoint)
        loss_plot(losses).save(self.path / "loss.png")

    def save_grids(
        self,
        grids: Mapping[str, Tensor],
        step: int,
        epoch: int,
        batch: int,
        losses: Sequence[float],
    ) -> None:
        folder = self.path / "image_log" / "train"
        folder.mkdir(parents=True, exist_ok=True)
        for kind, pictures in grids.items():
            grid(pictures).save(folder / f"{kind}_gs-{step:06}_e-{epoch:06}_b-{batch:06}.png")
        loss_plot(losses).save(self.path / "loss.png")

    def _read(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self.checkpoint, "cpu", weights_only=True)
            version = state["version"]
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise DiffusionError(
                f"{self.checkpoint} is damaged. Move it away to start anew."
            ) from error
        if version != _VERSION:
            raise DiffusionError(f"{self.checkpoint} is from a newer Sfumato. Upgrade to resume.")
        return state
