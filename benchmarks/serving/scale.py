"""Time every route, command and Python call on a directory that `installation` laid out.

python -m benchmarks.serving.scale DIRECTORY [--peer http://127.0.0.1:8188] [--only routes]

The peer is a ComfyUI on this machine that was started on that directory. Each route gets three
times: until its answer, of the server's processor (in the system's ticks), and the longest that
another client waited meanwhile for `GET /prompt`.
"""

import argparse
import asyncio
import io
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from yarl import URL

import sfumato
from benchmarks.serving.harness import connect, serving, small_job

MODEL = "maker_0/set_4/model_40.safetensors"
READS = f"""
    /prompt /system_stats /features /extensions /users /settings /models /models/loras /embeddings
    /object_info /object_info/LoraLoader /object_info/LoadImage /view?filename=load_00001_.png
    /view_metadata/loras?filename={MODEL} /userdata?dir=workflows&recurse=true&full_info=true
    /userdata/workflows%2Fflow_0.json /health /metrics /openapi.json / /assets/editor.js
    /sfumato/nodes /sfumato/schema /sfumato/plugins /sfumato/examples /sfumato/examples/first
    /sfumato/library /sfumato/library/comfy/flow_0 /sfumato/runs /sfumato/jobs/old-7
"""
VIEWS = "", "&preview=webp;90", "&preview=jpeg;90", "&channel=rgb", "&channel=a", "&max_side=256"
COMMANDS = f"""
    --version|examples|models list|models list --known|models inspect {MODEL}|nodes
    |nodes reference KSampler|check small.json|check chain.json|convert chain.json|run small.json
    |run chain.json|demo|train controlnet --help
    |run small.json --sweep 1.color={",".join(map(str, range(100)))}
"""


class Timer:
    def __init__(self, http: aiohttp.ClientSession, server: psutil.Process) -> None:
        self.http = http
        self.server = server
        self.results: dict[str, str] = {}

    async def send(
        self, route: str, status: int = 200, method: str = "", **body: Any
    ) -> list[bytes]:
        async with self.http.request(method or ("POST" if body else "GET"), route, **body) as reply:
            if reply.status != status:
                raise RuntimeError(f"status {reply.status}")
            # Joining a long body would pass for the server's stall.
            return [chunk async for chunk in reply.content.iter_any()]

    async def request(self, route: str, note: str = "", repeats: int = 3, **options: Any) -> None:
        name = f"{'POST' if options else 'GET'} {route} {note}"
        await self.time(name, partial(self.send, route, **options), repeats)

    async def time(
        self, name: str, work: Callable[[], Awaitable[object]], repeats: int = 1
    ) -> None:
        """The best of some runs, or of one that takes over two seconds."""
        runs: list[tuple[float, ...]] = []
        try:
            while len(runs) < repeats and sum(run[0] for run in runs) < 2:
                runs.append(await self._watched(work))
            self.results[name] = "{:,.1f} {:7,.0f} {:7,.0f}".format(*(1e3 * t for t in min(runs)))
        except RuntimeError as refusal:
            self.results[name] = str(refusal)[:20]
        except aiohttp.ClientResponseError as refusal:
            self.results[name] = f"status {refusal.status}"

    async def _watched(self, work: Callable[[], Awaitable[object]]) -> tuple[float, ...]:
        async def timed(work: Callable[[], Awaitable[object]]) -> float:
            start = time.perf_counter()
            await work()
            return time.perf_counter() - start

        used = sum(self.server.cpu_times()[:2])
        task, stall = asyncio.create_task(timed(work)), 0.0
        while not (await asyncio.wait([task], timeout=0.02))[0]:
            stall = max(stall, await timed(partial(self.send, "/prompt")))
        return task.result(), sum(self.server.cpu_times()[:2]) - used, stall

    async def drained(self) -> None:
        while json.loads(b"".join(await self.send("/prompt")))["exec_info"]["queue_remaining"]:
            await asyncio.sleep(0.02)


async def time_files(timer: Timer, base: Path) -> None:
    # Each run's bytes differ, or storing them would be skipped.
    photograph = (base / "photograph.jpg").read_bytes() + random.randbytes(8)

    async def upload(route: str, name: str, data: bytes, **fields: str) -> None:
        form = aiohttp.FormData({"type": "temp", "overwrite": "true", **fields})
        form.add_field("image", io.BytesIO(data), filename=name)
        await timer.send(route, data=form)

    await timer.time("POST /upload/image", partial(upload, "/upload/image", "big.jpg", photograph))
    for options in VIEWS:
        await timer.request(f"/view?filename=big.jpg&type=temp{options}")
    mask = "mask.png", (base / "mask.png").read_bytes()
    original = json.dumps({"filename": "big.jpg", "type": "temp"})
    await timer.time(
        "POST /upload/mask", partial(upload, "/upload/mask", *mask, original_ref=original)
    )


async def time_workflows(timer: Timer, url: str, base: Path) -> None:
    chain = json.loads((base / "chain.json").read_bytes())
    wrong = {"class_type": "LoadImage", "inputs": {"image": "pictur_7.png"}}
    misspelt = {"prompt": small_job(0) | {"1": wrong}}
    await timer.request("/prompt", "with a misspelt file", status=400, json=misspelt)
    for route in ("/sfumato/check", "/sfumato/convert"):
        await timer.request(route, "of the chain", json=chain)
    options = {"method": "PUT", "json": chain, "headers": {"If-Match": "*"}}
    await timer.time(
        "PUT /sfumato/library", partial(timer.send, "/sfumato/library/saved/a", **options)
    )
    await timer.request("/sfumato/jobs/old-8/cancel", json={})
    async with connect(url, "scale") as client:
        for name in ("The first job that saves", "A later one"):
            await timer.time(name, partial(client.run, small_job(random.randrange(2**24))))
        await timer.time("A job of the chain", partial(client.run, chain))
    await timer.request("/free", json={"free_memory": True})
    await timer.request("/interrupt", json={"prompt_id": "none"})


async def time_queue(timer: Timer, base: Path, size: int) -> None:
    async def fill() -> None:
        hold = {"1": {"class_type": "Hold", "inputs": {"file": held.name}}}
        await timer.send("/prompt", json={"prompt": hold, "client_id": "one"})
        for _ in range(size - 1):
            await timer.send("/prompt", json={"prompt": small_job(0), "client_id": "one"})

    with tempfile.NamedTemporaryFile(dir=base) as held:
        await timer.time("Filling the queue", fill)
        for route in ("/queue", "/sfumato/runs", "/metrics"):
            await timer.request(route, "with it full")
        await timer.request("/queue", "to delete one", json={"delete": ["none"]})
        await timer.request("/queue", "to clear it", repeats=1, json={"clear": True})
    with tempfile.NamedTemporaryFile(dir=base) as held:
        await fill()
    await timer.time("Running a full queue of cached jobs", timer.drained)


async def time_history(timer: Timer, size: int) -> None:
    for route in ("/old-99", "?max_items=64", "?max_items=64&offset=64", f"?max_items={size}", ""):
        await timer.request(f"/history{route}")
    await timer.request("/history", "to delete one", json={"delete": ["old-99"]})
    await timer.request("/history", "to clear it", repeats=1, json={"clear": True})


async def time_routes(url: str, base: Path, size: int) -> dict[str, str]:
    listeners = (each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN)
    pid = next(each.pid for each in listeners if each.laddr.port == URL(url).port)
    async with aiohttp.ClientSession(url) as http:
        timer = Timer(http, psutil.Process(pid))
        await timer.request("/object_info", "for the first time", repeats=1)
        for route in READS.split():
            await timer.request(route)
        await time_files(timer, base)
        await time_workflows(timer, url, base)
        await time_queue(timer, base, size)
        await time_history(timer, size)
    return timer.results


def routes(base: Path, size: int, peer: str | None) -> None:
    with tempfile.TemporaryDirectory(dir=base) as state:
        shutil.copy(base / "jobs.sqlite", state)
        start = time.perf_counter()
        with serving(base, "--state-directory", state, "--max-history", f"{10 * size}") as server:
            report("serve", time.perf_counter() - start)
            ours = asyncio.run(time_routes(server.url, base, size))
    theirs = asyncio.run(time_routes(peer, base, size)) if peer else {}
    print(f"{'':64} {'Sfumato  server   stall':>26} {'Peer  server   stall':>26}")
    for name, result in ours.items():
        print(f"{name[:64]:64} {result:>26} {theirs.get(name, ''):>26}")


def commands(base: Path) -> None:
    for words in map(str.split, COMMANDS.split("|")):
        arguments = [str(base / word) if word.endswith(".json") else word for word in words]
        place = [] if words[0] in ("--version", "examples") else ["--base-directory", str(base)]
        command = [sys.executable, "-m", "sfumato", *arguments, *place]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        report(" ".join(words), timeit.timeit(run, number=1))


def calls(base: Path) -> None:
    start = time.perf_counter()
    with sfumato.Runner(base_directory=base) as runner:
        report("Runner(), with its imports", time.perf_counter() - start)
        for name in ("small.json", "chain.json"):
            for state in ("fresh", "cached"):
                seconds = timeit.timeit(partial(runner.run, base / name), number=1)
                report(f"Runner.run({name}), {state}", seconds)
    once = partial(sfumato.run, base / "small.json", base_directory=base)
    report("run(small.json)", timeit.timeit(once, number=1))


def report(name: str, seconds: float) -> None:
    print(f"{name[:64]:64} {seconds * 1e3:10,.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--only", choices=["routes", "commands", "calls"])
    options = parser.parse_args()
    base = options.directory.absolute()
    size = len(json.loads((base / "chain.json").read_bytes()))
    print(f"Milliseconds at size {size:,}")
    parts = {"routes": partial(routes, size=size, peer=options.peer)}
    for name, part in (parts | {"commands": commands, "calls": calls}).items():
        if options.only in (None, name):
            part(base)


if __name__ == "__main__":
    main()
