"""Many small jobs from many clients, with the server's memory along the way.

python -m benchmarks.serving.rate [--peer http://127.0.0.1:8188]

The peer is a running ComfyUI, which takes turns with a new Sfumato at default settings.
"""

import argparse
import asyncio
import itertools
import random
import statistics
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
    parser.add_argument("--rounds", type=int, default=2)
    options, flags = parser.parse_known_args()
    colours = itertools.count(random.randrange(2**23))
    with tempfile.TemporaryDirectory() as base, serving(Path(base), *flags) as server:
        urls = {"Sfumato": server.url} | ({"peer": options.peer} if options.peer else {})
        megabytes = []
        for load in (listening, polling):
            rates: dict[str, list[float]] = {name: [] for name in urls}
            for _, (name, url) in itertools.product(range(options.rounds), urls.items()):
                rates[name].append(jobs_a_second(load, url, colours, options.jobs, options.clients))
                if name == "Sfumato":
                    megabytes.append(psutil.Process(server.process.pid).memory_info().rss >> 20)
            medians = (f"{name} {statistics.median(each):.0f}" for name, each in rates.items())
            print(f"Jobs a second, {load.__name__}: {', '.join(medians)}", flush=True)
    print(f"Sfumato's megabytes after each {options.jobs:,} jobs: {megabytes}")


if __name__ == "__main__":
    main()
