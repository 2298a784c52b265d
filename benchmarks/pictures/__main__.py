import argparse
import asyncio
import itertools
import math
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import pictures
from benchmarks.pictures.cases import CASES, Case, Files
from benchmarks.pictures.measuring import Entrant, pictures_a_second
from benchmarks.pictures.pipelines import Pipeline
from benchmarks.pictures.servers import Server, sfumato


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.pictures", description=pictures.__doc__)
    add = parser.add_argument
    add("base", type=Path, help="a folder that holds models/")
    add("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    add("--comfyui", nargs="*", default=[], metavar="URL", help="servers with the same models")
    add("--diffusers", nargs="*", choices=CASES, default=list(CASES), metavar="CASE")
    add("--compiled", nargs="*", choices=CASES, default=[], metavar="CASE")
    add("--precision", default="auto", help="of Sfumato and diffusers")
    add("--rounds", type=int, default=3)
    add("--steps", type=int, help="replaces each case's count")
    add("--apart", action="store_true", help="load one runtime at a time, by a tiny picture")
    add("--per-step", action="store_true", help="also time longer jobs, to get a step's cost")
    add("--clients", type=int, default=0, help="also measure the first case's throughput")
    add("--sd15", default="synth_sd15.safetensors")
    add("--other-checkpoint", default="synth_sd21.safetensors")
    add("--sdxl", default="synth_sdxl.safetensors")
    controlnets = ("synth_control_sd15_a.pth", "synth_control_sd15_b.safetensors")
    add("--controlnets", nargs=2, default=controlnets)
    add("--lora", default="synth_lora_sd15.safetensors")
    return parser.parse_args()


def psnr(a: Image.Image, b: Image.Image) -> float:
    error = np.mean((np.asarray(a, np.float64) - np.asarray(b, np.float64)) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf


async def report(name: str, entrants: list[Entrant]) -> None:
    ours = entrants[0]
    assert isinstance(ours.runner, Server)
    for entrant in entrants:
        runner, likeness = entrant.runner, ""
        if isinstance(runner, Server) and entrant is not ours:
            likeness = f"{psnr(await ours.runner.last_picture(), await runner.last_picture()):.1f}"
        step = f"{entrant.step_seconds * 1000:.1f}" if entrant.longer else ""
        print(
            f"| {name} | {runner.name} | {entrant.first:.2f} | {entrant.seconds:.3f} "
            f"| {entrant.seconds / ours.seconds:.2f} | {step} "
            f"| {entrant.peak_bytes / 1e9:.2f} | {likeness} |",
            flush=True,
        )


async def race(
    entrants: list[Entrant], case: Case, turns: Iterator[int], arguments: argparse.Namespace
) -> None:
    first, *rounds = (case.at(next(turns)) for _ in range(1 + arguments.rounds))
    if arguments.apart:
        first = replace(first, width=64, height=64, steps=1)
    for group in [[entrant] for entrant in entrants] if arguments.apart else [entrants]:
        for entrant in group:
            await entrant.warm_up(first)
        for turn, entrant in itertools.product(rounds, group):
            await entrant.take_turn(turn, arguments.per_step)
        for entrant in group:
            if arguments.apart or isinstance(entrant.runner, Pipeline):
                await entrant.runner.unload()


async def throughput(server: Server, case: Case, turns: Iterator[int], clients: int) -> str:
    for count in range(2, clients + 1):  # Each size of batch is captured when it is first met.
        await pictures_a_second(server, case, turns, count, 1)
    one = await pictures_a_second(server, case, turns, 1, 12)
    many = await pictures_a_second(server, case, turns, clients, 12)
    return (
        f"{one:.2f} pictures a second for one client, {many:.2f} for {clients}: {many / one:.2f}x"
    )


async def main(arguments: argparse.Namespace) -> None:
    files = Files(
        arguments.sd15,
        arguments.other_checkpoint,
        arguments.sdxl,
        tuple(arguments.controlnets),
        arguments.lora,
    )
    cases = {name: CASES[name] for name in arguments.cases}
    if arguments.steps:
        cases = {name: replace(case, steps=arguments.steps) for name, case in cases.items()}
    turns, precision = itertools.count(), arguments.precision

    # Compiling takes minutes, so all of it happens at once, before anything is timed.
    compiled = {name: Entrant(Pipeline(precision, compiled=True)) for name in arguments.compiled}
    await asyncio.gather(*(compiled[name].warm_up(cases[name]) for name in compiled))

    async with AsyncExitStack() as stack:
        ours, start_up = await stack.enter_async_context(sfumato(arguments.base, files, precision))
        servers = [ours, *(Server(f"ComfyUI {url}", url, files) for url in arguments.comfyui)]
        for server in servers:
            stack.push_async_callback(server.close)
            await server.start()
        print(f"Sfumato answered {start_up:.2f} s after it was started.\n")
        print("| Case | Runtime | First (s) | Then (s) | Ratio | Step (ms) | Peak (GB) | dB |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        for name, case in cases.items():
            entrants = [Entrant(server) for server in servers]
            if name in arguments.diffusers and Pipeline.supports(case):
                entrants.append(Entrant(Pipeline(precision, compiled=False)))
            if name in compiled:
                entrants.append(compiled[name])
            await race(entrants, case, turns, arguments)
            await report(name, entrants)
        if arguments.clients:
            name, case = next(iter(cases.items()))
            print(f"\n{name}: {await throughput(ours, case, turns, arguments.clients)}")


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
