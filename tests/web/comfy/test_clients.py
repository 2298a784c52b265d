"""What scripts written for ComfyUI rely on."""

import asyncio
import io
import json
import struct

import pytest
from aiohttp import FormData
from jsonschema import Draft202012Validator
from PIL import Image

from executor.worker import LocalWorker
from sfumato.settings import Settings
from sfumato.wiring import build_environment
from tests import tiny
from tests.drawing import box, drawn
from tests.toys import PATIENCE, put
from web import openapi, sockets
from web.app import create_app
from web.backend import BACKEND
from web.login import LOGIN_PATHS
from web.page import add_editor
from web.page.gallery import Gallery, MissingFile

RED = {"class_type": "EmptyImage", "inputs": {"width": 4, "height": 2, "color": 0xFF0000}}


@pytest.fixture
def serve(aiohttp_client, tmp_path):
    environment = build_environment(Settings(tmp_path, device="cpu"))
    yield lambda: aiohttp_client(create_app(environment, LocalWorker(environment)))
    environment.close()


async def hear(http, prompt, **fields):
    """The job's id, its text frames by type, and its binary frames with their nodes."""
    socket = await http.ws_connect("/ws?clientId=me")
    reply = await http.post("/prompt", json={"prompt": prompt, "client_id": "me", **fields})
    job, texts, frames = (await reply.json())["prompt_id"], {"executing": {"node": ""}}, []
    while texts["executing"]["node"] is not None:
        message = await socket.receive(timeout=PATIENCE)
        if isinstance(message.data, bytes):
            frames.append((texts["executing"]["node"], message.data))
        else:
            texts[message.json()["type"]] = message.json()["data"]
    await socket.close()
    return job, texts, frames


def png(mode, colour):
    Image.new(mode, (2, 2), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


async def test_a_published_client_uploads_runs_and_downloads(serve, tmp_path):
    client = pytest.importorskip("comfy_api_simplified")
    http = await serve()
    prompt = {
        "1": {"class_type": "LoadImage", "inputs": {"image": ""}, "_meta": {"title": "Load"}},
        "2": {"class_type": "ImageInvert", "inputs": {"image": ["1", 0]}, "_meta": {"title": "-"}},
        "3": {
            "class_type": "SaveImage",
            "inputs": {"images": ["2", 0]},
            "_meta": {"title": "Save"},
        },
    }
    (tmp_path / "red.png").write_bytes(png("RGB", "red"))

    def script():
        api = client.ComfyApiWrapper(str(http.make_url("/")))
        workflow = client.ComfyWorkflowWrapper(str(put(tmp_path, "w.json", json.dumps(prompt))))
        stored = api.upload_image(str(tmp_path / "red.png"))
        workflow.set_node_param("Load", "image", f"{stored['subfolder']}/{stored['name']}")
        return api.queue_and_wait_images(workflow, "Save")

    (picture,) = (await asyncio.to_thread(script)).values()
    assert Image.open(io.BytesIO(picture)).getpixel((0, 0)) == (0, 255, 255)


async def test_an_editor_file_runs_as_its_twin_and_its_picture_carries_it(serve):
    http = await serve()
    file = drawn(
        box(1, "EmptyImage", [4, 2, 1, 0xFF0000]),
        box(2, "ImageInvert", (), {"image": (1, 0)}, mode=4),
        box(3, "SaveImage", ["red"], {"images": (2, 0)}),
    )
    twin = {
        "1": {**RED, "inputs": {**RED["inputs"], "batch_size": 1}},
        "3": {"class_type": "SaveImage", "inputs": {"images": ["1", 0], "filename_prefix": "red"}},
    }
    _, heard, _ = await hear(http, file)
    (saved,) = heard["executed"]["output"]["images"]
    data = await (await http.get("/view", params=saved)).read()
    texts = Image.open(io.BytesIO(data)).info
    assert (json.loads(texts["workflow"]), json.loads(texts["prompt"])) == (file, twin)
    _, heard, _ = await hear(http, twin)
    assert heard["execution_cached"]["nodes"] == ["1", "3"]


async def test_pictures_come_over_the_socket_every_time(serve, tmp_path):
    http = await serve()
    prompt = {
        "1": {**RED, "inputs": {**RED["inputs"], "batch_size": 3}},
        "2": {"class_type": "SaveImageWebsocket", "inputs": {"images": ["1", 0]}},
    }
    for _ in range(2):
        _, _, frames = await hear(http, prompt)
        assert [(node, frame[:8]) for node, frame in frames] == [
            ("2", struct.pack(">II", 1, 2))
        ] * 3
        assert Image.open(io.BytesIO(frames[0][1][8:])).getpixel((0, 0)) == (255, 0, 0)
    assert not list(tmp_path.rglob("*.png"))


async def test_plain_previews_are_off_until_asked_for_and_states_end_finished(http):
    def prompt(steps):
        work = {"class_type": "Work", "inputs": {"steps": steps}}
        return {"1": work, "2": {"class_type": "Show", "inputs": {"value": ["1", 0]}}}

    _, heard, frames = await hear(http, prompt(3))
    states = heard["progress_state"]["nodes"].values()
    assert [(each["value"], each["state"]) for each in states] == [(3, "finished"), (1, "finished")]
    assert frames == []
    _, _, frames = await hear(http, prompt(2), extra_data={"preview_method": "auto"})
    assert frames[0][1][:10] == struct.pack(">II", 1, 1) + b"\xff\xd8"


async def test_a_mask_gives_its_alpha_to_a_copy_of_the_original(http, tmp_path):
    (tmp_path / "output").mkdir()
    (tmp_path / "output" / "a.png").write_bytes(png("RGB", "red"))

    async def upload(reference):
        form = FormData({"original_ref": reference, "subfolder": "clipspace"})
        form.add_field("image", png("RGBA", (0, 0, 255, 7)), filename="m.png")
        return await http.post("/upload/mask", data=form)

    reply = await upload('{"filename": "a.png"}')
    assert await reply.json() == {"name": "m.png", "subfolder": "clipspace", "type": "input"}
    assert Image.open(tmp_path / "input/clipspace/m.png").getpixel((0, 0)) == (255, 0, 0, 7)
    for bad, status in (("[", 400), ('{"filename": "../a"}', 400), ('{"filename": "b"}', 404)):
        assert (await upload(bad)).status == status


async def test_only_workflows_and_metadata_are_read_from_the_users_data(http, tmp_path):
    put(tmp_path, "user/default/workflows/cats/a.json", "{}")
    put(tmp_path, "user/default/comfy.settings.json", '{"key": "secret"}')
    tiny.rewrite(tiny.lora(tmp_path / "models/loras/a.safetensors"), len, metadata={"by": "me"})
    for path, answer in {
        "/userdata?dir=workflows&recurse=true": ["cats/a.json"],
        "/userdata?dir=workflows/cats": ["a.json"],
        "/userdata/workflows%2Fcats%2Fa.json": {},
        "/settings": {},
    }.items():
        assert await (await http.get(path)).json() == answer
    assert (await (await http.get("/view_metadata/loras?filename=a.safetensors")).json())[
        "by"
    ] == "me"
    for path in ("comfy.settings.json", "workflows%2F..%2Fcomfy.settings.json"):
        assert (await http.get(f"/userdata/{path}")).status in (400, 404)


async def test_a_broken_plugin_shows_in_the_api_and_in_refusals(serve, tmp_path):
    put(tmp_path, "custom_nodes/bad.py", "import absent_library\nNODE_CLASS_MAPPINGS = {'Glow': 0}")
    source = "from sfumato import node\n@node\ndef one() -> int:\n return 1"
    put(tmp_path, "custom_nodes/good.py", source)
    http = await serve()
    reply = await http.post("/prompt", json={"prompt": {"1": {"class_type": "Glow"}}})
    assert "plugin bad" in (await reply.json())["error"]["message"]
    bad, good = await (await http.get("/sfumato/plugins")).json()
    assert "absent_library" in bad["error"] and good["nodes"] == ["One"]
    assert "One" in await (await http.get("/object_info")).json()


async def test_a_plugin_added_to_a_running_server_loads_without_stalling_it(serve, tmp_path):
    http, gate = await serve(), tmp_path / "gate"
    source = f"""
import pathlib, time
from sfumato import node
pathlib.Path({str(gate)!r}).touch()
for _ in range(500):
    time.sleep(0.01 * pathlib.Path({str(gate)!r}).exists())
@node(output=True)
def one() -> None: ...
"""
    put(tmp_path, "custom_nodes/slow.py", source)
    sent = asyncio.ensure_future(
        http.post("/prompt", json={"prompt": {"1": {"class_type": "One"}}})
    )
    while not (gate.exists() or sent.done()):
        await asyncio.sleep(0.01)
    (plugin,) = http.app[BACKEND].environment.registry.reports()
    assert plugin.state == "loading"
    gate.unlink()
    assert (await sent).status == 200


async def test_the_openapi_document_is_valid_complete_and_true(aiohttp_client, toys, tmp_path):
    environment = toys.environment(tmp_path)
    app = create_app(environment, LocalWorker(environment))
    add_editor(app, tmp_path, Gallery(tmp_path, lambda flow: [MissingFile("a.pt", "vae", None)]))
    for name in ("example.json", "workflows/Add.json"):
        put(tmp_path, name, '{"sfumato": 1, "nodes": {}}')
    http = await aiohttp_client(app)
    document = await (await http.get("/openapi.json")).json()
    described = {(verb, path) for path, verbs in document["paths"].items() for verb in verbs}
    served = {(each.method.lower(), each.resource.canonical) for each in app.router.routes()}
    assert described - {("post", LOGIN_PATHS[0])} == {
        (verb, path) for verb, path in served if verb != "head" and not path.startswith("/api/")
    }

    job, _, _ = await hear(http, {"1": {"class_type": "Write", "inputs": {"value": 1}}})
    values = {"id": job, "name": "Add", "kind": "loras", "file": "x", "shelf": "saved"}
    checked = 0
    for verb, path in sorted(described - {("get", "/ws")}):
        reply = await http.request(verb, path.format(**values))
        answer = document["paths"][path][verb]["responses"][str(reply.status)]
        answer = document["components"]["responses"]["Refused"] if "$ref" in answer else answer
        if schema := answer.get("content", {}).get("application/json", {}).get("schema"):
            Draft202012Validator({**document, **schema}).validate(await reply.json())
            checked += 1
    assert checked > 20
    pytest.importorskip("openapi_spec_validator").validate(openapi.document())


async def test_a_picture_larger_than_the_limit_on_events_arrives(serve, monkeypatch):
    monkeypatch.setattr(sockets, "MAX_BACKLOG_BYTES", 20_000)
    monkeypatch.setattr("nodes.images.encode_png", lambda *_: bytes(100_000))
    prompt = {"1": RED, "2": {"class_type": "SaveImageWebsocket", "inputs": {"images": ["1", 0]}}}
    _, texts, frames = await hear(await serve(), prompt)
    assert [len(frame) for _, frame in frames] == [100_008] and "execution_success" in texts


@pytest.mark.parametrize("kind", ["EmptyImage", "EmptyLatentImage"])
async def test_too_many_pixels_are_refused_before_the_job_is_queued(serve, kind):
    huge = {"class_type": kind, "inputs": {"width": 16384, "height": 16384, "batch_size": 3}}
    body = {"prompt": {"1": huge}, "partial_execution_targets": ["1"]}
    reply = await (await serve()).post("/prompt", json=body)
    assert reply.status == 400 and "Use a smaller size or batch" in await reply.text()


@pytest.mark.parametrize(("mode", "level"), [("I;16", 100 * 257), ("F", 100 / 255)])
async def test_a_masked_copy_of_a_deep_grey_picture_keeps_its_tones(http, tmp_path, mode, level):
    (tmp_path / "output").mkdir()
    Image.new(mode, (2, 2), level).save(tmp_path / "output/depth.tiff")
    form = FormData({"original_ref": '{"filename": "depth.tiff"}'})
    form.add_field("image", png("RGBA", (0, 0, 0, 7)), filename="m.png")
    await http.post("/upload/mask", data=form)
    assert Image.open(tmp_path / "input/m.png").getpixel((0, 0)) == (100, 100, 100, 7)
