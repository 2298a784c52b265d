"""`sfumato serve`."""

import logging
from contextlib import closing
from typing import Annotated

from typer import Option

from sfumato.cli.options import (
    BaseDirectory,
    Device,
    ExtraModelPaths,
    InputDirectory,
    OutputDirectory,
    Precision,
)
from sfumato.settings import DEFAULT_BASE, Settings


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8188,
    listen: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A name by which clients reach this server."),
    ] = None,
    base_directory: BaseDirectory = DEFAULT_BASE,
    input_directory: InputDirectory = None,
    output_directory: OutputDirectory = None,
    extra_model_paths: ExtraModelPaths = None,
    device: Device = "auto",
    precision: Precision = "auto",
    cache_megabytes: Annotated[
        int | None, Option(min=0, help="Memory for results. By default an eighth, up to 8 GB.")
    ] = None,
) -> None:
    """Serve the editor and the API."""
    from executor.worker import LocalWorker
    from sfumato.folders import BUNDLED, DiskFolders
    from sfumato.wiring import build_environment
    from web.app import create_app, serve_forever
    from web.page import add_editor

    logging.basicConfig(format="%(message)s")
    logging.getLogger("web").setLevel(logging.INFO)
    folders = base_directory, input_directory, output_directory, extra_model_paths or ()
    settings = Settings(*folders, device, precision, cache_megabytes)
    environment = build_environment(settings)
    DiskFolders(settings).create()
    with closing(LocalWorker(environment)) as worker:
        app = create_app(environment, worker, allowed_hosts=[listen, *(allowed_hosts or ())])
        add_editor(app, DiskFolders(settings).base, examples=BUNDLED)
        serve_forever(app, listen, port)
