"""ComfyUI's node classes in terms of ours.

A class with our name, input names and output order needs no entry.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Alias:
    type: str
    """Our node."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Our name for each input that ComfyUI calls otherwise."""
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Inputs of ours that this class sets."""
    absent: tuple[str, ...] = ()
    """Inputs of ours that this class lacks, which keep their defaults."""
    values: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By our input's name: ComfyUI's choices, and our value for each."""
    outputs: tuple[str, ...] | None = None
    """Our outputs in this class's order, if that is not ours."""


SWITCH = {"enable": True, "disable": False}

ALIASES: Mapping[str, Alias] = {
    "CheckpointLoaderSimple": Alias("LoadCheckpoint"),
    "CLIPTextEncode": Alias("CLIPEncode"),
    "ControlNetApplyAdvanced": Alias("ApplyControlNet"),
    "ControlNetApply": Alias(
        "ApplyControlNet",
        renamed={"conditioning": "positive"},
        absent=("negative", "start_percent", "end_percent"),
        outputs=("positive",),
    ),
}
