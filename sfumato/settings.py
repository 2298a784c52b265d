"""What the user may choose about a worker."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

DEFAULT_BASE = Path("~/sfumato")
_FROM_VARIABLES = ("base_directory", "input_directory", "output_directory", "device", "precision")


@dataclass(frozen=True)
class Settings:
    base_directory: Path | str = DEFAULT_BASE
    """Holds `models`, `input` and `output`, as a ComfyUI folder does."""
    input_directory: Path | str | None = None
    output_directory: Path | str | None = None
    extra_model_paths: Sequence[Path | str] = ()
    """Files like `extra_model_paths.yaml`, besides the one in the base directory."""
    device: str = "auto"
    precision: str = "auto"
    cache_megabytes: int | None = None
    """For the results of nodes. By default an eighth of the memory, and at most 8 GB."""
    model_megabytes: int | None = None
    """For loaded weights. By default 60% of the device's memory."""

    @classmethod
    def chosen(cls, **given: Any) -> Self:
        """What is not given, or is None, comes from the `SFUMATO_` variables of the commands."""
        values: dict[str, Any] = {
            name: value
            for name in _FROM_VARIABLES
            if (value := os.getenv(f"SFUMATO_{name.upper()}"))
        }
        if files := os.getenv("SFUMATO_EXTRA_MODEL_PATHS_CONFIG"):
            values["extra_model_paths"] = files.split(os.pathsep)
        values |= {name: value for name, value in given.items() if value is not None}
        if isinstance(values.get("extra_model_paths"), Path | str):
            values["extra_model_paths"] = [values["extra_model_paths"]]
        return cls(**values)

    def at(self, base_directory: Path | str) -> Self:
        """The same for another machine, which has everything in its base directory."""
        return replace(
            self,
            base_directory=base_directory,
            input_directory=None,
            output_directory=None,
            extra_model_paths=(),
        )

    def absolute(self) -> Self:
        """The same for a process with another working directory."""
        return replace(
            self,
            base_directory=absolute(self.base_directory),
            input_directory=self.input_directory and absolute(self.input_directory),
            output_directory=self.output_directory and absolute(self.output_directory),
            extra_model_paths=list(map(absolute, self.extra_model_paths)),
        )


def absolute(path: Path | str) -> Path:
    return expanded(path).absolute()


def expanded(path: Path | str) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ValueError(f"{path} starts with no known home. For your own, write ~/.") from None
