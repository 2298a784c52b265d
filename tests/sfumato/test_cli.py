import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sfumato.cli import main
from sfumato.folders import BUNDLED
from tests.toys import document, put

ROOT = Path(__file__).parents[2]
PLAIN = document(
    plain=("EmptyImage", {"width": 4, "height": 4}), save=("SaveImage", {"images": "@plain.image"})
)


@pytest.fixture
def sfumato(tmp_path, capsys, monkeypatch):
    (tmp_path / "plain.json").write_text(json.dumps(PLAIN))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SFUMATO_BASE_DIRECTORY", str(tmp_path))

    def sfumato(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return sfumato


def test_a_sweep_prints_a_labelled_file_for_each_value_and_a_picture_runs_again(sfumato):
    sets = "--set", "save.filename_prefix=12", "--sweep", "plain.color=255, 0xFF0000"
    status, out, _ = sfumato("run", "plain.json", *sets)
    files = dict(reversed(line.split("\t")) for line in out.splitlines())
    assert status == 0
    assert Image.open(files["grid"]).width > 2 * 128
    assert Image.open(files["plain.color=255"]).getpixel((0, 0)) == (0, 0, 255)
    _, out, _ = sfumato("run", files["plain.color=0xFF0000"])
    assert Path(out.strip()).name == "12_00003_.png"
    assert Image.open(out.strip()).getpixel((0, 0)) == (255, 0, 0)
    converted = json.loads(sfumato("convert", out.strip())[1])
    assert converted["nodes"]["plain"]["inputs"]["color"] == 0xFF0000


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--set=plian.width=1", "Did you mean 'plain'"),
        ("--set=plain.width", "NODE.INPUT=VALUE"),
        ("--sweep=plain.width=4,wide", "width: Expected a whole number, not 'wide'"),
        ("--set=save.filename_prefix=../up", "outside its folder"),
        ("--device=abacus", "no device 'abacus'"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(sfumato, tmp_path, option, words):
    status, out, err = sfumato("run", "plain.json", option)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert words in err
    assert not list(tmp_path.rglob("*.png"))


def test_check_goes_through_every_file(sfumato):
    status, out, err = sfumato("check", "absent.json", "plain.json")
    assert (status, out) == (1, "plain.json: ok\n")
    assert err == "absent.json: No such file or directory.\n"


def test_every_example_is_valid(sfumato):
    status, _, err = sfumato("check", "--no-files", *BUNDLED.glob("*.json"))
    assert (status, err) == (0, "")


def test_the_demo_makes_a_picture(sfumato):
    status, out, _ = sfumato("demo")
    assert status == 0
    assert np.asarray(Image.open(out.splitlines()[0])).std() > 10


def test_a_missing_model_comes_with_the_command_that_gets_it(sfumato, tmp_path):
    status, _, err = sfumato("run", "canny_controlnet")
    assert status == 1
    assert f"or run `sfumato models get sd15 --base-directory {tmp_path}`" in err


def test_the_reference_finds_plugins_and_comfyuis_names(sfumato):
    sfumato("nodes", "new", "glow")
    status, out, _ = sfumato("nodes", "reference", "Glow", "CLIPTextEncode")
    assert status == 0
    assert "| `amount` | `FLOAT` | `0.5` | 1 is white. From 0 to 1. |" in out
    assert "### CLIPEncode" in out
    assert "Did you mean 'KSampler'" in sfumato("nodes", "reference", "KSamplr")[2]


def test_a_pipe_gets_any_name_whatever_its_code_page(tmp_path):
    put(tmp_path, "models/loras/墨.safetensors", "")
    command = [sys.executable, "-m", "sfumato", "models", "list", "--base-directory", tmp_path]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert os.fsencode("墨") in subprocess.check_output(command, cwd=ROOT, env=environment)


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "sfumato", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "serve" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_main_serves_until_it_is_told_to_stop(tmp_path):
    command = [sys.executable, "main.py", "--port", "0", "--base-directory", str(tmp_path)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            classes = json.load(opener.open(f"{url}/object_info"))
            assert classes["CheckpointLoaderSimple"]["output"] == ["MODEL", "CLIP", "VAE"]
            assert "conditioning" in classes["ControlNetApply"]["input"]["required"]
            assert len(json.load(opener.open(f"{url}/sfumato/nodes"))) > 20
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_a_tilde_that_names_no_home_gets_a_message(sfumato, tmp_path):
    status, _, error = sfumato("check", "plain.json", "--base-directory", "~sfumato-typo")
    assert status == 1 and "~sfumato-typo" in error
    (tmp_path / "plain.json").rename(tmp_path / "~copy.json")
    assert not sfumato("check", "~copy.json")[0]
