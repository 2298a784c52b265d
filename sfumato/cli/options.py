"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

BaseDirectory = Annotated[
    Path,
    Option(
        envvar="SFUMATO_BASE_DIRECTORY",
        file_okay=False,
        help="Holds models, input and output. A ComfyUI folder will do.",
    ),
]
InputDirectory = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="Look for pictures here instead.")
]
OutputDirectory = Annotated[Path | None, Option(file_okay=False, help="Save here instead.")]
ExtraModelPaths = Annotated[
    list[Path] | None,
    Option("--extra-model-paths-config", help="A YAML file that names more model folders."),
]
Device = Annotated[str, Option(envvar="SFUMATO_DEVICE", help="auto, cpu, mps, cuda or cuda:N.")]
Precision = Annotated[
    Literal["auto", "fp32", "fp16", "bf16"],
    Option(envvar="SFUMATO_PRECISION", help="auto is half precision wherever that is fast."),
]
