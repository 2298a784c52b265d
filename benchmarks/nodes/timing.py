"""The CPU time and memory of a call, here and in a server. It reads Linux's /proc."""

import asyncio
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import psutil
from yarl import URL

from benchmarks.nodes.cases import Call
from graph.comfy.aliases import ALIASES
from graph.definition import Registry
from sfumato.testing import RecordingContext


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The most that the process held, beyond what it held before."""


def measure(work: Callable[[], object], process: int) -> Cost:
    folder, clock = Path("/proc", str(process)), ~process << 3 | 2  # As clock_getcpuclockid gives.

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[0]) / 1024

    (folder / "clear_refs").write_text("5")  # Starts the peak afresh.
    held, start = peak(), time.clock_gettime(clock)
    work()
    return Cost(time.clock_gettime(clock) - start, max(peak() - held, 0))


def best(attempt: Callable[[], Cost]) -> Cost:
    """Of up to three, for as long as they are quick. A first touch of memory can be slow."""
    costs = [attempt()]
    while len(costs) < 3 and sum(cost.seconds for cost in costs) < 3:
        costs.append(attempt())
    return Cost(min(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


class Caller:
    """Calls nodes' functions in this process. Their inputs are made once, and are not timed."""

    def __init__(self, registry: Registry, context: RecordingContext) -> None:
        self._registry, self._context = registry, context
        self._made: dict[str, Any] = {}

    def cost(self, call: Call) -> Cost:
        return best(lambda: measure(self._prepared(call), os.getpid()))

    def _prepared(self, call: Call) -> Callable[[], Any]:
        node, arguments = self._registry[call.type], {}
        for name, value in call.inputs.items():
            port = node.inputs[name]
            if isinstance(value, Call):
                value = self._value(value)
            elif port.folder:
                value = self._context.folders.find(port.folder, value)
            arguments[name] = (
                (lambda v=value: v) if port.lazy else [value] if port.is_list else value
            )
        if node.context_parameter:
            arguments[node.context_parameter] = self._context
        if node.name.startswith("Train") and node.is_output:  # Or it would resume a finished run.
            arguments["name"] = uuid.uuid4().hex
        if node.name == "FrechetDistance":
            arguments["model"] = str(self._context.folders.directory("vae").with_name("vision"))
        return lambda: node.function(**arguments)

    def _value(self, call: Call) -> Any:
        if (key := repr(call)) not in self._made:
            result = self._prepared(call)()
            is_tuple = self._registry[call.type].returns_tuple
            self._made[key] = result[call.slot] if is_tuple else result
        return self._made[key]


class Server:
    """A server on this machine that speaks ComfyUI's protocol."""

    def __init__(self, url: str) -> None:
        self._url = URL(url)
        self._classes = self._ask("GET", "object_info")
        listening = (each for each in psutil.net_connections() if each.status == "LISTEN")
        self.process = next(each.pid for each in listening if each.laddr.port == self._url.port)

    def upload(self, path: Path) -> None:
        with path.open("rb") as file:
            self._ask("POST", "upload/image", data={"overwrite": "true", "image": file})

    def forget(self) -> None:
        """Empties the cache of results."""
        self._ask("POST", "free", json={"free_memory": True})
        time.sleep(1)  # ComfyUI answers first.

    def has(self, call: Call) -> bool:
        """Whether it has the classes, and they need no model: it cannot load the tiny ones."""
        sources = (value for value in call.inputs.values() if isinstance(value, Call))
        is_model = any(str(value).endswith(".safetensors") for value in call.inputs.values())
        return call.type in self._classes and not is_model and all(map(self.has, sources))

    def cost(self, call: Call) -> Cost:
        """What the node adds to a job whose other nodes are cached."""
        sources = [value for value in call.inputs.values() if isinstance(value, Call)]
        without = self.prompt(Call("PrimitiveInt", {"value": 0}), *sources)

        def attempt() -> Cost:
            self.run(without)  # ComfyUI keeps only the last job's results.
            idle = min(measure(lambda: self.run(without), self.process) for _ in range(2))
            cost = measure(lambda: self.run(self.prompt(call, *sources)), self.process)
            return cost._replace(seconds=max(cost.seconds - idle.seconds, 0))

        return best(attempt)

    def run(self, prompt: Mapping[str, Any]) -> None:
        job, pause = self._ask("POST", "prompt", json={"prompt": prompt})["prompt_id"], 0.01
        while not (history := self._ask("GET", f"history/{job}")):
            time.sleep(pause := min(pause * 1.5, 0.5))
        if history[job]["status"]["status_str"] != "success":
            raise RuntimeError(json.dumps(history[job]["status"])[:1000])

    def prompt(self, *calls: Call) -> dict[str, Any]:
        """In the API format. A result that nothing saves is shown as text, so that it is made."""
        nodes: dict[str, Any] = {}

        def link(call: Call) -> list[Any]:
            inputs = {n: link(v) if isinstance(v, Call) else v for n, v in call.inputs.items()}
            key = uuid.uuid5(uuid.NAMESPACE_OID, repr(call[:2])).hex
            nodes[key] = {"class_type": call.type, "inputs": self._filled(call.type, inputs)}
            return [key, call.slot]

        for call in calls:
            is_output = self._classes[call.type]["output_node"]
            link(call if is_output else Call("PreviewAny", {"source": call}))
        return nodes

    def _filled(self, name: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs that the class has, under its names, and its defaults for the others."""
        renamed = ALIASES[name].renamed if name in ALIASES else {}
        ports = self._classes[name]["input"]
        filled = {port: inputs[port] for port in ports.get("optional", {}) if port in inputs}
        for port, (kind, *options) in ports.get("required", {}).items():
            option = options[0] if options else {}
            choices = kind if isinstance(kind, list) else option.get("options")
            default = option.get("default", choices[0] if choices else 0)
            filled[port] = inputs.get(renamed.get(port, port), default)
        return filled

    def _ask(self, method: str, path: str, **body: Any) -> Any:
        async def ask() -> Any:
            async with aiohttp.request(method, self._url / path, **body) as reply:
                if not reply.ok:
                    raise RuntimeError(await reply.text())
                return await reply.json(content_type=None)

        return asyncio.run(ask())
