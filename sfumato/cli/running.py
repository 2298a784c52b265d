"""`sfumato run` and `sfumato demo`."""

import sys
from collections.abc import Sequence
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
    Ray,
    Workers,
    WorkflowFile,
)
from sfumato.folders import examples, workflow_file
from sfumato.settings import DEFAULT_BASE, Settings

DEMO = "starter"


def run(
    file: WorkflowFile,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NODE.INPUT=VALUE", help="Replace an input. Repeatable."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep",
            metavar="NODE.INPUT=A,B,C",
            help="Run each value, and draw a grid. Several give every combination.",
        ),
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
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Run a workflow, and print the files written."""
    folders = base_directory, input_directory, output_directory, extra_model_paths or ()
    settings = Settings(*folders, device, precision)
    _run(workflow_file(file), settings, sets or (), sweeps or (), alone, workers, ray)


def demo(
    base_directory: BaseDirectory = DEFAULT_BASE,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Run the starter workflow, which needs no download."""
    settings = Settings.chosen(base_directory=base_directory, device=device, precision=precision)
    _run(examples()[DEMO], settings)
    print("`sfumato serve` opens this workflow in the editor.", file=sys.stderr)


def _run(
    file: Path,
    settings: Settings,
    sets: Sequence[str] = (),
    sweeps: Sequence[str] = (),
    alone: bool = False,
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    from executor.jobs import Job
    from graph.reading import read_file
    from graph.validation import validate
    from sfumato import remaking
    from sfumato.cli.assignments import count_values, variants
    from sfumato.cli.grids import save_grids
    from sfumato.cli.terminal import follow
    from sfumato.workers import open_worker

    with open_worker(settings, workers, ray) as (environment, worker):
        registry, folders = environment.registry, environment.folders
        original = read_file(file, registry)
        if alone:
            original = remaking.alone(original, remaking.batch_index(file))
        runs = variants(original, registry, sets, sweeps)
        for _, workflow in runs:
            validate(workflow, registry, folders).require_valid()
        jobs = {Job(workflow): " ".join(values) for values, workflow in runs}
        outcomes = follow(worker, folders, jobs)
        if len(runs) > 1:
            labels = ["\n".join(values) for values, _ in runs]
            for grid in save_grids(outcomes, labels, count_values(sweeps[0]), folders):
                print(f"{grid}\tgrid")
        if any(outcome.failure for outcome in outcomes):
            raise typer.Exit(1)
