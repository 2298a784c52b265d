"""Taking turns, and watching memory meanwhile."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import psutil

from benchmarks.pictures.cases import Case
from benchmarks.pictures.pipelines import Pipeline
from benchmarks.pictures.servers import Server

EXTRA_STEPS = 40


@dataclass
class Entrant:
    """One runtime's figures on one case."""

    runner: Server | Pipeline
    first: float | None = None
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

    async def warm_up(self, case: Case) -> None:
        if self.first is None:
            self.first = await self._timed(case)

    async def take_turn(self, case: Case, per_step: bool) -> None:
        if per_step:
            longer = replace(case, steps=case.steps + EXTRA_STEPS, turn=case.turn + 10_001)
            self.longer.append(await self._timed(longer))
        self.usual.append(await self._timed(case))

    async def _timed(self, case: Case) -> float:
        watcher = asyncio.create_task(self._watch_memory(await self.runner.process_id()))
        try:
            return await self.runner.seconds(case)
        finally:
            watcher.cancel()

    async def _watch_memory(self, process_id: int | None) -> None:
        while process_id:
            self.peak_bytes = max(self.peak_bytes, psutil.Process(process_id).memory_info().rss)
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
