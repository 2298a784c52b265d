"""The manual's commands and Python blocks run, in a home folder whose models are tiny."""

import asyncio
import json
import os
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest
import torch
from PIL import Image

import sfumato
from executor.worker import LocalWorker
from sfumato.cli import main
from sfumato.settings import Settings
from sfumato.wiring import build_environment
from tests import tiny
from tests.drawing import box, drawn
from tests.manual import PAGES
from tests.toys import put
from web.app import create_app

(FIRST,) = PAGES["first-workflow"].blocks("json")
SERVING = ("sfumato serve", "--workers", "--ray")
"""Other tests start servers and Ray, on ports of their own."""
QUICKER = {
    "run canny_controlnet": "run canny_controlnet --set canvas.width=64 --set canvas.height=64",
    "--count 500": "--count 4",
    "--steps 300 ": "--steps 1 --preview-every 0 ",
    "/usr/share/datasets/fashion-mnist": "~/ComfyUI/output",
    "--steps 2500 --batch-size 64": "--steps 1 --batch-size 1 --preview-every 0",
    "--steps 2000 --batch-size 256": "--steps 1 --batch-size 1 --preview-every 0 --size 28",
    "inspect FILE": "inspect starter.safetensors",
}


def commands(page):
    lines = "".join(page.blocks("sh")).replace("\\\n", " ").splitlines()
    ours = (line for line in lines if line.startswith("sfumato "))
    return [line for line in ours if not any(word in line for word in SERVING)]


def python_blocks(*, plugins):
    return [
        pytest.param(block, id=str(page))
        for page in PAGES.values()
        for block in page.blocks("python")
        if ("@node" in block) == plugins
    ]


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """The files that the manual takes its reader to have."""
    home = tmp_path_factory.mktemp("home")
    base = home / "sfumato"
    for name in ("starter", "v1-5-pruned-emaonly"):
        tiny.checkpoint(base / f"models/checkpoints/{name}.safetensors")
    for name in ("starter_scribble.safetensors", "control_v11p_sd15_canny.pth"):
        tiny.controlnet(base / "models/controlnet" / name)
    tiny.checkpoint(home / "base.safetensors")
    tiny.lora(home / "ink.safetensors")
    put(home, "first.json", FIRST)
    batch = {"canvas.batch_size": 3, "sampler.steps": 1, "save.filename_prefix": "batch"}
    picture = sfumato.run(home / "first.json", batch, base_directory=base, device="cpu").files[2]
    shutil.copytree(base / "models", home / "ComfyUI/models")
    for copy in ("output/Sfumato_00003_.png", "ComfyUI/output/ComfyUI_00042_.png"):
        shutil.copy(picture, put(home, copy, ""))
    shutil.copy(picture, put(base, "input/mine.png", ""))
    blank = drawn(
        box(1, "EmptyImage", [8, 8, 1, 0]), box(2, "SaveImage", ["a"], {"images": (1, 0)})
    )
    put(home, "ComfyUI/user/default/workflows/blank.json", json.dumps(blank))
    return home


@pytest.fixture
def home(furnished, tmp_path, monkeypatch):
    home = shutil.copytree(furnished, tmp_path / "home")
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.delenv("SFUMATO_BASE_DIRECTORY", raising=False)
    monkeypatch.setattr("sfumato.downloading.download", lambda *_: pytest.fail("It downloads."))
    return home


@pytest.fixture
def shell(home, capsys):
    """Runs a line of `sfumato` in this process, with a shell's `~`, `*`, `>` and comments."""

    def shell(line):
        line, _, target = line.partition(" > ")
        words = map(os.path.expanduser, shlex.split(line, comments=True)[1:])
        with pytest.raises(SystemExit) as ended:
            main([each for word in words for each in glob(word) or [word]])  # noqa: PTH207
        out, err = capsys.readouterr()
        assert not ended.value.code, f"{line}\n{err}"
        if target:
            Path(target.split()[0]).write_text(out, encoding="utf-8")
        return out

    return shell


@pytest.mark.parametrize("page", [page for page in PAGES.values() if commands(page)], ids=str)
def test_a_pages_commands_run_in_order(page, shell):
    for line in commands(page):
        for slow, quick in QUICKER.items():
            line = f"{line} ".replace(slow, quick)
        printed = shell(line)
        assert printed, line
        if line.startswith(("sfumato run", "sfumato demo")):
            assert all(Image.open(row.split("\t")[0]).width for row in printed.splitlines())


@pytest.mark.parametrize("block", python_blocks(plugins=False))
def test_a_script_runs_and_writes_a_file(block, home):
    before = set(home.rglob("*"))
    exec(block, {})
    assert set(home.rglob("*")) > before


@pytest.mark.parametrize("block", python_blocks(plugins=True))
def test_a_plugin_loads_and_changes_the_first_workflows_picture(block, home):
    put(home, "sfumato/custom_nodes/mine.py", block)
    workflow, short = json.loads(FIRST), {"sampler.steps": 2, "sampler.sampler_name": "heun"}
    nodes, decoded = workflow["nodes"], {"image": {"from": "decode.image"}}
    with sfumato.Runner(device="cpu") as runner:
        (before,) = runner.run(workflow, short, targets=["decode"]).values["decode.image"]
        registry = runner.environment.registry
        registry.load_all()
        ((name,),) = (report.nodes for report in registry.reports() if report.name == "mine")
        (output,) = registry[name].outputs
        nodes["mine"], link = {"type": name}, {"from": f"mine.{output.name}"}
        if output.type == "SAMPLER":
            nodes["sampler"]["inputs"]["sampler"], last = link, "decode"
        elif output.type == "IMAGE":
            nodes["mine"]["inputs"], last = decoded, "mine"
        else:
            nodes[last := "hint"] = {"type": "Annotator", "inputs": {**decoded, "custom": link}}
        (after,) = runner.run(workflow, short, targets=[last]).values[f"{last}.image"]
    assert after.shape == before.shape
    assert not torch.equal(after, before)


def test_whole_workflows_in_the_manual_are_valid(home, shell):
    blocks = [block for page in PAGES.values() for block in page.blocks("json")]
    for block in (block for block in blocks if '"sfumato": 1' in block):
        put(home, "shown.json", block)
        assert shell("sfumato check shown.json") == "shown.json: ok\n"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and sh")
async def test_the_curl_commands_fetch_a_picture(home, shell, aiohttp_client):
    environment = build_environment(Settings(device="cpu"))
    http = await aiohttp_client(create_app(environment, LocalWorker(environment)))
    for line in PAGES["api"].blocks("sh")[0].splitlines():
        if line.startswith("sfumato "):
            shell(line)
            continue
        assert line.startswith("curl ") and "localhost:8188" in line
        line = line.replace("localhost:8188", f"127.0.0.1:{http.port}") + " --fail --noproxy '*'"
        assert await (await asyncio.create_subprocess_exec("sh", "-c", line)).wait() == 0
        while (await (await http.get("/prompt")).json())["exec_info"]["queue_remaining"]:
            await asyncio.sleep(0.01)
    assert Image.open("edges.png").getextrema()[0] == (0, 255)
