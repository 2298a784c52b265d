"""The command line, a file per subject. Commands import what is heavy only when they run."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from sfumato import __version__
from sfumato.cli import checking, examples, models, plugins, running, serving, training

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(running.demo)
app.command()(serving.serve)
app.command()(running.run)
app.command()(checking.check)
app.command()(checking.convert)
app.command("examples")(examples.list_examples)
app.add_typer(models.app, name="models")
app.add_typer(plugins.app, name="nodes")
app.add_typer(training.app, name="train")


@app.callback(invoke_without_command=True)
def sfumato(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A node graph runtime for controllable image diffusion."""
    if version:
        print(__version__)
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    """A `ValueError` or `OSError` is a user's mistake, which gets a message and no traceback."""
    atexit.register(_choose_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows would take a code page that lacks most letters of file names.
        encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
        sys.stdout.reconfigure(encoding=encoding, errors=errors)
    try:
        app(arguments, prog_name="sfumato")
    except (ValueError, OSError) as error:
        print(checking.explain(error), file=sys.stderr)
        sys.exit(1)


def _choose_last_collection() -> None:
    """Collecting torch's modules as garbage would add a quarter to a short command.

    Triton, though, reports as leaked whatever is not collected.
    """
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()
