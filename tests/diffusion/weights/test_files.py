import json
import os
import struct
import sys
import time
import types
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save, save_file

from diffusion.errors import ModelFileError
from diffusion.weights import pickles
from diffusion.weights.files import WeightsFile
from diffusion.weights.parts import Part

TENSORS = {"a.weight": torch.arange(600.0).reshape(20, 30), "a.bias": torch.ones(20).half()}


def assert_holds(path, expected=TENSORS):
    file = WeightsFile.at(path)
    assert file.shapes == {key: tensor.shape for key, tensor in expected.items()}
    torch.testing.assert_close(dict(file.open()), expected, rtol=0, atol=0)


def refusal(path):
    with pytest.raises(ModelFileError, match=path.name) as caught:
        WeightsFile.at(path).open()
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("model.ckpt", save_file),
        ("model.safetensors", torch.save),
        ("legacy.pt", lambda *both: torch.save(*both, _use_new_zipfile_serialization=False)),
    ],
)
def test_the_reader_is_chosen_by_content(tmp_path, name, write):
    write(TENSORS, tmp_path / "written")
    assert_holds((tmp_path / "written").rename(tmp_path / name))


@pytest.mark.parametrize(
    ("content", "diagnosis"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html>Sign in</html>", "web page"),
        (b'{"error": "Unauthorized"}', "web page"),
        (save(TENSORS)[:1200], "cut short"),
        (save(TENSORS)[:20], "cut short"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (bytes(range(200)), "neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_download_is_named(tmp_path, content, diagnosis):
    (tmp_path / "model.safetensors").write_bytes(content)
    assert diagnosis in refusal(tmp_path / "model.safetensors")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_pickle_cut_short(tmp_path, zipped, share):
    path = tmp_path / "model.ckpt"
    torch.save(TENSORS, path, _use_new_zipfile_serialization=zipped)
    os.truncate(path, int(share * path.stat().st_size))
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("header_length", [202, int.from_bytes(b"PK", "little")])
def test_unaligned_data_and_empty_tensors(tmp_path, header_length):
    header = {
        "v_pred": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]},
        "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
    }
    text = json.dumps(header).ljust(header_length).encode()
    (tmp_path / "f").write_bytes(struct.pack("<Q", len(text)) + text + struct.pack("<2f", 1.5, -2))
    assert_holds(tmp_path / "f", {"v_pred": torch.empty(0), "w": torch.tensor([1.5, -2])})


@pytest.mark.parametrize("zipped", [True, False])
def test_a_lightning_checkpoint_needs_no_lightning(tmp_path, monkeypatch, zipped):
    name = "pytorch_lightning.callbacks.model_checkpoint"
    callback = type("ModelCheckpoint", (), {"__module__": name})
    content = {
        "state_dict": TENSORS | {"note": "text"},
        "global_step": np.int64(7),
        "callbacks": {callback: {"best": np.float64(0.1), "all": np.ones(3), "self": callback()}},
        "optimizer_states": [{"state": {0: torch.ones(5)}}],
    }
    with monkeypatch.context() as patch:
        for module in (name, "pytorch_lightning"):
            patch.setitem(sys.modules, module, types.SimpleNamespace(ModelCheckpoint=callback))
        torch.save(content, tmp_path / "model.ckpt", _use_new_zipfile_serialization=zipped)
    assert_holds(tmp_path / "model.ckpt")


def test_the_old_format_keeps_types_views_and_parameters(tmp_path):
    whole = torch.arange(24.0).reshape(4, 6)
    types = (torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
    tensors = torch.nn.BatchNorm1d(3).state_dict()
    tensors |= {str(dtype): whole.to(dtype) for dtype in types}
    tensors |= {"whole": whole, "part": whole[1:, 2:].T, "empty": torch.empty(0, 3)}
    tensors["parameter"] = torch.nn.Parameter(whole + 1)
    content = {"state_dict": tensors, "notes": [whole.shape, whole.device, {1}, b"\xff"]}
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert_holds(tmp_path / "old.pth", tensors)


def test_a_damaged_old_pickle_is_read_or_refused(tmp_path):
    torch.save(TENSORS, tmp_path / "whole", _use_new_zipfile_serialization=False)
    rng, refused = np.random.default_rng(0), 0
    for number in range(200):
        data = bytearray((tmp_path / "whole").read_bytes())
        data[rng.integers(4, 450)] = rng.integers(256)
        (path := tmp_path / f"{number}.pth").write_bytes(data)
        try:
            dict(WeightsFile.at(path).open())
        except ModelFileError:
            refused += 1
    assert refused > 100


def test_a_wrapper_of_one_key(tmp_path):
    torch.save({"adapter": TENSORS}, tmp_path / "model.pth")
    assert_holds(tmp_path / "model.pth")


def test_a_pickle_saved_on_a_gpu(tmp_path):
    torch.save(TENSORS, tmp_path / "cpu.pt")
    with zipfile.ZipFile(tmp_path / "cpu.pt") as old, zipfile.ZipFile(tmp_path / "f", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))
    assert b"cuda:0" in (tmp_path / "f").read_bytes()
    assert_holds(tmp_path / "f")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickles_code_never_runs(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = {"state_dict": TENSORS, "extra": MakesFolder()}
    torch.save(content, tmp_path / "model.ckpt", _use_new_zipfile_serialization=zipped)
    message = refusal(tmp_path / "model.ckpt")
    assert "mkdir" in message and "safetensors" in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("zipped", [True, False])
def test_pickle_protocol_4_is_refused(tmp_path, zipped):
    path = tmp_path / "model.ckpt"
    torch.save(TENSORS, path, pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    assert "pickle protocol" in refusal(path)


def test_a_pickle_is_read_through_renewed_mappings(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "_REMAP_BYTES", 1)
    torch.save(TENSORS, tmp_path / "model.pth")
    assert_holds(tmp_path / "model.pth")


def test_scaled_float8(tmp_path):
    weight = torch.tensor([[1.0, -2.0]])
    stored = {"p.a.weight": weight.to(torch.float8_e4m3fn), "p.a.scale_weight": torch.tensor(0.25)}
    save_file(stored, tmp_path / "f")
    assert Part(WeightsFile.at(tmp_path / "f"), "p.").open()["a.weight"].equal(weight / 4)


def test_a_rewritten_file_is_another_file(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file(TENSORS, path)
    old = WeightsFile.at(path)
    assert old.shapes is WeightsFile.at(path).shapes
    save_file({"b": torch.ones(1)}, path)
    assert_holds(path, {"b": torch.ones(1)})
    with pytest.raises(ModelFileError, match="changed while it was in use"):
        old.open()


def test_a_file_swapped_for_one_of_equal_size_and_date_is_another_value(tmp_path):
    for name in "ab":
        save_file({name: torch.ones(1)}, tmp_path / name)
        os.utime(tmp_path / name, (1, 1))
    assert list(WeightsFile.at(tmp_path / "a").shapes) == ["a"]
    time.sleep(0.02)  # The clock of a file system ticks.
    (tmp_path / "b").replace(tmp_path / "a")
    assert list(WeightsFile.at(tmp_path / "a").shapes) == ["b"]
