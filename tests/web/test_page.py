import json
import re

import pytest

from executor.worker import LocalWorker
from web.app import create_app
from web.page import add_editor
from web.page.gallery import Gallery, MissingFile

LIBRARY = "/sfumato/library"


def workflow(kind="Add", **inputs):
    nodes = {"one": {"type": kind, "inputs": inputs}}
    return {"sfumato": 1, "nodes": nodes}


def missing_files(workflow):
    name = workflow.nodes["one"].inputs.get("file")
    return [MissingFile(name, "models", None)] if name else []


@pytest.fixture
async def http(aiohttp_client, toys, tmp_path):
    environment = toys.environment(tmp_path)
    app = create_app(environment, LocalWorker(environment))
    (tmp_path / "examples").mkdir()
    add_editor(app, tmp_path, Gallery(tmp_path / "examples", missing_files))
    return await aiohttp_client(app)


async def test_the_page_has_all_that_it_names_and_may_load_nothing_else(http):
    page = await http.get("/")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    names = re.findall(r'(?:src|href)="([^"]+)"', await page.text())
    answers = [await http.get(name.removeprefix(".")) for name in names]
    assert {answer.status for answer in answers} == {200}
    assert {"text/javascript", "text/css"} < {answer.content_type for answer in answers}
    assert (await http.get("/assets/absent.js")).status == 404


async def test_the_gallery_starts_with_the_starter_and_names_missing_files(http, tmp_path):
    lacking = workflow("LoadNet", file="big.safetensors")
    for name, document in {"a": lacking, "b": workflow(), "starter": workflow(a=2)}.items():
        (tmp_path / f"examples/{name}.json").write_text(json.dumps(document))
    examples = await (await http.get("/sfumato/examples")).json()
    assert [example["name"] for example in examples] == ["starter", "b", "a"]
    assert [file["name"] for file in examples[2]["missing"]] == ["big.safetensors"]
    assert await (await http.get("/sfumato/examples/first")).json() == workflow(a=2)


async def test_a_workflow_is_replaced_only_by_whoever_has_seen_it(http):
    path = f"{LIBRARY}/saved/café/first"
    seen = {"If-Match": (await http.put(path, json=workflow(a=1))).headers["ETag"]}
    assert (await http.put(path, json=workflow(a=2))).status == 412
    assert (await http.put(path, json=workflow(a=3), headers=seen)).status == 200
    assert (await http.put(path, json=workflow(a=4), headers=seen)).status == 412
    assert await (await http.get(path)).json() == workflow(a=3)
    assert (await http.put(path, json=workflow(a=5), headers={"If-Match": "*"})).status == 200
    assert [entry["name"] for entry in await (await http.get(LIBRARY)).json()] == ["café/first"]


async def test_comfyui_workflows_are_listed_and_never_written(http, tmp_path):
    theirs = tmp_path / "user/default/workflows/theirs.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("{}")
    (entry,) = await (await http.get(LIBRARY)).json()
    assert (entry["shelf"], entry["name"]) == ("comfy", "theirs")
    assert (await http.put(f"{LIBRARY}/comfy/theirs", json=workflow())).status == 405
    assert await (await http.get(f"{LIBRARY}/comfy/theirs")).text() == "{}"


@pytest.mark.parametrize(
    ("name", "body"),
    [("..%2Fout", workflow()), (".hidden", workflow()), ("a" * 300, workflow()), ("fine", [1])],
    ids=["outside", "hidden", "long", "no workflow"],
)
async def test_a_bad_save_writes_nothing(http, tmp_path, name, body):
    assert (await http.put(f"{LIBRARY}/saved/{name}", json=body)).status == 400
    assert not list(tmp_path.rglob("*.json"))
