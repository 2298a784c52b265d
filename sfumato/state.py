"""The folder in which a server keeps its jobs and its token. One server has it at a time."""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from graph.files import write_whole


@contextmanager
def directory(chosen: Path | None, parent: Path, port: int) -> Iterator[Path]:
    """Hold the `chosen` folder, or a free one in `parent`: if possible, this port's last."""
    for folder in [chosen] if chosen else _candidates(parent, port):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(folder / "lock").acquire(blocking=False)
        except Timeout:
            continue
        except OSError as error:
            cure = "Choose another --state-directory."
            raise OSError(f"Cannot keep jobs in {folder}: {error.strerror}. {cure}") from None
        with lock:
            if not (folder / f"port-{port}").exists():
                for mark in folder.glob("port-*"):
                    mark.unlink()
                (folder / f"port-{port}").touch()
            yield folder
        return
    raise OSError(f"Another server is using {chosen}. Choose another --state-directory.")


def own_token(folder: Path) -> str:
    """Made once, so that clients still get at their jobs after a restart."""

    def write(path: Path) -> None:
        path.touch(mode=0o600)
        path.write_text(secrets.token_urlsafe(24))

    file = folder / "token"
    if not (file.exists() and file.read_text().strip()):
        write_whole(file, write, overwrite=True)
    return file.read_text().strip()


def _candidates(parent: Path, port: int) -> Iterator[Path]:
    yield from sorted(mark.parent for mark in parent.glob(f"server-*/port-{port}"))
    yield from (parent / f"server-{number}" for number in itertools.count(1))
