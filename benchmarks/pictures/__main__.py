import argparse
import asyncio
import itertools
import math
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import pictures
from benchmarks.pictures.cases import CASES, Case, Files
from benchmarks.pictures.measuring import Runner, Timings, pictures_a_second, take_turns
from benchmarks.pictures.pipelines import Pipeline
from benchmarks.pictures.servers import Server, sfumato


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.pictures", description=pictures.__doc__)
    add = parser.add_argument
    add("base", type=Path, help="a folder that holds models/")
    add("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    add("--comfyui", nargs="*", default=[], metavar="URL", help="servers with the same models")
    add("--diffusers", nargs="*", choices=CASES, metavar="CASE", help="by default, every case")
    add("--compiled", nargs="*", choices=CASES, default=[], metavar="CASE")
    add("--rounds", type=int, default=3)
    add("--steps", type=int, help="replaces each case's count")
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


async def report(name: str, results: dict[Runner, Timings], firsts: dict[Runner, float]) -> None:
    ours = next(iter(results))
    assert isinstance(ours, Server)
    for runner, timings in results.items():
        step = f"{timings.step_seconds * 1000:.1f}" if timings.longer else ""
        likeness = ""
        if isinstance(runner, Server) and runner is not ours:
            likeness = f"{psnr(await ours.last_picture(), await runner.last_picture()):.1f}"
        print(
            f"| {name} | {runner.name} | {firsts[runner]:.2f} | {timings.seconds:.3f} "
            f"| {timings.seconds / results[ours].seconds:.2f} | {step} "
            f"| {timings.peak_bytes / 1e9:.1f} | {likeness} |",
            flush=True,
        )


async def warm_up(runner: Runner, case: Case) -> float:
    """A short job, which loads the models and prepares for the size."""
    return await runner.seconds(replace(case, steps=min(case.steps, 2)))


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
    turns = itertools.count()
    async with AsyncExitStack() as stack:
        # Compiling takes minutes, so all of it happens at once, before anything is timed.
        compiled = {name: Pipeline(compiled=True) for name in arguments.compiled}
        waits = await asyncio.gather(*(warm_up(compiled[name], cases[name]) for name in compiled))
        firsts: dict[Runner, float] = dict(zip(compiled.values(), waits, strict=True))

        ours, start_up = await stack.enter_async_context(sfumato(arguments.base, files))
        servers = [ours, *(Server(f"ComfyUI {url}", url, files) for url in arguments.comfyui)]
        for server in servers:
            stack.push_async_callback(server.close)
            await server.start()
        print(f"Sfumato answered {start_up:.2f} s after it was started.\n")
        print("| Case | Runtime | First, 2 steps (s) | Then (s) | Ratio | Step (ms) | GB | dB |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")

        for name, case in cases.items():
            eager = arguments.diffusers is None or name in arguments.diffusers
            pipelines = [Pipeline(compiled=False)] if eager and Pipeline.supports(case) else []
            for runner in (*servers, *pipelines):
                firsts[runner] = await warm_up(runner, case.at(next(turns)))
            pipelines += [compiled[name]] if name in compiled else []
            results = await take_turns(
                [*servers, *pipelines], case, turns, arguments.rounds, arguments.per_step
            )
            await report(name, results, firsts)
            for pipeline in pipelines:
                await pipeline.close()

        if clients := arguments.clients:
            name, case = next(iter(cases.items()))
            await pictures_a_second(ours, case, turns, clients, 4)  # Captures each batch size.
            one = await pictures_a_second(ours, case, turns, 1, 12)
            many = await pictures_a_second(ours, case, turns, clients, 8)
            print(
                f"\n{name}: {one:.2f} pictures a second for one client, "
                f"{many:.2f} for {clients} ({many / one:.2f} times)."
            )


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
