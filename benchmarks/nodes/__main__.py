"""Times every registered node at three sizes, beside ComfyUI's class of the same name.

    pip install spandrel
    python -m benchmarks.nodes [NODE ...] [--comfyui http://127.0.0.1:8189]
    python -m benchmarks.nodes --photograph [--comfyui http://127.0.0.1:8189]

`usual` is a picture of one megapixel. `tenfold` is a batch of ten, with radii, prompts and sweeps
ten times as long. `50MP` is one photograph. Networks are tiny, and see 128x128 pixels. Figures are
CPU time and added peak memory. ComfyUI must run on this machine, and has pictures uploaded to it.
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.nodes import photograph
from benchmarks.nodes.cases import SIZES, USUAL, Call, Size, cases
from benchmarks.nodes.files import write_files
from benchmarks.nodes.timing import Caller, Cost, Server
from graph.definition import Registry
from sfumato import Runner
from sfumato.testing import RecordingContext

NOISE = 0.005
"""Seconds. A server's own work for a node would blur a ratio of smaller times."""

PATIENCE = 12
"""ComfyUI is spared a size that would take it more seconds than this, going by the usual one."""


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def shown(cost: Cost | None) -> str:
    return f"{cost.seconds * 1000:,.1f} ms, {cost.megabytes:,.0f} MB" if cost else ""


class Race:
    def __init__(self, registry: Registry, context: RecordingContext, peer: Server | None) -> None:
        self._registry, self._context, self._peer = registry, context, peer
        self._usual: dict[str, float] = {}
        self.timed: set[str] = set()
        self.missed: dict[str, str] = {}

    def run(self, names: Sequence[str], size: Size) -> None:
        caller = Caller(self._registry, self._context)
        for name in names:
            try:
                for label, call in cases(self._registry[name], size, self._registry):
                    ours, theirs = caller.cost(call), self._peer_cost(label, call, size)
                    is_clear = theirs and max(ours.seconds, theirs.seconds) > NOISE
                    ratio = f"{theirs.seconds / ours.seconds:.1f}" if is_clear else ""
                    print_row([label, size.name, shown(ours), shown(theirs), ratio])
                    self.timed.add(name)
            except Exception as error:
                self.missed[name] = repr(error)

    def _peer_cost(self, label: str, call: Call, size: Size) -> Cost | None:
        if not (self._peer and self._peer.has(call)):
            return None
        # A blur's work there grows with its area, and a mask's with its steps.
        reach = size.times ** (2 if "radius" in repr(call) else "expand" in repr(call))
        if self._usual.get(label, 0) * reach * size.pixels / USUAL.pixels > PATIENCE:
            return None
        cost = self._peer.cost(call)
        self._usual.setdefault(label, cost.seconds)
        return cost


def time_nodes(base: Path, options: argparse.Namespace, peer: Server | None) -> None:
    with Runner(base_directory=base, device="cpu") as runner, torch.no_grad():
        registry = runner.environment.registry
        context = RecordingContext(base, runner.environment.services["engine"])
        if not (base / "input").exists():
            write_files(context, base)
        if options.photograph:
            print_header("Photograph", *photograph.WAYS)
            for label, costs in photograph.rows(base, peer):
                print_row([label, *map(shown, costs)])
            return
        for picture in (base / "input").glob("*.*") if peer else ():
            peer.upload(picture)
        race, names = Race(registry, context, peer), options.nodes or sorted(registry)
        print_header("Node", "Size", "Sfumato", "ComfyUI", "Ratio")
        for size in SIZES:
            if size.name in options.sizes:
                race.run(names, size)
        print(f"\n{len(race.timed - set(race.missed))} of {len(names)} nodes were timed.")
        for name, reason in race.missed.items():
            print(f"Not {name}: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sizes = [size.name for size in SIZES]
    parser.add_argument("nodes", nargs="*")
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes)
    parser.add_argument("--photograph", action="store_true", help="time a whole workflow instead")
    parser.add_argument("--comfyui", type=Server, metavar="URL")
    parser.add_argument("--keep", type=Path, help="a folder in which inputs last between runs")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        time_nodes(options.keep or Path(scratch), options, options.comfyui)


if __name__ == "__main__":
    main()
