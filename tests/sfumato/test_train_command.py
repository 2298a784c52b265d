import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from sfumato.cli import main
from tests import tiny

UVIT = "--size 8 --patch 4 --width 16 --layers 3 --heads 2 --batch-size 2 --preview-every 0"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}


def sfumato(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture
def data(tmp_path):
    assert not sfumato("train", "circles", tmp_path / "circles", "--count", 5, "--size", 64)
    return tmp_path / "circles"


def uvit(data, name, options):
    place = [str(data), "--base-directory", str(data.parent), "--name", name]
    return ["train", "uvit", *place, *f"{UVIT} --device cpu --precision fp32 {options}".split()]


def result(data, name):
    (file,) = (data.parent / "models/diffusion_models").glob(f"{name}_*")
    state = torch.load(data.parent / "output/training" / name / "checkpoint.pt")
    return load_file(file), state["trainer"]["weights"], state["losses"]


def test_a_controlnet_from_the_command_line(data, capsys):
    tiny.checkpoint(data.parent / "models/checkpoints/base.safetensors")
    command = ["train", "controlnet", data, "--base-directory", data.parent, "--device", "cpu"]
    command += ["--checkpoint", "base.safetensors", "--preview-every", 0, "--no-sd-locked"]
    assert sfumato(*command, "--steps", 0) == 1
    assert "steps" in capsys.readouterr().err
    assert not sfumato(*command, "--steps", 1, "--batch-size", 1)
    written = [Path(line).parent.name for line in capsys.readouterr().out.splitlines()]
    assert written == ["controlnet", "checkpoints"]


def test_a_killed_run_continues_exactly(data):
    options = "--steps 150 --save-every 1"
    command = [sys.executable, "-m", "sfumato", *uvit(data, "killed", options)]
    checkpoint = data.parent / "output/training/killed/checkpoint.pt"
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # Sums depend on their count.
    with subprocess.Popen(command, env=ENVIRONMENT | threads) as process:
        while process.poll() is None and not checkpoint.exists():
            time.sleep(0.01)
        process.kill()
    assert 0 < len(torch.load(checkpoint)["losses"]) < 150
    for name in ("killed", "straight"):
        assert not sfumato(*uvit(data, name, "--steps 150"))
    torch.testing.assert_close(result(data, "killed"), result(data, "straight"), atol=0, rtol=0)


def test_two_processes_compute_what_one_does_with_twice_the_accumulation(data):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1", "-m", "sfumato"]
    subprocess.run([*torchrun, *uvit(data, "two", "--steps 4")], env=ENVIRONMENT, check=True)
    assert not sfumato(*uvit(data, "one", "--steps 4 --accumulation 2"))
    torch.testing.assert_close(result(data, "two"), result(data, "one"))


def test_a_run_that_fails_ends_with_a_failing_status(tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert sfumato(*uvit(tmp_path / "empty", "nothing", "--steps 1")) == 1
    assert "samples go to" in capsys.readouterr().err, "it passed validation"
