"""What Sfumato spends around the nodes: starting, a round trip, the executor and PNG encoding.

python -m benchmarks.overheads [--peer "python ComfyUI/main.py --cpu --port {port}"]

The peer is a command that starts a server with ComfyUI's protocol. The two take turns.
"""

import argparse
import asyncio
import io
import itertools
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from subprocess import DEVNULL

import aiohttp
import numpy as np
import torch
from PIL import Image

from benchmarks.serving.harness import connect, small_job
from executor.environment import Environment
from executor.events import Observer
from executor.jobs import Job
from executor.worker import LocalWorker
from graph import node
from graph.definition import definition_of
from graph.workflow import Link, Node, Workflow
from nodes.picture_files import encode_png
from sfumato.folders import BUNDLED, DiskFolders
from sfumato.settings import Settings


@node
def increment(value: int = 0) -> int:
    return value + 1


def cpu_seconds(work: Callable[[], object]) -> float:
    """The median of seven runs."""
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def time_chain(length: int, base: str) -> None:
    links = [0, *(Link(str(index), "int") for index in range(length - 1))]
    nodes = {str(index): Node("Increment", {"value": link}) for index, link in enumerate(links)}
    job = Job(Workflow(nodes), [str(length - 1)])
    registry = {"Increment": definition_of(increment)}
    worker = LocalWorker(Environment(registry, DiskFolders(Settings(base))))

    def run(fresh: bool) -> None:
        worker.free(results=fresh, services=False)
        assert worker.run(job, Observer(), threading.Event()).state == "succeeded"

    fresh, cached = (cpu_seconds(partial(run, each)) / length * 1e6 for each in (True, False))
    print(f"Chain of {length:,} nodes: {fresh:.0f} us a node, {cached:.0f} us when cached")


def time_png(side: int) -> None:
    drawing = Image.open(BUNDLED / "input" / "sfumato_house.png").resize((side, side))
    grain = np.random.default_rng(0).normal(0, 4, (side, side, 3))
    picture = torch.from_numpy((np.asarray(drawing) + grain) / 255).float()

    def with_pillow(level: int) -> bytes:
        file = io.BytesIO()
        levels = picture.mul(255).clamp(0, 255).byte().numpy()
        Image.fromarray(levels).save(file, "PNG", compress_level=level)
        return file.getvalue()

    encoders = {f"Pillow at level {level}": partial(with_pillow, level) for level in (1, 4)}
    for name, encode in {"Sfumato": partial(encode_png, picture, {}), **encoders}.items():
        print(
            f"PNG of {side}, {name}: {cpu_seconds(encode) * 1e3:.1f} ms, {len(encode()) >> 10} kB"
        )


@contextmanager
def started(command: str) -> Iterator[tuple[str, float]]:
    """A new server's address, and the seconds until it had described a node."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, start = f"http://127.0.0.1:{port}", time.perf_counter()
    arguments = shlex.split(command.replace("{port}", str(port)))
    with subprocess.Popen(arguments, stdout=DEVNULL, stderr=DEVNULL) as process:
        try:
            while not asyncio.run(answers(url)):
                if process.poll() is not None:
                    raise RuntimeError(f"No server came of: {command}")
                time.sleep(0.02)
            yield url, time.perf_counter() - start
        finally:
            process.terminate()


async def answers(url: str) -> bool:
    with suppress(aiohttp.ClientConnectionError):
        async with aiohttp.request("GET", f"{url}/object_info/KSampler") as reply:
            return reply.ok
    return False


async def round_trips(url: str) -> list[float]:
    """From sending an unchanged workflow until the socket says that it has ended."""
    times = []
    async with connect(url, "overheads") as client:
        await client.run(small_job(0))
        for _ in range(300):
            start = time.perf_counter()
            await client.run(small_job(0))
            times.append(time.perf_counter() - start)
    return times


def time_servers(commands: Mapping[str, str], rounds: int) -> None:
    starts, trips = defaultdict(list), defaultdict(list)
    for _, (name, command) in itertools.product(range(rounds), commands.items()):
        with started(command) as (url, seconds):
            starts[name].append(seconds)
            trips[name] += asyncio.run(round_trips(url))
    for name in commands:
        centiles = statistics.quantiles(trips[name], n=100)
        print(
            f"{name} answers after {statistics.median(starts[name]):.2f} s. An unchanged workflow "
            f"takes {centiles[49] * 1e3:.1f} ms, and 99 in 100 within {centiles[98] * 1e3:.1f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="COMMAND")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        serve = [sys.executable, "-m", "sfumato", "serve", "--base-directory", base]
        commands = {"Sfumato": shlex.join(serve) + " --port {port}"}
        time_servers(
            commands | ({"The peer": options.peer} if options.peer else {}), options.rounds
        )
        for length in (100, 10_000):
            time_chain(length, base)
    for side in (512, 1024):
        time_png(side)


if __name__ == "__main__":
    main()
