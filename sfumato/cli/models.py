"""`sfumato models`: what is installed, what a file holds, and downloads."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from graph.folders import FileNameError, Folders
from graph.problems import suggest
from sfumato import catalogue
from sfumato.cli.options import BaseDirectory, ExtraModelPaths
from sfumato.folders import DiskFolders
from sfumato.settings import DEFAULT_BASE, Settings

_LONGEST_VALUE = 200

app = typer.Typer(no_args_is_help=True, help="List, inspect and download models.")


def _folders(base: Path, extra_model_paths: Sequence[Path] | None) -> DiskFolders:
    return DiskFolders(Settings(base, extra_model_paths=extra_model_paths or ()))


def _present(folders: Folders, kind: str, name: str) -> Path | None:
    with suppress(FileNameError):
        return folders.find(kind, name)
    return None


def _print_table(rows: Iterable[Sequence[str]]) -> None:
    # A file's own text must not steer the terminal.
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@app.command("list")
def list_models(
    known: Annotated[bool, typer.Option("--known", help="What `get` can download.")] = False,
    base_directory: BaseDirectory = DEFAULT_BASE,
    extra_model_paths: ExtraModelPaths = None,
) -> None:
    """List the model files, by the names that workflows use."""
    folders = _folders(base_directory, extra_model_paths)
    if known:
        _print_table(
            (r.name, f"{r.kind}/{r.file_name}", r.licence.name) for r in catalogue.CATALOGUE
        )
    else:
        _print_table(
            (kind, name, _size(_present(folders, kind, name)))
            for kind in folders.kinds()
            for name in folders.names(kind)
        )
        if absences := folders.absences(*folders.kinds()):
            print(absences, file=sys.stderr)


def _size(path: Path | None) -> str:
    return decimal(path.stat().st_size) if path else "Rename it: no workflow can hold this name."


@app.command()
def inspect(
    name: Annotated[str, typer.Argument(help="A path, or a name that `list` shows.")],
    base_directory: BaseDirectory = DEFAULT_BASE,
    extra_model_paths: ExtraModelPaths = None,
) -> None:
    """Say what a model file holds, without loading it."""
    from diffusion.weights.files import WeightsFile
    from diffusion.weights.summary import summary

    folders = _folders(base_directory, extra_model_paths)
    places = (Path(name), *(_present(folders, kind, name) for kind in folders.kinds()))
    path = next((place for place in places if place and place.is_file()), None)
    if path is None:
        raise ValueError(f"There is no model file {name!r}. See `sfumato models list`.")
    file = WeightsFile.at(path)
    metadata = [(key[:40], value[:_LONGEST_VALUE]) for key, value in sorted(file.metadata.items())]
    _print_table(
        [("file", str(file.path)), ("size", decimal(file.size)), *summary(file), *metadata]
    )


@app.command()
def get(
    names: Annotated[list[str], typer.Argument(help="Short names, or the names of files.")],
    base_directory: BaseDirectory = DEFAULT_BASE,
    extra_model_paths: ExtraModelPaths = None,
) -> None:
    """Download known models from the Hugging Face hub. An interrupted download resumes."""
    from sfumato.downloading import download

    folders = _folders(base_directory, extra_model_paths)
    for entry in [_known(name) for name in names]:
        path = _present(folders, entry.kind, entry.file_name)
        if path is None:
            licence, path = entry.licence, folders.directory(entry.kind) / entry.file_name
            terms = filter(None, [f"{licence.name}.", licence.restriction, f"See {entry.page}"])
            print(f"{entry.file_name} is under", *terms, file=sys.stderr)
            download(entry, path)
        print(path)


def _known(name: str) -> catalogue.Download:
    if entry := catalogue.find(name):
        return entry
    names = [text for row in catalogue.CATALOGUE for text in (row.name, row.file_name)]
    raise ValueError(
        f"{name!r} is not a known model.{suggest(name, names)} See `sfumato models list --known`."
    )
