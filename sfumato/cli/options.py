"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sfumato.settings import expanded

WORKFLOW_HELP = "A workflow in any format, a saved picture, or a name from `sfumato examples`."


def _existing_folder(path: Path | None) -> Path | None:
    """No shell expands a `~` on Windows, or in a file of variables."""
    if path and not expanded(path).is_dir():
        raise BadParameter(f"There is no folder {path}.")
    return path


WorkflowFile = Annotated[Path, Argument(help=WORKFLOW_HELP)]
BaseDirectory = Annotated[
    Path,
    Option(
        envvar="SFUMATO_BASE_DIRECTORY",
        file_okay=False,
        help="Holds models, input and output. A ComfyUI folder will do.",
    ),
]
InputDirectory = Annotated[
    Path | None,
    Option(
        envvar="SFUMATO_INPUT_DIRECTORY",
        callback=_existing_folder,
        help="Look for pictures here instead.",
    ),
]
OutputDirectory = Annotated[
    Path | None,
    Option(envvar="SFUMATO_OUTPUT_DIRECTORY", file_okay=False, help="Save here instead."),
]
ExtraModelPaths = Annotated[
    list[Path] | None,
    Option(
        "--extra-model-paths-config",
        metavar="FILE",
        envvar="SFUMATO_EXTRA_MODEL_PATHS_CONFIG",
        help="A YAML file that names more model folders.",
    ),
]
Device = Annotated[str, Option(envvar="SFUMATO_DEVICE", help="auto, cpu, mps, cuda or cuda:N.")]
Precision = Annotated[
    Literal["auto", "fp32", "fp16", "bf16"],
    Option(
        envvar="SFUMATO_PRECISION",
        case_sensitive=False,
        help="auto is half precision wherever that is fast.",
    ),
]
Workers = Annotated[
    int | None,
    Option(envvar="SFUMATO_WORKERS", min=1, help="Run this many workers on Ray, one to a GPU."),
]
Ray = Annotated[
    str | None,
    Option(envvar="SFUMATO_RAY", metavar="ADDRESS", help="Put the workers on this Ray cluster."),
]
