"""No request, however malformed, gets a 500."""

import asyncio
import io
import json
import random
import re

import aiohttp
import pytest
from PIL import Image
from yarl import URL

from executor.worker import LocalWorker
from sfumato.folders import BUNDLED
from tests.damage import damaged, garbled
from tests.graph.test_reader_properties import API, EDITOR, OURS
from web.app import create_app
from web.page import add_editor
from web.page.gallery import Gallery

TEXTS = ["", "x", "a.png", "-1", "9" * 30, "9" * 5000, "%00", "%ff", "%ED%A0%80", "..%2Fx", "a;b"]
TEXTS += ["input", "temp", "saved", "checkpoints", "rgb", "a", "webp;-5", "jpeg;x", "a.png/b"]
PARAMETERS = ["filename", "subfolder", "type", "preview", "channel", "max_items", "offset"]
PARAMETERS += ["target", "clientId", "notes"]
FIELDS = {
    "client_id": "me",
    "number": 1,
    "front": False,
    "partial_execution_targets": None,
    "extra_data": {"extra_pnginfo": {"workflow": {}}, "preview_method": "auto"},
}


@pytest.fixture
async def http(aiohttp_client, toys, tmp_path):
    environment = toys.environment(tmp_path)
    app = create_app(environment, LocalWorker(environment))
    add_editor(app, tmp_path, Gallery(BUNDLED, lambda workflow: []))
    for kind in ("input", "output"):
        (tmp_path / kind).mkdir()
        Image.new("RGBA", (4, 4)).save(tmp_path / kind / "a.png")
    return await aiohttp_client(app)


async def raw(http, head, body):
    reader, writer = await asyncio.open_connection(http.host, http.port)
    writer.write(head + b"Content-Length: %d\r\nConnection: close\r\n\r\n" % len(body) + body)
    status = int((await reader.readline()).split()[1])
    writer.close()
    return status


async def test_jobs_with_damaged_fields(http):
    rng = random.Random(0)
    for turn in range(600):
        prompt, fields = rng.choice([OURS, API, EDITOR]), FIELDS | {"prompt_id": str(turn)}
        if turn % 2:
            body = {"prompt": damaged(prompt, rng), **fields}
        elif isinstance(body := damaged(fields, rng), dict):
            body["prompt"] = prompt
        assert (await http.post("/prompt", json=body)).status in (200, 400), body
    for path in ("/queue", "/history", "/sfumato/runs", "/metrics"):
        assert (await http.get(path)).status == 200


async def test_every_route_with_odd_paths_queries_and_bodies(http):
    rng = random.Random(0)
    routes = sorted({(each.method, each.resource.canonical) for each in http.app.router.routes()})
    edits = {"delete": ["a"], "clear": False, "prompt_id": "a", "free_memory": False}
    for method, template in routes:
        if method == "HEAD" or template.startswith("/api/"):
            continue
        varies = method != "GET" or "{" in template or template in ("/view", "/history")
        for _ in range(60 if varies else 2):
            path = re.sub("{.*?}", lambda _: rng.choice(TEXTS), template)
            names = rng.sample(PARAMETERS, 2)
            query = "&".join(f"{name}={rng.choice(TEXTS)[:4400]}" for name in names)
            url = URL(f"{path[:3000]}?{query[:4900]}&filename=a.png", encoded=True)
            body = json.dumps(damaged(rng.choice([edits, OURS, API, EDITOR]), rng)).encode()
            body = garbled(body, rng) if rng.random() < 0.2 else body
            reply = await http.request(method, url, data=body)
            assert reply.status < 500, (method, url, body)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", ["/upload/image", "/upload/mask"])
async def test_garbled_forms(http, path):
    rng, picture = random.Random(0), io.BytesIO()
    Image.new("RGBA", (4, 4)).save(picture, "PNG")
    reference = json.dumps({"filename": "a.png", "type": "input", "subfolder": ""})
    form = aiohttp.FormData({"subfolder": "x", "original_ref": reference})
    form.add_field("image", picture.getvalue(), filename="a.png")
    written = form()
    body = (await written.as_bytes()).replace(written.boundary.encode(), b"edge")
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n".encode()
    head += b"Content-Type: multipart/form-data; boundary=edge\r\n"
    assert await raw(http, head, body) == 200
    for _ in range(400):
        assert await raw(http, head, sent := garbled(body, rng)) < 500, sent


@pytest.mark.parametrize(
    "header",
    [
        b"Content-Encoding: gzip",
        b"Content-Type: multipart/form-data",
        b"Content-Type: application/x-www-form-urlencoded; charset=none",
        b"Range: bytes=9-1",
        b"If-Modified-Since: Thu, 01 Jan 99999 00:00:00 GMT",
        b"Origin: \xff",
        b"Upgrade: websocket",
    ],
)
async def test_odd_headers(http, header):
    for line in (b"POST /prompt", b"POST /upload/image", b"GET /view?filename=a.png", b"GET /ws"):
        head = line + b" HTTP/1.1\r\nHost: localhost\r\n" + header + b"\r\n"
        assert await raw(http, head, b"not what it says") < 500, line
