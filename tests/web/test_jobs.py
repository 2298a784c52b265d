import asyncio
import io
import json
import random
import struct

from PIL import Image

from tests.toys import PATIENCE, document, put

PROMPT = {
    "1": {"class_type": "Work", "inputs": {"steps": 2}},
    "2": {"class_type": "Write", "inputs": {"value": ["1", 0]}},
}
WAITING = document(wait=("Wait", {}), out=("Show", {"value": "@wait.int"}))


async def get(http, path):
    reply = await http.get(path)
    assert reply.status == 200
    return await reply.json()


async def submit(http, prompt, status=200, **fields):
    reply = await http.post("/prompt", json={"prompt": prompt, "client_id": "me", **fields})
    assert reply.status == status
    return await reply.json()


async def listen(socket):
    """One job's messages, up to the one that ComfyUI's example client waits for."""
    heard = []
    while True:
        message = await socket.receive_json(timeout=PATIENCE)
        if message["type"] not in ("status", "progress_state"):
            heard.append((message["type"], message["data"]))
        if message["type"] == "executing" and message["data"]["node"] is None:
            return heard


async def test_a_comfyui_client_hears_a_job_in_order_and_fetches_its_file(http):
    socket = await http.ws_connect("/ws?clientId=me")
    assert (await socket.receive_json())["data"]["sid"] == "me"
    job = (await submit(http, PROMPT))["prompt_id"]
    heard = await listen(socket)
    assert [(kind, data.get("node")) for kind, data in heard] == [
        ("execution_start", None),
        ("execution_cached", None),
        ("executing", "1"),
        ("progress", "1"),
        ("progress", "1"),
        ("executing", "2"),
        ("executed", "2"),
        ("execution_success", None),
        ("executing", None),
    ]
    assert {data["prompt_id"] for _, data in heard} == {job}
    entry = (await get(http, f"/api/history/{job}"))[job]
    assert entry["prompt"][1:] == [job, PROMPT, {"client_id": "me"}, ["2"]]
    assert entry["status"]["status_str"] == "success"
    (file,) = entry["outputs"]["2"]["files"]
    assert await (await http.get("/view", params=file)).read() == b"2"

    second = (await submit(http, PROMPT))["prompt_id"]
    again = dict(await listen(socket))
    assert again["execution_cached"]["nodes"] == ["1", "2"]
    assert again["executed"]["output"] == {"files": [file]}
    assert list(await get(http, "/history?max_items=1")) == [second]
    await http.post("/history", json={"delete": [job]})
    assert await get(http, f"/history/{job}") == {}


async def test_a_failing_node_fails_one_job(http):
    socket = await http.ws_connect("/ws?clientId=me")
    await submit(http, document(d=("Divide", {"a": 1, "b": 0}), o=("Show", {"value": "@d.0"})))
    error = dict(await listen(socket))["execution_error"]
    assert (error["node_id"], error["exception_type"]) == ("d", "ZeroDivisionError")
    await submit(http, PROMPT)
    assert "execution_success" in dict(await listen(socket))


async def test_a_partly_valid_prompt_runs_unless_strict_and_a_check_queues_nothing(http):
    prompt = {**PROMPT, "3": {"class_type": "Show", "inputs": {}}}
    report = await (await http.post("/sfumato/check", json=prompt)).json()
    assert [(each["node"], each["input"]) for each in report["problems"]] == [("3", "value")]
    assert report["run"] == ["1", "2"]
    refused = await submit(http, prompt, 400, strict=True)
    assert refused["error"]["type"] == "prompt_outputs_failed_validation"
    assert await get(http, "/history") == {}

    socket = await http.ws_connect("/ws?clientId=me")
    errors = (await submit(http, prompt))["node_errors"]
    assert errors == refused["node_errors"]
    assert errors["3"]["errors"][0]["type"] == "required_input_missing"
    assert errors["3"]["dependent_outputs"] == ["3"]
    await listen(socket)
    report = await (await http.post("/sfumato/check", json=prompt)).json()
    assert (report["run"], report["cached"]) == ([], ["1", "2"])


async def test_refusals_have_comfyuis_types(http):
    unknown = {**PROMPT, "3": {"class_type": "Nope"}}
    cases = [(None, "no_prompt"), (unknown, "invalid_prompt"), ({}, "prompt_no_outputs")]
    for prompt, kind in cases:
        assert (await submit(http, prompt, 400))["error"]["type"] == kind


async def test_the_queue_can_be_seen_edited_and_interrupted(http, toys):
    socket = await http.ws_connect("/ws?clientId=me")
    await submit(http, WAITING, prompt_id="a")
    await asyncio.to_thread(toys.await_arrival)
    await submit(http, WAITING, prompt_id="b")
    await submit(http, WAITING, prompt_id="c", front=True)
    queue = await get(http, "/queue")
    assert [item[1] for item in queue["queue_running"] + queue["queue_pending"]] == ["a", "c", "b"]
    assert await get(http, "/prompt") == {"exec_info": {"queue_remaining": 3}}
    await http.post("/queue", json={"delete": ["a", "b"]})
    await http.post("/sfumato/jobs/c/cancel")
    states = [(await get(http, f"/sfumato/jobs/{name}"))["state"] for name in "abc"]
    assert states == ["running", "cancelled", "cancelled"]
    await http.post("/interrupt")
    assert dict(await listen(socket))["execution_interrupted"]["node_id"] == "wait"


async def test_previews_go_to_a_client_that_asks(http):
    socket = await http.ws_connect("/ws?clientId=me")
    await socket.send_json({"type": "feature_flags", "data": {"supports_preview_metadata": True}})
    while (await socket.receive_json())["type"] != "feature_flags":
        pass
    await submit(http, PROMPT)
    while isinstance(frame := (await socket.receive(PATIENCE)).data, str):
        pass
    kind, length = struct.unpack_from(">II", frame)
    assert (kind, json.loads(frame[8 : 8 + length])["node_id"]) == (4, "1")
    assert Image.open(io.BytesIO(frame[8 + length :])).size == (8, 8)


async def test_node_types_are_described_in_both_forms(http, tmp_path):
    put(tmp_path, "models/checkpoints/sub/a.ckpt", "")
    info = await get(http, "/object_info")
    assert info["LoadNet"]["input"]["required"]["file"][0] == ["starter.safetensors", "sub/a.ckpt"]
    options = {"default": 1, "min": -1000, "max": 1000, "tooltip": "The other."}
    assert info["Add"]["input"]["required"]["b"] == ["INT", options]
    assert info["Join"]["input_order"] == {"required": ["net"], "optional": ["other"]}
    assert await get(http, "/object_info/Divide") == {"Divide": info["Divide"]}
    assert await get(http, "/models/checkpoints") == ["starter.safetensors", "sub/a.ckpt"]
    assert (await get(http, "/sfumato/nodes"))["Scale"]["inputs"][2]["choices"] == ["plus", "minus"]
    converted = await (await http.post("/sfumato/convert", json=PROMPT)).json()
    assert converted["nodes"]["2"]["inputs"] == {"value": {"from": "1.int"}}


async def test_no_malformed_request_is_a_server_error(http):
    rng = random.Random(0)
    odd = [None, True, -1, 1e308, "", "\ud800", [], [{}], {}, {"extra_pnginfo": {"\0": 1}}, PROMPT]
    odd += [{"extra_pnginfo": 1}, {"client_id": []}, {"sfumato": 1, "nodes": {"sfumato": 3}}]
    fields = ["prompt", "client_id", "prompt_id", "extra_data", "number", "front", "delete"]
    fields += ["partial_execution_targets", "clear", "free_memory"]
    paths = ["/prompt", "/queue", "/history", "/interrupt", "/free", "/upload/image"]
    paths += ["/sfumato/check", "/sfumato/convert", "/prompt", "/prompt"]
    for _ in range(400):
        body = {"prompt": PROMPT} | {name: rng.choice(odd) for name in rng.sample(fields, 2)}
        data = json.dumps(rng.choice([body, body, body, rng.choice(odd)])).encode()
        data = data[: rng.randrange(len(data))] if rng.random() < 0.1 else data
        assert (await http.post(rng.choice(paths), data=data)).status in (200, 400), data
    for path in ("/history?max_items=x", "/history", "/queue", "/view", "/ws", "/system_stats"):
        assert (await http.get(path)).status in (200, 400), path


async def test_a_socket_that_opens_late_hears_once_of_the_jobs_that_it_missed(http):
    ours = await http.ws_connect("/ws?clientId=other")
    for name in ("first", "second"):
        await submit(http, PROMPT, prompt_id=name)
    await submit(http, PROMPT, client_id="other")
    await listen(ours)

    late = await http.ws_connect("/ws?clientId=me")
    for name in ("first", "second"):
        heard = dict(await listen(late))
        assert {data["prompt_id"] for data in heard.values()} == {name}
        assert heard["executed"]["output"]["files"] and "execution_success" in heard
    later = await http.ws_connect("/ws?clientId=me")
    await submit(http, PROMPT, prompt_id="third")
    assert dict(await listen(later))["executing"]["prompt_id"] == "third"


async def test_a_client_that_hung_up_on_a_job_hears_no_more_of_it(http, toys):
    socket, other = [await http.ws_connect(f"/ws?clientId={name}") for name in ("me", "other")]
    await submit(http, WAITING)
    while (await socket.receive_json(timeout=PATIENCE))["type"] != "executing":
        pass
    await socket.close()
    toys.gate.set()
    await submit(http, PROMPT, client_id="other")
    await listen(other)

    socket = await http.ws_connect("/ws?clientId=me")
    await submit(http, PROMPT, prompt_id="next")
    assert dict(await listen(socket))["executing"]["prompt_id"] == "next"


async def test_a_client_that_breaks_off_its_request_leaves_no_error_in_the_log(http, caplog):
    reader, writer = await asyncio.open_connection(http.host, http.port)
    writer.write(b"POST /prompt HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n")
    writer.write(b"Expect: 100-continue\r\n\r\n")
    await reader.readline()
    http.server.runner.server.handler_cancellation = False
    writer.close()
    await http.server.close()
    assert not [record for record in caplog.records if record.exc_info]


async def test_text_that_python_reads_as_nan_is_never_written_as_a_number(http):
    prompt = {"1": {"class_type": "Scale", "inputs": {"value": "nan", "factor": "2"}}}
    converted = await (await http.post("/sfumato/convert", json=prompt)).json()
    assert converted["nodes"]["1"]["inputs"] == {"value": "nan", "factor": 2.0}
