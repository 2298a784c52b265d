"""Many small jobs from many clients, with the server's memory along the way.

python -m benchmarks.serving.rate [--peer http://127.0.0.1:8188]

The peer is a running ComfyUI, which takes turns with a new Sfumato at default settings.
"""

import argparse
import asyncio
import itertools
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import aiohttp
import psutil

from benchmarks.serving.harness import connect, serving, small_job


async def listening(url: str, colours: Iterator[int], clients: int) -> None:
    """Each client has a socket, and sends its next job when the last has ended."""

    async def work(name: str) -> None:
        async with connect(url, name) as client:
            for colour in colours:
                await client.run(small_job(colour))

    await asyncio.gather(*(work(f"client-{index}") for index in range(clients)))


async def polling(url: str, colours: Iterator[int], clients: int) -> None:
    """The clients send their jobs as fast as they can, and wait for the queue to empty."""

    async def work(name: str) -> None:
        for colour in colours:
            body = {"prompt": small_job(colour), "client_id": name}
            await (await http.post("/prompt", json=body)).read()

    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        await asyncio.gather(*(work(f"client-{index}") for index in range(clients)))
        while (await (await http.get("/prompt")).json())["exec_info"]["queue_remaining"]:
            await asyncio.sleep(0.02)


async def succeeded(url: str, count: int) -> int:
    async with aiohttp.ClientSession(url) as http:
        history = await (await http.get("/history", params={"max_items": count})).json()
    return sum(
        bool(entry["outputs"]) and entry["status"]["completed"] for entry in history.values()
    )


def jobs_a_second(
    load: Callable[..., object], url: str, colours: Iterator[int], jobs: int, clients: int
) -> float:
    start = time.perf_counter()
    asyncio.run(load(url, itertools.islice(colours, jobs), clients))
    rate = jobs / (time.perf_counter() - start)
    if (count := asyncio.run(succeeded(url, jobs))) != jobs:
        raise RuntimeError(f"Only {count} of {jobs} jobs succeeded on {url}.")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=50)
    options, flags = parser.parse_known_args()
    colours = itertools.count(random.randrange(2**23))
    with tempfile.TemporaryDirectory() as base, serving(Path(base), *flags) as server:
        process = psutil.Process(server.process.pid)
        for load in (listening, polling):
            megabytes: list[int] = []
            watched = _noting_memory(colours, process, megabytes)
            rate = jobs_a_second(load, server.url, watched, options.jobs, options.clients)
            print(f"Sfumato, {load.__name__}: {rate:.0f} jobs a second", flush=True)
            print(f"  megabytes at each 500 sent: {megabytes}", flush=True)
            if options.peer:
                rate = jobs_a_second(load, options.peer, colours, options.jobs, options.clients)
                print(f"The peer, {load.__name__}: {rate:.0f} jobs a second", flush=True)


def _noting_memory(
    colours: Iterator[int], process: psutil.Process, megabytes: list[int]
) -> Iterator[int]:
    for count in itertools.count(1):
        if count % 500 == 0:
            megabytes.append(process.memory_info().rss >> 20)
        yield next(colours)


if __name__ == "__main__":
    main()
