"""A client of ComfyUI's protocol, and a Sfumato server to point it at."""

import asyncio
import io
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import psutil
from PIL import Image, ImageDraw
from yarl import URL

from benchmarks.pictures.cases import HINT, Case, Files, workflow


def hint_picture() -> Image.Image:
    picture = Image.new("RGB", (512, 512))
    ImageDraw.Draw(picture).polygon([(96, 440), (96, 240), (256, 80), (416, 240), (416, 440)])
    return picture


class Server:
    def __init__(self, name: str, url: str, files: Files) -> None:
        self.name = name
        self._port = URL(url).port
        self._files = files
        self._http = aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout(total=None))
        self._saved: dict[str, str] = {}

    async def start(self) -> None:
        data = io.BytesIO()
        hint_picture().save(data, "PNG")
        form = aiohttp.FormData({"overwrite": "true"})
        form.add_field("image", data.getvalue(), filename=HINT)
        (await self._http.post("/upload/image", data=form)).raise_for_status()

    async def close(self) -> None:
        await self._http.close()

    async def process_id(self) -> int | None:
        listening = (each for each in psutil.net_connections() if each.status == "LISTEN")
        return next((each.pid for each in listening if each.laddr[1:] == (self._port,)), None)

    async def seconds(self, case: Case) -> float:
        """From the request until the server says that the picture is saved."""
        client = uuid.uuid4().hex
        request = {"prompt": workflow(case, self._files), "client_id": client}
        async with self._http.ws_connect("/ws", params={"clientId": client}) as events:
            start = time.perf_counter()
            reply = await self._http.post("/prompt", json=request)
            if not reply.ok:
                raise RuntimeError(f"{self.name} refused the workflow: {await reply.text()}")
            async for message in events:
                event: Any = message.json() if message.type is aiohttp.WSMsgType.TEXT else {}
                if event.get("type") == "execution_error":
                    raise RuntimeError(f"{self.name}: {event['data']['exception_message']}")
                if event.get("type") == "executed" and event["data"]["output"]:
                    self._saved = event["data"]["output"]["images"][0]
                if event.get("type") == "execution_success":
                    return time.perf_counter() - start
        raise RuntimeError(f"{self.name} closed the connection.")

    async def last_picture(self) -> Image.Image:
        reply = await self._http.get("/view", params=self._saved)
        return Image.open(io.BytesIO(await reply.read())).convert("RGB")

    async def unload(self) -> None:
        await self._http.post("/free", json={"unload_models": True, "free_memory": True})
        await asyncio.sleep(3)  # ComfyUI answers first and unloads afterwards.

    async def answers(self) -> bool:
        try:
            return (await self._http.get("/system_stats")).ok
        except aiohttp.ClientConnectionError:
            return False


@asynccontextmanager
async def sfumato(base: Path, files: Files, precision: str) -> AsyncIterator[tuple[Server, float]]:
    """A new server over the base's models, and how long it took to answer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as scratch:
        Path(scratch, "models").symlink_to(base.resolve() / "models", target_is_directory=True)
        command = ["-m", "sfumato", "serve", "--port", str(port), "--base-directory", scratch]
        command += ["--precision", precision]
        server = Server("Sfumato", f"http://127.0.0.1:{port}", files)
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
            try:
                while not await server.answers():
                    if process.poll() is not None:
                        raise RuntimeError("The Sfumato server did not start.")
                    await asyncio.sleep(0.02)
                yield server, time.perf_counter() - start
            finally:
                await server.close()
                process.terminate()
