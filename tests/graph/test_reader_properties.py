"""Whatever a file holds, it is refused with a message or gives a workflow that can be stored."""

import io
import json
import random

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from executor.jobs import Job
from executor.records import read_job, write_job
from graph.problems import WorkflowError
from graph.reading import read_bytes
from graph.validation import validate
from tests.damage import damaged, garbled
from tests.toys import document

OURS = document(a=("Add", {"a": 2}), d=("Divide", {"a": "@a.int"}), o=("Show", {"value": "@d.1"}))
OURS |= {"title": "Sums", "layout": {"a": {"x": 0, "y": 0}}}
API = {
    "1": {"class_type": "Add", "inputs": {"a": 2, "b": "3"}, "_meta": {"title": "Sum"}},
    "2": {"class_type": "Divide", "inputs": {"a": ["1", 0]}},
    "3": {"class_type": "Show", "inputs": {"value": ["2", 1]}},
}


def drawn(number, kind, widgets=(), **links):
    return {
        "id": number,
        "type": kind,
        "pos": [0, number],
        "size": {"0": 100, "1": 50},
        "mode": 0,
        "inputs": [{"name": name, "type": "INT", "link": link} for name, link in links.items()],
        "outputs": [{"name": "INT", "type": "INT", "links": []}],
        "widgets_values": list(widgets),
    }


def inner_link(number, origin, target):
    ends = {"origin_id": origin, "origin_slot": 0, "target_id": target, "target_slot": 0}
    return {"id": number, **ends, "type": "INT"}


SUBGRAPH = {
    "id": "halving",
    "name": "Halving",
    "inputs": [{"name": "a", "type": "INT"}],
    "outputs": [{"name": "half", "type": "INT"}],
    "nodes": [drawn(1, "Divide", [0, 2], a=1)],
    "links": [inner_link(1, -10, 1), inner_link(2, 1, -20)],
}
EDITOR = {
    "version": 0.4,
    "nodes": [
        drawn(1, "PrimitiveNode", [5, "fixed"]),
        drawn(2, "Add", [0, 3], a=1),
        drawn(3, "Reroute", value=2),
        drawn(4, "halving", a=3),
        drawn(5, "Show", value=4),
        drawn(6, "Note", ["Mind."]),
    ],
    "links": [[number, number, 0, number + 1, 0, "INT"] for number in range(1, 5)],
    "groups": [{"title": "All", "bounding": [0, 0, 9, 9], "color": "#336699"}],
    "definitions": {"subgraphs": [SUBGRAPH]},
}


def is_read(data, registry):
    try:
        workflow = read_bytes(data, registry)
    except WorkflowError as error:
        assert all(problem.message for problem in error.problems)
        return False
    if validate(workflow, registry, None).targets:
        assert read_job(write_job(Job(workflow))).workflow.annex == workflow.annex
    return True


@pytest.mark.parametrize("original", [OURS, API, EDITOR], ids=["ours", "api", "editor"])
def test_damaged_documents(toys, original):
    workflow = read_bytes(json.dumps(original).encode(), toys.registry)
    assert not validate(workflow, toys.registry, None).problems
    assert read_job(write_job(Job(workflow))).workflow == workflow
    rng = random.Random(0)
    files = (json.dumps(damaged(original, rng)).encode() for _ in range(1000))
    assert {is_read(data, toys.registry) for data in files} == {True, False}


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", ["json", "png", "webp"])
def test_garbled_bytes(toys, kind):
    file, chunks, exif = io.BytesIO(), PngInfo(), Image.Exif()
    chunks.add_text("prompt", json.dumps(API))
    chunks.add_itxt("workflow", json.dumps(EDITOR), zip=True)
    exif[0x0110] = f"prompt:{json.dumps(API)}"
    if kind == "json":
        file.write(json.dumps(OURS).encode("utf-16"))
    else:
        Image.new("RGB", (2, 2)).save(file, kind, pnginfo=chunks, exif=exif)
    assert is_read(file.getvalue(), toys.registry)
    rng = random.Random(0)
    assert False in {is_read(garbled(file.getvalue(), rng), toys.registry) for _ in range(500)}
