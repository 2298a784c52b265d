"""Taking turns, and watching memory meanwhile."""

import asyncio
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import psutil

from benchmarks.pictures.cases import Case
from benchmarks.pictures.pipelines import Pipeline
from benchmarks.pictures.servers import Server

Runner = Server | Pipeline
EXTRA_STEPS = 40


@dataclass
class Timings:
    usual: list[float] = field(default_factory=list)
    longer: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.usual)

    @property
    def step_seconds(self) -> float:
        """What a step adds to a whole request, so the sampler and its reports are counted too."""
        return (statistics.median(self.longer) - self.seconds) / EXTRA_STEPS


async def take_turns(
    runners: Sequence[Runner], case: Case, turns: Iterator[int], rounds: int, per_step: bool
) -> dict[Runner, Timings]:
    results = {runner: Timings() for runner in runners}
    for _ in range(rounds):
        usual = case.at(next(turns))
        for runner, timings in results.items():
            if per_step:
                longer = replace(case, steps=case.steps + EXTRA_STEPS, turn=usual.turn + 10_000)
                timings.longer.append(await runner.seconds(longer))
            watcher = asyncio.create_task(_watch_memory(await runner.process_id(), timings))
            timings.usual.append(await runner.seconds(usual))
            watcher.cancel()
    return results


async def _watch_memory(process_id: int | None, timings: Timings) -> None:
    while process_id:
        resident = psutil.Process(process_id).memory_info().rss
        timings.peak_bytes = max(timings.peak_bytes, resident)
        await asyncio.sleep(0.05)


async def pictures_a_second(
    server: Server, case: Case, turns: Iterator[int], clients: int, each: int
) -> float:
    async def client() -> None:
        for _ in range(each):
            await server.seconds(case.at(next(turns)))

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return clients * each * case.batch / (time.perf_counter() - start)
