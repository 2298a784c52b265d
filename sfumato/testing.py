"""For tests that call a node's function directly."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL.Image import Image

from graph import Cancelled
from sfumato.folders import DiskFolders
from sfumato.settings import Settings


class RecordingContext:
    """A `Context` over a base directory, which keeps all that a node tells it."""

    def __init__(self, base_directory: Path, engine: Any = None) -> None:
        self.folders = DiskFolders(Settings(base_directory))
        self.engine = engine
        self.node_id = "node"
        self.metadata: dict[str, str] = {}
        self.wants_previews = True
        self.cancelled = False
        self.steps: list[tuple[int, int]] = []
        self.previews: list[Image] = []
        self.sent: list[bytes] = []
        self.warnings: list[str] = []
        self.shown: dict[str, list[object]] = {}

    def progress(self, done: int, total: int) -> None:
        self.check_cancelled()
        self.steps.append((done, total))

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def preview(self, render: Callable[[], Image]) -> None:
        if self.wants_previews:
            self.previews.append(render())

    def send(self, png: bytes) -> None:
        self.sent.append(png)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def show(self, kind: str, items: Sequence[object]) -> None:
        self.shown.setdefault(kind, []).extend(items)
