import hashlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from diffusion.annotators import depth, edges, regions
from diffusion.annotators.pose import openpose
from diffusion.annotators.running import Weights
from sfumato import catalogue, downloading
from sfumato.cli import main
from sfumato.folders import BUNDLED
from tests import tiny

CONTENT = bytes(range(256)) * 100


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self, status=200, length=len(CONTENT)):  # noqa: B008
        self.send_response(status)
        self.send_header("ETag", f'"{hashlib.sha256(CONTENT).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")[0])
        self.server.asked.append((self.path, start))
        body = self.server.content[start:]
        self.do_HEAD(206 if start else 200, len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.asked = CONTENT, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        local = partial(downloading.download, endpoint=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(downloading, "download", local)
        yield server
        server.shutdown()


@pytest.fixture
def models(tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["models", *arguments, "--base-directory", str(tmp_path)])
        return stop.value.code, *capsys.readouterr()

    return run


def test_get_shows_the_licence_and_fetches_once(hub, models, tmp_path):
    target = tmp_path / "models/annotators/body_pose_model.pth"
    status, out, err = models("get", "openpose")
    assert (status, out.strip(), target.read_bytes()) == (0, str(target), CONTENT)
    assert "non-commercial research only" in err
    assert models("get", "body_pose_model.pth") == (0, out, "")
    assert hub.asked == [("/lllyasviel/Annotators/resolve/main/body_pose_model.pth", 0)]


def test_a_broken_download_resumes_and_a_damaged_one_is_dropped(hub, models, tmp_path):
    target = tmp_path / "models/annotators/ControlNetHED.pth"
    hub.content = CONTENT[::-1]
    assert "arrived damaged" in models("get", "hed")[2]
    hub.content = CONTENT[:1000]
    assert "Run the command again" in models("get", "hed")[2]
    assert "ControlNetHED" not in models("list")[1]
    hub.content = CONTENT
    assert models("get", "hed")[0] == 0
    assert [start for _, start in hub.asked] == [0, 0, 1000]
    assert target.read_bytes() == CONTENT


def test_an_unknown_name_stops_everything(hub, models):
    status, _, err = models("get", "hed", "sdxll")
    assert (status, hub.asked) == (1, [])
    assert "Did you mean 'sdxl'" in err


def test_list_and_inspect(models, tmp_path):
    tiny.checkpoint(tmp_path / "models/checkpoints/mine/a.safetensors", prediction="v")
    tiny.controlnet(path := tmp_path / "b.safetensors")
    assert "mine/a.safetensors" in models("list")[1]
    assert "predicts v latent scale 0.18215" in " ".join(
        models("inspect", "mine/a.safetensors")[1].split()
    )
    assert "a ControlNet" in models("inspect", str(path))[1]
    assert models("inspect", "gone")[0] == 1


def test_every_name_finds_its_own_row():
    for row in catalogue.CATALOGUE:
        assert catalogue.find(row.name) is row is catalogue.find(row.file_name)


def test_the_files_that_annotators_and_examples_ask_for_are_known():
    values = (value for m in (depth, edges, regions, openpose) for value in vars(m).values())
    names = [value.names[-1] for value in values if isinstance(value, Weights)]
    for example in BUNDLED.glob("*.json"):
        for node in json.loads(example.read_text())["nodes"].values():
            names += map(node.get("inputs", {}).get, ("ckpt_name", "control_net_name"))
    published = (name for name in names if name and not name.startswith(("starter", "my_")))
    assert [name for name in published if not catalogue.find(name)] == []
