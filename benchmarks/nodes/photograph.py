"""A photograph is loaded, sharpened, and saved whole and halved, by each way in."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import sfumato
from benchmarks.nodes.cases import PHOTOGRAPH, Call, picture_name
from benchmarks.nodes.files import FIVE_MEGAPIXELS
from benchmarks.nodes.timing import Cost, Server, measure
from benchmarks.serving.harness import serving

WAYS = ("Command line", "Python", "HTTP", "ComfyUI")


def rows(base: Path, peer: Server | None) -> Iterator[tuple[str, list[Cost | None]]]:
    with (
        serving(base) as (_, url),
        sfumato.Runner(base_directory=base, cache_megabytes=0) as runner,
    ):
        ours = Server(url)
        for size, ending in product((FIVE_MEGAPIXELS, PHOTOGRAPH), ("jpg", "png")):
            name = picture_name("photograph", size, ending)
            prompt = ours.prompt(*_outputs(name))
            costs = [_command(base, prompt), measure(partial(runner.run, prompt), os.getpid())]
            costs += [server and _request(server, base / "input" / name) for server in (ours, peer)]
            yield f"{size.name} {ending}", costs


def _outputs(name: str) -> list[Call]:
    sharp = Call("ImageSharpen", {"image": Call("LoadImage", {"image": name}), "alpha": 0.1})
    half = Call("ImageScaleBy", {"image": sharp, "upscale_method": "lanczos", "scale_by": 0.5})
    return [Call("SaveImage", {"images": picture}) for picture in (sharp, half)]


def _command(base: Path, prompt: object) -> Cost:
    """A whole process, with its imports."""
    (file := base / "photograph.json").write_text(json.dumps(prompt))
    command = [sys.executable, "-m", "sfumato", "run", file, "--base-directory", base]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _request(server: Server, picture: Path) -> Cost:
    def work() -> None:
        server.upload(picture)
        server.run(server.prompt(*_outputs(picture.name)))

    server.forget()
    return measure(work, server.process)
