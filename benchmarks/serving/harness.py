"""A real server process on loopback, and the small job that the benchmarks send it."""

import re
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from PIL import Image

SIZE = 24, 16


class Server(NamedTuple):
    process: "subprocess.Popen[str]"
    url: str


@contextmanager
def serving(base: Path, *flags: str, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """`sfumato serve` on a free port, with its log in the base directory."""
    command = [sys.executable, "-m", "sfumato", "serve", "--port", "0", "--base-directory", base]
    with (
        (base / "server.log").open("a") as log,
        subprocess.Popen(
            [*command, *flags], stdout=subprocess.PIPE, stderr=log, text=True, env=env
        ) as process,
    ):
        try:
            found = (re.search(r"Sfumato is at (\S+)", line) for line in process.stdout or ())
            if (greeting := next(filter(None, found), None)) is None:
                raise RuntimeError(f"The server did not start. {(base / 'server.log').read_text()}")
            yield Server(process, greeting[1])
        finally:
            process.terminate()


def small_job(colour: int, size: tuple[int, int] = SIZE) -> dict[str, Any]:
    """Makes, inverts and saves a picture of one colour."""
    plain = {"width": size[0], "height": size[1], "batch_size": 1, "color": colour}
    return {
        "1": {"class_type": "EmptyImage", "inputs": plain},
        "2": {"class_type": "ImageInvert", "inputs": {"image": ["1", 0]}},
        "3": {"class_type": "SaveImage", "inputs": {"images": ["2", 0], "filename_prefix": "load"}},
    }


def is_result_of(colour: int, path: Path) -> bool:
    """Saving truncates, so a level may be one short."""
    with Image.open(path) as picture:
        ranges = picture.getextrema()
    levels = zip(colour.to_bytes(3), ranges, strict=True)
    return all(low == high and 0 <= 255 - level - low <= 1 for level, (low, high) in levels)


class Client:
    """Sends a job and listens to its socket until the end, as ComfyUI's example client does."""

    def __init__(
        self, name: str, http: aiohttp.ClientSession, socket: aiohttp.ClientWebSocketResponse
    ) -> None:
        self._name = name
        self._http = http
        self._socket = socket

    async def run(self, prompt: Mapping[str, Any]) -> None:
        body = {"prompt": prompt, "client_id": self._name}
        async with self._http.post("/prompt", json=body, raise_for_status=True) as reply:
            await reply.read()
        # Messages are searched and not parsed, to leave the processor to the server.
        async for message in self._socket:
            if '"execution_error"' in message.data:
                raise RuntimeError(message.data)
            if '"execution_success"' in message.data:
                return
        raise RuntimeError("The server closed the socket.")


@asynccontextmanager
async def connect(url: str, name: str) -> AsyncIterator[Client]:
    async with (
        aiohttp.ClientSession(url) as http,
        http.ws_connect("/ws", params={"clientId": name}) as socket,
    ):
        yield Client(name, http, socket)
