"""What whoever runs the server relies on: health, metrics, limits and a clean shutdown."""

import asyncio
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from executor import queue
from executor.history import History
from executor.worker import LocalWorker
from tests.toys import PATIENCE, document
from tests.web.test_jobs import PROMPT, WAITING, get, listen, submit
from web import sockets
from web.app import create_app
from web.backend import BACKEND


@pytest.fixture
def start(aiohttp_client, toys, tmp_path):
    async def start(**options):
        environment = toys.environment(tmp_path)
        return await aiohttp_client(create_app(environment, LocalWorker(environment), **options))

    return start


async def state(http, job):
    return (await get(http, f"/sfumato/jobs/{job}"))["state"]


async def test_metrics_count_jobs_and_nodes(http, toys):
    events = await http.ws_connect("/ws?clientId=me")
    failing = document(d=("Divide", {"a": 1, "b": 0}), o=("Show", {"value": "@d.0"}))
    for prompt in (PROMPT, PROMPT, failing):
        await submit(http, prompt)
        await listen(events)
    await submit(http, WAITING)
    await submit(http, WAITING)
    await asyncio.to_thread(toys.await_arrival)
    families = text_string_to_metric_families(await (await http.get("/metrics")).text())
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    expected = {
        ("sfumato_jobs_total", "succeeded"): 2,
        ("sfumato_jobs_total", "failed"): 1,
        ("sfumato_nodes_total", "cached"): 2,
        ("sfumato_queue", "running"): 1,
        ("sfumato_queue", "waiting"): 1,
        ("sfumato_running_seconds_bucket", "+Inf"): 3,
        ("sfumato_waiting_seconds_count",): 4,
        ("sfumato_sockets",): 1,
    }
    assert {key: values[key] for key in expected} == expected
    assert await get(http, "/health") == {"status": "ok", "workers": 1, "jobs": 2}


async def test_a_full_queue_or_disk_refuses_a_job_and_a_known_id_still_answers(
    start, toys, monkeypatch
):
    http = await start(max_waiting=1)
    await submit(http, WAITING)
    await asyncio.to_thread(toys.await_arrival)
    monkeypatch.setattr(queue, "MAX_WAITING_BYTES", 200_000)
    await submit(http, WAITING, 429, extra_data={"padding": "x" * 200_000})
    database = http.app[BACKEND].queue.history._db
    database.execute("PRAGMA max_page_count = 1")
    refusal = await submit(http, WAITING, 507, extra_data={"padding": "x" * 50_000})
    assert "Free space" in refusal["error"]["message"]
    assert (await http.get("/health")).status == 503
    database.execute("PRAGMA max_page_count = 1000")
    await submit(http, WAITING, prompt_id="second")
    await submit(http, WAITING, 429)
    assert (await submit(http, WAITING, prompt_id="second"))["prompt_id"] == "second"
    assert (await http.get("/health")).status == 200


async def test_cancelling_one_job_touches_no_other(http, toys):
    events = await http.ws_connect("/ws?clientId=me")
    for name, prompt in zip("abc", (WAITING, WAITING, PROMPT), strict=True):
        await submit(http, prompt, prompt_id=name)
    await asyncio.to_thread(toys.await_arrival)
    await http.post("/sfumato/jobs/b/cancel")
    toys.gate.set()
    await listen(events)
    await http.post("/sfumato/jobs/a/cancel")
    await listen(events)
    assert [await state(http, name) for name in "abc"] == ["succeeded", "cancelled", "succeeded"]


async def test_a_restart_keeps_the_history_and_runs_the_rest_before_new_jobs(start, toys, tmp_path):
    history = History(tmp_path / "jobs.sqlite")
    http = await start(history=history)
    for name, prompt in zip("abcd", (PROMPT, WAITING, PROMPT, PROMPT), strict=True):
        await submit(http, prompt, prompt_id=name)
    await asyncio.to_thread(toys.await_arrival)
    await http.close()
    history.close()

    http = await start(history=History(tmp_path / "jobs.sqlite"))
    await submit(http, PROMPT, prompt_id="e", client_id="late")
    events = await http.ws_connect("/ws?clientId=late")
    toys.gate.set()
    await listen(events)
    ended = await get(http, "/history")
    assert [name for name, entry in ended.items() if entry["status"]["completed"]] == [*"abcde"]


async def test_a_job_that_ends_within_the_grace_period_is_heard(start, toys):
    http = await start(grace=PATIENCE)
    events = await http.ws_connect("/ws?clientId=me")
    await submit(http, WAITING)
    await asyncio.to_thread(toys.await_arrival)
    asyncio.get_running_loop().call_later(0.1, toys.gate.set)
    heard, _ = await asyncio.gather(listen(events), http.server.close())
    assert "execution_success" in dict(heard)


async def test_a_socket_that_is_never_read_costs_others_nothing(http, monkeypatch):
    monkeypatch.setattr(sockets, "MAX_BACKLOG_BYTES", 100_000)
    stuck = await http.ws_connect("/ws?clientId=me")
    (silent,) = http.app[BACKEND].hub.named("me")
    silent.socket.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    stuck._conn.transport.pause_reading()
    events = await http.ws_connect("/ws?clientId=me")
    await events.send_json({"type": "feature_flags", "data": {"supports_preview_metadata": True}})
    kinds = []
    for index in range(200):
        work = ("Work", {"warning": f"{index:5000}"})
        await submit(http, document(work=work, out=("Show", {"value": "@work.int"})))
        while kinds.count("execution_success") <= index:
            message = await events.receive(PATIENCE)
            kinds.append("preview" if isinstance(message.data, bytes) else message.json()["type"])
    assert "preview" in kinds
    assert silent not in http.app[BACKEND].hub.named("me")
    stuck._conn.transport.abort()


async def test_a_bystander_hears_the_last_count_but_not_every_change(http):
    bystander = await http.ws_connect("/ws")
    await asyncio.gather(*(submit(http, WAITING) for _ in range(30)))
    counts = []
    while 30 not in counts:
        message = await bystander.receive_json(timeout=PATIENCE)
        counts.append(message["data"]["status"]["exec_info"]["queue_remaining"])
    assert len(counts) < 30
