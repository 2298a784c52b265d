"""What Sfumato spends around the nodes: the executor, a server's round trip and PNG encoding.

python benchmarks/overhead.py [--url http://127.0.0.1:8188]...

Each address is a running server that speaks ComfyUI's protocol: give ours and a peer's.
"""

import argparse
import asyncio
import io
import statistics
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial

import aiohttp
import numpy as np
import torch
from PIL import Image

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

PROMPT = {
    "1": {
        "class_type": "EmptyImage",
        "inputs": {"width": 24, "height": 16, "batch_size": 1, "color": 0},
    },
    "2": {"class_type": "ImageInvert", "inputs": {"image": ["1", 0]}},
    "3": {"class_type": "PreviewImage", "inputs": {"images": ["2", 0]}},
}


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


async def time_unchanged_workflow(url: str) -> None:
    client, times = uuid.uuid4().hex, []
    async with aiohttp.ClientSession(url) as http, http.ws_connect(f"/ws?clientId={client}") as ws:
        for _ in range(200):
            start = time.perf_counter()
            reply = await http.post("/prompt", json={"prompt": PROMPT, "client_id": client})
            reply.raise_for_status()
            while (await ws.receive_json())["data"].get("node", "") is not None:
                pass
            times.append(time.perf_counter() - start)
    print(f"Unchanged workflow on {url}: {statistics.median(times) * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", action="append", default=[])
    urls = parser.parse_args().url
    with tempfile.TemporaryDirectory() as base:
        for length in (100, 10_000):
            time_chain(length, base)
    for side in (512, 1024):
        time_png(side)
    for url in urls:
        asyncio.run(time_unchanged_workflow(url))


if __name__ == "__main__":
    main()
