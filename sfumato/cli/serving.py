"""`sfumato serve`."""

import gc
import logging
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sfumato.cli.options import (
    BaseDirectory,
    Device,
    ExtraModelPaths,
    InputDirectory,
    OutputDirectory,
    Precision,
    Ray,
    Workers,
)
from sfumato.settings import DEFAULT_BASE, Settings, absolute

Port = Annotated[int, Option(envvar="SFUMATO_PORT", min=0, max=65535, help="0 picks a free one.")]
Listen = Annotated[str, Option(envvar="SFUMATO_LISTEN", metavar="ADDRESS", help="Where to listen.")]
AllowHost = Annotated[
    list[str] | None,
    Option(envvar="SFUMATO_ALLOW_HOST", metavar="NAME", help="A name that clients reach it by."),
]
Token = Annotated[
    str | None,
    Option(
        envvar="SFUMATO_TOKEN",
        help="Requests must carry it. One is made if others can reach the server.",
    ),
]
StateDirectory = Annotated[
    Path | None,
    Option(envvar="SFUMATO_STATE_DIRECTORY", file_okay=False, help="Keep the jobs here instead."),
]
CacheMegabytes = Annotated[
    int | None,
    Option(
        envvar="SFUMATO_CACHE_MEGABYTES",
        min=0,
        help="For results. By default an eighth of the memory, up to 8 GB.",
    ),
]
ModelMegabytes = Annotated[
    int | None,
    Option(
        envvar="SFUMATO_MODEL_MEGABYTES",
        min=0,
        help="For weights. By default 60% of the device's memory.",
    ),
]
MaxWaiting = Annotated[
    int, Option(envvar="SFUMATO_MAX_WAITING", min=1, help="Refuse jobs when so many wait.")
]
MaxHistory = Annotated[
    int, Option(envvar="SFUMATO_MAX_HISTORY", min=1, help="Remember so many ended jobs.")
]
GraceSeconds = Annotated[
    float, Option(envvar="SFUMATO_GRACE_SECONDS", min=0, help="For running jobs, at shutdown.")
]
PreviewMethod = Annotated[
    Literal["none", "auto", "latent2rgb", "taesd"],
    Option(envvar="SFUMATO_PREVIEW_METHOD", help="Any but none sends every client step previews."),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    Option(
        envvar="SFUMATO_LOG_LEVEL",
        case_sensitive=False,
        help="info tells of each job; debug adds tracebacks.",
    ),
]


def serve(
    port: Port = 8188,
    listen: Listen = "127.0.0.1",
    allow_host: AllowHost = None,
    token: Token = None,
    base_directory: BaseDirectory = DEFAULT_BASE,
    input_directory: InputDirectory = None,
    output_directory: OutputDirectory = None,
    state_directory: StateDirectory = None,
    extra_model_paths: ExtraModelPaths = None,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
    ray: Ray = None,
    cache_megabytes: CacheMegabytes = None,
    model_megabytes: ModelMegabytes = None,
    max_waiting: MaxWaiting = 10_000,
    max_history: MaxHistory = 10_000,
    grace_seconds: GraceSeconds = 5,
    preview_method: PreviewMethod = "none",
    log_level: LogLevel = "info",
) -> None:
    """Serve the editor and the API."""
    # Imports make little garbage, and looking for it would take a fifth of the start.
    gc.disable()
    from executor.history import History
    from sfumato import state
    from sfumato.folders import BUNDLED, DiskFolders
    from sfumato.gallery import missing_files
    from sfumato.workers import open_worker
    from web import listening
    from web.app import create_app
    from web.page import add_editor
    from web.page.gallery import Gallery

    _start_logging(log_level)
    paths = base_directory, input_directory, output_directory, extra_model_paths or ()
    settings = Settings(*paths, device, precision, cache_megabytes, model_megabytes)
    folders = DiskFolders(settings)
    with ExitStack() as stack:
        listener = stack.enter_context(listening.listen(listen, port))
        chosen = state_directory and absolute(state_directory)
        kept = stack.enter_context(state.directory(chosen, folders.own, port))
        history = stack.enter_context(closing(History(kept / "jobs.sqlite", max_history)))
        folders.create()
        greeting = f"Sfumato is at {listening.url_of(listener)}"
        token = (token or "").strip()
        # A server on loopback that has a name is behind a proxy, and as open as any.
        if not token and (allow_host or not listening.is_loopback(listener)):
            token = state.own_token(kept)
            greeting += f"/?token={token}\nIts token, which every request needs, is {token}"
        environment, worker = stack.enter_context(open_worker(settings, workers, ray))
        app = create_app(
            environment,
            worker,
            [listen, *(allow_host or ())],
            token=token,
            history=history,
            max_waiting=max_waiting,
            grace=grace_seconds,
            previews=preview_method != "none",
        )
        lacking = partial(missing_files, environment.registry, folders)
        add_editor(app, folders.base, Gallery(BUNDLED, lacking))
        devices = ", ".join(device.name for device in environment.devices())
        precision_used = environment.conditions["precision"]
        logging.getLogger(__name__).info(
            "On %s in %s. Jobs are kept in %s", devices, precision_used, kept
        )
        # Nor need later collections, which stop every job, look at the modules again.
        gc.freeze()
        gc.enable()
        listening.serve_forever(app, listener, greeting)


def _start_logging(level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("executor", "sfumato", "web"):
        logging.getLogger(package).setLevel(level.upper())
