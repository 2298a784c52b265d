"""One worker against two on a local Ray cluster of two one-core nodes.

python -m benchmarks.serving.scaling

Each node has a base directory of its own with nothing but the models, which are tiny and random.
The pictures are compared with those of a server without Ray, also after a worker is killed.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import aiohttp
import psutil
from PIL import Image

from benchmarks.serving.harness import serving
from executor.ray.cluster import private_start
from graph.reading import read_file
from graph.workflow import to_document
from sfumato.folders import BUNDLED
from tests import tiny

FLAGS = "--device", "cpu"
ROOT = Path(__file__).parents[2]


@contextmanager
def local_cluster(bases: Sequence[Path]) -> Iterator[str]:
    """A node with one core for each base directory. Gives the address."""
    with private_start():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for base in bases:
                variables = {"SFUMATO_WORKER_DIRECTORY": str(base), "PYTHONPATH": str(ROOT)}
                with patch.dict(os.environ, variables):
                    cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
            yield cluster.address
        finally:
            cluster.shutdown()


def lay_out(root: Path) -> list[Path]:
    """Base directories for the server and for two nodes. Only the first has the input picture."""
    tiny.checkpoint(root / "server/models/checkpoints/tiny.safetensors")
    tiny.controlnet(root / "server/models/controlnet/tiny.safetensors")
    (root / "server/input").mkdir()
    with Image.open(BUNDLED / "input/sfumato_house.png") as house:
        house.rotate(90).save(root / "server/input/turned.png")
    for name in ("first", "second"):
        (root / name).mkdir()
        (root / name / "models").symlink_to(root / "server/models")
    return [root / name for name in ("server", "first", "second")]


def picture_job(seed: int, side: int, steps: int) -> dict[str, Any]:
    inputs = {
        "checkpoint.ckpt_name": "tiny.safetensors",
        "controlnet.control_net_name": "tiny.safetensors",
        "picture.image": "turned.png",
        "canvas.width": side,
        "canvas.height": side,
        "sampler.steps": steps,
        "sampler.seed": seed,
    }
    return to_document(read_file(BUNDLED / "canny_controlnet.json", {}).with_inputs(inputs))


async def pictures(
    url: str, base: Path, prompts: Sequence[object], midway: Callable[[], None] | None = None
) -> list[bytes]:
    """The pixels that each job makes. `midway` is called once half of them have ended."""
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        jobs = [await (await http.post("/prompt", json={"prompt": p})).json() for p in prompts]
        left = len(jobs)
        while left:
            left = (await (await http.get("/health", raise_for_status=False)).json())["jobs"]
            if midway and left <= len(jobs) / 2:
                midway()
                midway = None
            await asyncio.sleep(0.05 if midway or left <= 2 else 0.3)
        ends = [await (await http.get(f"/sfumato/jobs/{j['prompt_id']}")).json() for j in jobs]
    if failures := [end["failure"] for end in ends if end["failure"]]:
        raise RuntimeError(failures[0])
    names = [end["outputs"]["save"]["images"][0]["filename"] for end in ends]
    return [Image.open(base / "output" / name).tobytes() for name in names]


def kill_a_worker() -> None:
    """One of the cluster that this process started."""
    family = psutil.Process().children(recursive=True)
    next(each for each in family if each.name().startswith("ray::Host")).kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=16)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    prompts = [picture_job(seed, options.side, options.steps) for seed in range(options.jobs + 4)]
    warm_up, prompts = prompts[:4], prompts[4:]
    with tempfile.TemporaryDirectory() as root:
        base, *nodes = lay_out(Path(root))
        with serving(base, *FLAGS, env={**os.environ, "OMP_NUM_THREADS": "1"}) as server:
            serial = asyncio.run(pictures(server.url, base, prompts))
        rates: dict[int, list[float]] = {1: [], 2: []}
        with local_cluster(nodes) as address:
            for workers in (1, 2) * options.rounds:
                with serving(base, *FLAGS, "--ray", address, "--workers", str(workers)) as server:
                    asyncio.run(pictures(server.url, base, warm_up))
                    start = time.perf_counter()
                    same = asyncio.run(pictures(server.url, base, prompts)) == serial
                    rates[workers].append(options.jobs / (time.perf_counter() - start))
                print(f"{workers} workers: {rates[workers][-1]:.2f} jobs a second, equal: {same}")
            with serving(base, *FLAGS, "--ray", address) as server:
                same = asyncio.run(pictures(server.url, base, prompts, kill_a_worker)) == serial
            print(f"With a worker killed midway, all pictures are there and equal: {same}")
    print(f"Two workers over one: {statistics.median(rates[2]) / statistics.median(rates[1]):.2f}")


if __name__ == "__main__":
    main()
