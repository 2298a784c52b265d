"""Kill a loaded server at random moments, then look for every job that it had accepted.

python -m benchmarks.serving.kills [--kills 50]
"""

import argparse
import asyncio
import itertools
import random
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
from PIL import Image

from benchmarks.serving.harness import Server, is_result_of, serving, small_job

CLIENTS = 8
SIZES = (24, 16), (24, 16), (24, 16), (384, 384)
FLAGS = "--device", "cpu", "--max-history", "1000000"


class Report(NamedTuple):
    accepted: int
    lost: list[int]
    """Accepted jobs that are unknown, did not succeed or name a wrong picture."""
    files: int
    damaged: list[Path]


def survive(base: Path, kills: int, longest: float = 0.6, seed: int = 0) -> Report:
    rng, colours = random.Random(seed), itertools.count()
    accepted: list[int] = []
    for _ in range(kills):
        with serving(base, *FLAGS) as server:
            accepted += asyncio.run(_load_until_killed(server, colours, rng.uniform(0, longest)))
    with serving(base, *FLAGS) as server:
        outputs = asyncio.run(_outputs(server.url))
    folder = base / "output"
    files = list(folder.glob("[!.]*"))
    damaged = [path for path in files if not _is_whole(path)]
    lost = [
        colour
        for colour in accepted
        if colour not in outputs or not is_result_of(colour, folder / outputs[colour])
    ]
    return Report(len(accepted), lost, len(files), damaged)


async def _load_until_killed(server: Server, colours: Iterator[int], seconds: float) -> list[int]:
    accepted = []

    async def send() -> None:
        with suppress(aiohttp.ClientError):
            for colour in colours:
                prompt = small_job(colour, SIZES[colour % len(SIZES)])
                body = {"prompt": prompt, "prompt_id": str(colour)}
                async with http.post("/prompt", json=body) as reply:
                    if reply.ok:
                        accepted.append(colour)
                await asyncio.sleep(0.01)

    async with aiohttp.ClientSession(server.url) as http:
        asyncio.get_running_loop().call_later(seconds, server.process.kill)
        await asyncio.gather(*(send() for _ in range(CLIENTS)))
    return accepted


async def _outputs(url: str) -> dict[int, str]:
    async with aiohttp.ClientSession(url) as http:
        while (await (await http.get("/health")).json())["jobs"]:
            await asyncio.sleep(0.05)
        history = await (await http.get("/history")).json()
    return {
        int(job): entry["outputs"]["3"]["images"][0]["filename"]
        for job, entry in history.items()
        if entry["status"]["completed"]
    }


def _is_whole(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            picture.verify()
    except (OSError, SyntaxError):
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as base:
        report = survive(Path(base), kills)
        resumed = Path(base, "server.log").read_text().count("unfinished jobs")
    print(
        f"{kills} kills, {resumed} of them with jobs unfinished: {len(report.lost)} of "
        f"{report.accepted:,} accepted jobs lost, {len(report.damaged)} of {report.files:,} "
        "files damaged"
    )
    raise SystemExit(bool(report.lost or report.damaged))


if __name__ == "__main__":
    main()
