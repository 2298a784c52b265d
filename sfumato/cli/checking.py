"""`sfumato check` and `sfumato convert`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from sfumato.cli.options import (
    WORKFLOW_HELP,
    BaseDirectory,
    ExtraModelPaths,
    InputDirectory,
    WorkflowFile,
)
from sfumato.folders import DiskFolders, workflow_file
from sfumato.settings import DEFAULT_BASE, Settings


def check(
    files: Annotated[list[Path], typer.Argument(help=WORKFLOW_HELP)],
    no_files: Annotated[
        bool, typer.Option("--no-files", help="Do not look for models and pictures.")
    ] = False,
    base_directory: BaseDirectory = DEFAULT_BASE,
    input_directory: InputDirectory = None,
    extra_model_paths: ExtraModelPaths = None,
) -> None:
    """Report every problem in workflows, without running them."""
    from graph.reading import read_file
    from graph.validation import validate
    from sfumato.wiring import load_registry

    settings = Settings(base_directory, input_directory, None, extra_model_paths or ())
    registry = load_registry(settings)
    folders = None if no_files else DiskFolders(settings)
    failed = False
    for file in files:
        try:
            validate(read_file(workflow_file(file), registry), registry, folders).require_valid()
        except (ValueError, OSError) as error:
            failed = True
            for line in explain(error).splitlines():
                print(f"{file}: {line.removeprefix(f'{file}: ')}", file=sys.stderr)
        else:
            print(f"{file}: ok")
    raise typer.Exit(failed)


def convert(file: WorkflowFile, base_directory: BaseDirectory = DEFAULT_BASE) -> None:
    """Print a workflow in Sfumato's format."""
    from executor.jobs import Notice
    from graph.reading import read_file
    from graph.workflow import to_document
    from sfumato.wiring import load_registry

    settings = Settings.chosen(base_directory=base_directory)
    workflow = read_file(workflow_file(file), load_registry(settings))
    for node_id, note in workflow.notes.items():
        print(f"Warning: {Notice(node_id, note)}", file=sys.stderr)
    print(json.dumps(to_document(workflow), indent=2))


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
