"""The health route, and metrics for Prometheus."""

import asyncio
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from executor.tally import BOUNDS
from web.backend import BACKEND, Backend

if TYPE_CHECKING:
    from prometheus_client import Metric

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    queue = request.app[BACKEND].queue
    trouble = queue.history.trouble if queue.worker.ready else "No worker is up."
    answer = {"status": trouble or "ok", "workers": queue.worker.ready, "jobs": len(queue)}
    return web.json_response(answer, status=503 if trouble else 200)


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    body = await asyncio.to_thread(_Metrics(request.app[BACKEND]).render)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})


@dataclass(frozen=True)
class _Metrics:
    """Read from the queue's own totals when asked, so that a job pays nothing for them."""

    backend: Backend

    def render(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import ProcessCollector
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge
        from prometheus_client.core import HistogramMetricFamily as Histogram
        from prometheus_client.utils import floatToGoString

        queue, tally = self.backend.queue, self.backend.queue.tally
        running = len(queue.running())
        waiting = max(len(queue) - running, 0)
        ended = {state: tally.jobs[state] for state in ("succeeded", "failed", "cancelled")}
        nodes = {result: tally.nodes[result] for result in ("ran", "cached")}
        devices = self.backend.environment.devices()
        free = {str(index): device.free_bytes for index, device in enumerate(devices)}
        for kind, name, text, label, values in (
            (Gauge, "queue", "Unfinished jobs.", "state", {"waiting": waiting, "running": running}),
            (Counter, "jobs", "Ended jobs.", "state", ended),
            (Counter, "nodes", "Nodes of ended jobs.", "result", nodes),
            (Gauge, "device_free_bytes", "Free memory of each device.", "worker", free),
        ):
            family = kind(f"sfumato_{name}", text, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            yield family
        for name, durations in {"waiting": tally.waiting, "running": tally.running}.items():
            counts = itertools.accumulate(durations.counts)
            buckets = list(zip(map(floatToGoString, BOUNDS), counts, strict=True))
            text = f"Time that jobs spent {name}."
            yield Histogram(f"sfumato_{name}_seconds", text, buckets, durations.total)
        yield Counter("sfumato_crashes", "Runs cut short by a worker's death.", tally.crashes)
        yield Gauge("sfumato_workers", "Workers that are up.", queue.worker.ready)
        yield Gauge("sfumato_sockets", "Open sockets.", len([*self.backend.hub.everyone()]))
        yield from ProcessCollector(registry=None).collect()
