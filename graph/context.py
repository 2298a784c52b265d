"""What a running node may ask of its surroundings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from PIL.Image import Image

from graph.folders import Folders


class Cancelled(BaseException):
    """The job was cancelled. Not an `Exception`, so that no node swallows it by accident."""


class Context(Protocol):
    """A node receives one by having a parameter of this type, or of a protocol built on it."""

    @property
    def folders(self) -> Folders: ...

    @property
    def node_id(self) -> str: ...

    @property
    def metadata(self) -> Mapping[str, str]:
        """Text for saved files to carry: the workflow, and how it was run."""

    @property
    def wants_previews(self) -> bool:
        """Whether anyone is watching. If not, `preview` does nothing."""

    def progress(self, done: int, total: int) -> None:
        """Report a finished step. Raises `Cancelled` if the job was cancelled."""

    def check_cancelled(self) -> None:
        """Raise `Cancelled` if the job was cancelled."""

    def preview(self, render: Callable[[], Image]) -> None:
        """Offer a picture of work in progress.

        `render` is called later on another thread, or never, so what it reads must not change.
        """

    def send(self, png: bytes) -> None:
        """Give a finished picture to the job's client, if it is listening. None is skipped."""

    def warn(self, message: str) -> None:
        """Tell the user something. A cached result repeats its warnings."""

    def show(self, kind: str, items: Sequence[object]) -> None:
        """Add to the job's results: `SavedFile`s under "images", or any JSON values."""
