import copy
import io
import json
import random

import jsonschema
import pytest
from PIL import Image, PngImagePlugin

from graph.problems import WorkflowError
from graph.reading import read_bytes, read_document
from graph.schema import workflow_schema
from graph.validation import validate
from graph.workflow import MAX_NODES, Link, to_document
from tests.toys import document

OURS = document(
    **{"a.b": ("Add", {"a": 2})},
    sum=("Total", {"values": [1, 2]}),
    half=("Scale", {"value": "@a.b.int", "sign": "minus"}),
    note=("Show", {"value": {"value": {"from": "café"}}}),
    out=("Pick", {"first": "@half.float", "second": "@sum.int"}),
    last=("Show", {"value": "@out.value"}),
) | {"title": "Sums", "layout": {"sum": {"x": 1, "y": 2}}}
COMFY = {
    "1": {"class_type": "Divide", "inputs": {"a": 7}, "_meta": {"title": "Seven"}},
    "2": {"class_type": "Show", "inputs": {"value": ["1", 1]}},
}
ODDITIES = [None, True, -1, 1.5, 10**400, "", "x.y", "\ud800", [], [[]], ["1", 9], {}, {"from": 1}]


def mutated(original, rng):
    result = copy.deepcopy(original)
    parent = result
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.85):
            break
        parent = parent[key]
    if rng.random() < 0.25:
        del parent[key]
    else:
        parent[key] = rng.choice(ODDITIES)
    return result


def test_our_format_survives_a_round_trip(toys):
    flow = read_document(OURS, toys.registry)
    assert flow.nodes["half"].inputs["value"] == Link("a.b", "int")
    assert flow.nodes["note"].inputs["value"] == {"from": "café"}
    assert to_document(flow) == OURS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_make_no_difference(toys, encoding):
    text = json.dumps(OURS, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert to_document(read_bytes(text.encode(encoding), toys.registry)) == OURS


def png(**chunks):
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    for key, value in chunks.items():
        info.add_itxt(key, json.dumps(value))
    Image.new("RGB", (1, 1)).save(file, "PNG", pnginfo=info)
    return file.getvalue()


def test_a_picture_gives_our_workflow_before_comfyuis(toys):
    assert "sum" in read_bytes(png(prompt=COMFY, sfumato=OURS), toys.registry).nodes
    assert read_bytes(png(prompt=COMFY), toys.registry).nodes["1"].title == "Seven"


def test_nan_is_read_and_never_written(toys):
    text = b'{"1": {"class_type": "X", "is_changed": [NaN], "inputs": {"a": 1e999}}}'
    assert to_document(read_bytes(text, toys.registry))["nodes"]["1"]["inputs"] == {"a": None}


REFUSED = {
    "line 1 column 9": b'{"a": 1,}',
    "saved as UTF-8": '{"é": 1}'.encode("cp1252"),
    "nested over": b"[" * 100_000,
    "64 levels": b"[" * 70 + b"]" * 70,
    "'a' appears twice": b'{"a": {}, "a": {}}',
    "Update Sfumato": b'{"sfumato": 2, "nodes": {}}',
    "no format version": b'{"nodes": {}}',
    "Did you mean 'inputs'": b'{"sfumato": 1, "nodes": {"a": {"type": "Add", "input": {}}}}',
    "carries no workflow": png(),
    "damaged": png()[:20],
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_name_their_cause(toys, words):
    with pytest.raises(WorkflowError, match=words):
        read_bytes(REFUSED[words], toys.registry)


def test_the_number_of_nodes_is_limited(toys):
    nodes = {str(index): {"type": "Add"} for index in range(MAX_NODES + 1)}
    with pytest.raises(WorkflowError, match="50,000 nodes"):
        read_document({"sfumato": 1, "nodes": nodes}, toys.registry)


@pytest.mark.parametrize("original", [OURS, COMFY], ids=["ours", "comfy"])
def test_a_damaged_document_is_refused_or_read_and_what_is_valid_fits_the_schema(toys, original):
    schema = workflow_schema(toys.registry)
    jsonschema.Draft202012Validator.check_schema(schema)
    checker, rng, valid = jsonschema.Draft202012Validator(schema), random.Random(0), 0
    for _ in range(600):
        try:
            flow = read_bytes(json.dumps(mutated(original, rng)).encode(), toys.registry)
        except WorkflowError:
            continue
        written = to_document(flow)
        assert to_document(read_document(written, toys.registry)) == written
        if not validate(flow, toys.registry, None, list(flow.nodes)).problems:
            valid += 1
            checker.validate(written | {"layout": {}})
    assert valid > 20


@pytest.mark.parametrize("inputs", [{"b": 1001}, {"a": "1"}, {"c": 1}])
def test_the_schema_knows_each_nodes_inputs(toys, inputs):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document(a=("Add", inputs)), workflow_schema(toys.registry))
