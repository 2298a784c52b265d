"""`sfumato run` and `sfumato demo`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from sfumato.cli.options import (
    BaseDirectory,
    Device,
    ExtraModelPaths,
    InputDirectory,
    OutputDirectory,
    Precision,
)
from sfumato.settings import DEFAULT_BASE, Settings

DEMO = Path(__file__).parents[1] / "examples" / "edges.json"


def run(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NODE.INPUT=VALUE", help="Replace an input."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option("--sweep", metavar="NODE.INPUT=A,B,C", help="Run once for each value."),
    ] = None,
    alone: Annotated[
        bool, typer.Option("--alone", help="Remake this picture without the rest of its batch.")
    ] = False,
    base_directory: BaseDirectory = DEFAULT_BASE,
    input_directory: InputDirectory = None,
    output_directory: OutputDirectory = None,
    extra_model_paths: ExtraModelPaths = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Run a workflow, or the one in a saved picture, and print the files written."""
    folders = base_directory, input_directory, output_directory, extra_model_paths or ()
    _run(file, Settings(*folders, device, precision), sets or (), sweeps or (), alone)


def demo(
    base_directory: BaseDirectory = DEFAULT_BASE,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Run the starter workflow, which needs no download."""
    _run(DEMO, Settings(base_directory, device=device, precision=precision), (), ())


def _run(
    file: Path, settings: Settings, sets: Sequence[str], sweeps: Sequence[str], alone: bool = False
) -> None:
    from executor.jobs import Job
    from executor.worker import LocalWorker
    from graph.reading import read_file
    from graph.validation import validate
    from sfumato import remaking
    from sfumato.cli.assignments import variants
    from sfumato.cli.terminal import follow
    from sfumato.wiring import build_environment

    environment = build_environment(settings)
    registry, folders = environment.registry, environment.folders
    original = read_file(file, registry)
    if alone:
        original = remaking.alone(original, remaking.batch_index(file))
    with closing(LocalWorker(environment)) as worker:
        labels = {}
        for label, workflow in variants(original, registry, sets, sweeps):
            validate(workflow, registry, folders).require_valid()
            labels[Job(workflow)] = label
        if not follow(worker, folders, labels):
            raise typer.Exit(1)
