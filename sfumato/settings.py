"""What the user may choose about a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_BASE = Path("~/sfumato")


@dataclass(frozen=True)
class Settings:
    base_directory: Path | str = DEFAULT_BASE
    """Holds `models`, `input`, `output` and `temp`, as a ComfyUI folder does."""
    input_directory: Path | str | None = None
    output_directory: Path | str | None = None
    extra_model_paths: Sequence[Path | str] = ()
    """Files like `extra_model_paths.yaml`, besides the one in the base directory."""
    device: str = "auto"
    precision: str = "auto"
    cache_megabytes: int | None = None
    """For the results of nodes. By default an eighth of the memory, and at most 8 GB."""
