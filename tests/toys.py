"""Small nodes without torch, for tests of the graph, the executor and the server."""

import threading
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image

from executor.environment import Environment
from executor.events import Observer
from executor.jobs import Job
from graph import Context, Fact, File, Lazy, Range, node
from graph.definition import definition_of
from graph.workflow import from_document
from sfumato.folders import DiskFolders
from sfumato.settings import Settings

PATIENCE = 20
"""Seconds after which a test that waits for another thread gives up."""


class Net(str):
    pass


class Halves(NamedTuple):
    quotient: int
    remainder: int


class Toys:
    """A registry whose nodes note their calls. `Wait` blocks until `gate` is set."""

    def __init__(self):
        self.calls = []
        self.gate = threading.Event()
        self.arrivals = threading.Semaphore(0)

        @node
        def add(a: int = 0, b: Annotated[int, Range(-1000, 1000), "The other."] = 1) -> int:
            """Add two numbers."""
            self.calls.append(("add", a, b))
            return a + b

        @node
        def scale(
            value: float, factor: float = 1.0, sign: Literal["plus", "minus"] = "plus"
        ) -> float:
            return value * factor * (1 if sign == "plus" else -1)

        @node
        def divide(a: int, b: int = 2) -> Halves:
            return Halves(*divmod(a, b))

        @node
        def count(stop: int) -> list[int]:
            return list(range(stop))

        @node
        def total(values: list[int]) -> int:
            return sum(values)

        @node
        def pick(first: Lazy[Any], second: Lazy[Any], index: int = 0) -> Any:
            return second() if index % 2 else first()

        @node
        def read(file: Annotated[Path, File("input")]) -> str:
            return file.read_text()

        def family_of(file):
            self.calls.append(("header", file.name))
            if not file.read_text():
                raise ValueError(f"{file.name} is empty.")
            return {"net": (Fact("family", file.read_text(), file.name),)}

        @node(facts=family_of)
        def load_net(file: Annotated[Path, File("checkpoints")]) -> Net:
            return Net(file.read_text())

        @node
        def join(net: Net, other: Net | None = None) -> Net:
            return Net(net + (other or ""))

        @node
        def wait(context: Context, value: int = 0) -> int:
            self.calls.append(("wait", value))
            self.arrivals.release()
            while not self.gate.wait(0.002):
                context.check_cancelled()
            return value

        @node
        def work(context: Context, steps: int = 2, warning: str = "") -> int:
            for step in range(steps):
                context.preview(lambda: Image.new("RGB", (8, 8), "red"))
                context.progress(step + 1, steps)
            if warning:
                context.warn(warning)
            return steps

        @node(output=True)
        def show(context: Context, value: Any) -> None:
            context.show("values", [value])

        @node(output=True)
        def write(context: Context, value: Any) -> None:
            saved = context.folders.save("output", "toy", ".txt", str(value).encode())
            context.show("files", [saved])

        functions = add, scale, divide, count, total, pick, read, load_net, join, wait, work
        self.registry = {each.name: each for each in map(definition_of, (*functions, show, write))}

    def environment(self, base, **fields):
        return Environment(self.registry, DiskFolders(Settings(base)), **fields)

    def await_arrival(self):
        assert self.arrivals.acquire(timeout=PATIENCE)


def document(**nodes):
    """Each node is (type, inputs), and an input such as "@a.int" is a link."""

    def written(value):
        return {"from": value[1:]} if isinstance(value, str) and value[:1] == "@" else value

    entries = {
        key: {"type": kind, "inputs": {name: written(value) for name, value in inputs.items()}}
        for key, (kind, inputs) in nodes.items()
    }
    return {"sfumato": 1, "nodes": entries}


def workflow(**nodes):
    return from_document(document(**nodes))


def put(base, name, text):
    path = base / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Recorder(Observer):
    def __init__(self):
        self.heard = []

    def notify(self, job, event):
        self.heard.append((job, event))

    def events(self, kind):
        return [event for _, event in self.heard if isinstance(event, kind)]


class Watcher(Recorder):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def notify(self, job, event):
        with self.changed:
            super().notify(job, event)
            self.changed.notify_all()

    def await_count(self, kind, count):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.events(kind)) >= count, PATIENCE)


def run(worker, flow, observer=None, targets=None):
    return worker.run(Job(flow, targets), observer or Observer(), threading.Event())
