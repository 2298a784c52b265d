import pytest

from executor import history
from executor.jobs import Job, Outcome
from executor.records import Record, write_job
from graph.workflow import Workflow
from web import listings
from web.backend import BACKEND


@pytest.mark.parametrize("seconds", [0, 60])
async def test_a_history_is_listed_and_cleared_whole_however_it_is_sliced(
    http, monkeypatch, seconds
):
    monkeypatch.setattr(listings, "SLICE_SECONDS", seconds)
    monkeypatch.setattr(history, "_FORGOTTEN_AT_ONCE", 3)
    stored, names = http.app[BACKEND].queue.history, [f'"{number}é' for number in range(10)]
    for job in (Job(Workflow({}), id=name) for name in names):
        stored.accept(job.id, write_job(job))
        stored.add(Record(job, Outcome(), 1, 2))

    async def listed(**query):
        return list(await (await http.get("/history", params=query)).json())

    assert await (await http.head("/history")).read() == b""
    assert (await http.post("/history", json={"clear": "false"})).status == 400
    assert await listed() == names
    assert await listed(max_items=3) == names[-3:]
    assert await listed(max_items=3, offset=2) == names[2:5]
    assert await listed(offset=8) == names[8:]
    assert await listed(max_items=0) == await listed(offset=10**30) == []
    await http.post("/history", json={"clear": True})
    assert await listed() == []
