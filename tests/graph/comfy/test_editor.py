import copy
import io
import json
import random
import struct
import zlib

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from executor.worker import LocalWorker
from graph.comfy.editor import EditorFile
from graph.comfy.texts import pick_alternatives, without_comments
from graph.problems import WorkflowError
from graph.reading import read_bytes, read_document
from graph.validation import validate
from graph.workflow import Link, from_document, to_document
from nodes import built_in_nodes
from tests.drawing import box, drawn, subgraph
from tests.toys import run

SUM = subgraph("sum", ["a", "b"], (1, 0), box(1, "Add", [0, 0], {"~a": (-10, 0), "~b": (-10, 1)}))
TWICE = subgraph(
    "twice",
    ["a"],
    (2, 0),
    box(1, "sum", [0, 10], {"~a": (-10, 0)}),
    box(2, "sum", [0, 100], {"~a": (1, 0)}),
)
PAIR = {
    "nodes": drawn(box(0, "Add", [0, 1], {"~a": None}), box(1, "Add", [0, 1], {"~a": None}))[
        "nodes"
    ],
    "links": [[None, 0, 0, 0, 7, "INT"], [0, 0, 1, 0, 8, "INT"]],
    "external": [],
    "config": {"0": {"input": {"a": {"name": "start"}}}},
}
FIELDS = {"definitions": {"subgraphs": [SUM, TWICE]}, "extra": {"groupNodes": {"pair": PAIR}}}


def ending_in_9(*boxes):
    return drawn(box(1, "Add", [2, 3]), *boxes, box(10, "Show", (), {"value": (9, 0)}), **FIELDS)


CASES = {
    "a chain of reroutes": (
        5,
        box(2, "Reroute", (), {"": (1, 0)}),
        box(9, "Reroute", (), {"": (2, 0)}),
    ),
    "a link beats its widget": (6, box(9, "Add", [50, 1], {"~a": (1, 0)})),
    "a primitive through a reroute": (
        8,
        box(2, "PrimitiveNode", [7, "fixed"]),
        box(3, "Reroute", (), {"": (2, 0)}),
        box(9, "Add", [50, 1], {"~a": (3, 0)}),
    ),
    "set and get": (5, box(2, "SetNode", ["x"], {"INT": (1, 0)}), box(9, "GetNode", ["x"])),
    "a ring of reroutes": (
        51,
        box(2, "Reroute", (), {"": (2, 0)}),
        box(9, "Add", [50, 1], {"~a": (2, 0)}),
    ),
    "missing and surplus values": (
        7,
        box(2, "Add", [4]),
        box(9, "Add", [0, 2, "surplus"], {"~a": (2, 0)}),
    ),
    "values by name": (7, box(9, "Add", {"b": 3, "a": 4})),
    "named values win": (7, box(9, "Add", [0, 0], widgets_values_named={"a": 3, "b": 4})),
    "bypass": (5, box(9, "Add", [0, 1], {"~a": (1, 0)}, mode=4)),
    "bypass of an unknown class": (5, box(9, "Rare", [1], {"x": (1, 0)}, mode=4)),
    "mute": (5, box(2, "Show", (), {"value": (1, 0)}, mode=2), box(9, "Reroute", (), {"": (1, 0)})),
    "a subgraph's widgets": (42, box(9, "sum", [40, 2])),
    "proxy widgets": (
        2,
        box(9, "sum", [None, 2], properties={"proxyWidgets": [["1", "a"], ["-1", "b"]]}),
    ),
    "nested subgraphs": (115, box(9, "twice", [0], {"~a": (1, 0)})),
    "a bypassed subgraph": (5, box(9, "twice", [0], {"~a": (1, 0)}, mode=4)),
    "a group node": (35, box(9, "workflow>pair", [10, 20, 0], {"start": (1, 0)})),
    "an old group node with no link": (37, box(9, "workflow/pair", [10, 20, 7])),
}


@pytest.mark.parametrize("case", CASES)
def test_what_the_editor_would_send_is_what_runs(toys, tmp_path, case):
    expected, *boxes = CASES[case]
    file = EditorFile(ending_in_9(*boxes), toys.registry)
    saved = from_document(json.loads(json.dumps(to_document(file.workflow))))
    for workflow in (saved, read_document(file.prompt(), toys.registry)):
        outcome = run(LocalWorker(toys.environment(tmp_path)), workflow)
        assert (outcome.failure, outcome.shown) == (None, {"10": {"values": [expected]}})


def test_the_drawing_is_kept(toys):
    note = box(2, "Note", ["Read me"], size={"0": 200, "1": 70}, pos={"0": 5.2, "1": 30})
    frame = {"title": "All", "bounding": [0, 1, 2, 3], "color": "#8A8"}
    added = box(1, "Add", title="Sum", mode=2, flags={"collapsed": True})
    document = to_document(read_document(drawn(added, note, groups=[frame]), toys.registry))
    assert document == {
        "sfumato": 1,
        "nodes": {"1": {"type": "Add", "title": "Sum", "mode": "mute", "inputs": {}}},
        "layout": {"1": {"x": 10, "y": 10, "collapsed": True}},
        "notes": [{"text": "Read me", "x": 5, "y": 0, "width": 200, "height": 100}],
        "groups": [{"title": "All", "x": 0, "y": 1, "width": 2, "height": 3, "color": "#88AA88"}],
    }


@pytest.mark.parametrize("control", [["randomize"], [True], []])
def test_old_samplers_and_loaders_are_read(control):
    sampler = box(1, "KSampler", [5, *control, 20, 8, "sample_euler", "normal", 1])
    flow = read_document(drawn(sampler, box(2, "T2IAdapterLoader", ["a.pth"])), built_in_nodes())
    assert list(flow.nodes["1"].inputs.values()) == [5, 20, 8.0, "euler", "normal", 1.0]
    assert flow.annex["layout"]["1"].get("seeds") == ({"seed": "randomize"} if control else None)
    assert flow.nodes["2"].type == "ControlNetLoader"


def test_a_bypassed_controlnet_keeps_the_two_prompts_apart():
    sides = {"positive": (1, 0), "negative": (2, 0)}
    document = drawn(
        box(1, "CLIPTextEncode", ["a"]),
        box(2, "CLIPTextEncode", ["b"]),
        box(3, "ControlNetApplyAdvanced", [1, 0, 1], sides, mode=4),
        box(4, "KSampler", (), {"positive": (3, 0), "negative": (3, 1)}),
    )
    inputs = EditorFile(document, built_in_nodes()).prompt()["4"]["inputs"]
    assert inputs == {"positive": ["1", 0], "negative": ["2", 0]}


def test_every_missing_class_is_named_at_once_with_its_pack(toys):
    document = drawn(box(1, "Rare", [1, 2], properties={"cnr_id": "rarities"}), box(2, "Odd"))
    flow = read_document(document, toys.registry)
    rare, odd = (problem.message for problem in validate(flow, toys.registry, None).problems)
    assert "'Rare'" in rare and "'rarities'" in rare and "'Odd'" in odd
    assert flow.nodes["1"].inputs == {"widgets_values": [1, 2]}


def test_a_subgraph_that_contains_itself_is_refused(toys):
    loop = subgraph("loop", [], (1, 0), box(1, "loop"))
    with pytest.raises(WorkflowError, match="contain itself"):
        read_document(drawn(box(1, "loop"), definitions={"subgraphs": [loop]}), toys.registry)


@pytest.mark.parametrize("text", ["", "x" * 10**6], ids=["small", "large"])
def test_subgraphs_that_double_at_each_level_are_refused(toys, text):
    levels = [
        subgraph(f"s{n}", [], (1, 0), box(1, f"s{n + 1}"), box(2, f"s{n + 1}")) for n in range(30)
    ]
    levels[0]["name"] = levels[9]["name"] = text
    with pytest.raises(WorkflowError, match="unfold"):
        read_document(drawn(box(1, "s0"), definitions={"subgraphs": levels}), toys.registry)


def test_a_long_chain_of_reroutes_needs_no_recursion(toys):
    chain = [box(index + 1, "Reroute", (), {"": (index, 0)}) for index in range(3000)]
    document = drawn(box(0, "Add"), *chain, box("end", "Show", (), {"value": (3000, 0)}))
    assert read_document(document, toys.registry).nodes["end"].inputs["value"] == Link("0", "int")


def test_a_damaged_file_is_refused_or_read(toys):
    chance, refused = random.Random(0), 0
    originals = [ending_in_9(*boxes) for _, *boxes in CASES.values()]
    for _ in range(600):
        parent = document = copy.deepcopy(chance.choice(originals))
        while True:
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (parent[key] and isinstance(parent[key], dict | list)) or chance.random() < 0.1:
                break
            parent = parent[key]
        parent[key] = chance.choice([None, -1, 1.5, "x", [], [[]], {}, {"0": {}}, True, 10**400])
        try:
            flow = read_bytes(json.dumps(document).encode(), toys.registry)
            validate(from_document(to_document(flow)), toys.registry, None)
            EditorFile(document, toys.registry).prompt()
        except WorkflowError:
            refused += 1
    assert 50 < refused < 550


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("a /* b\n*/ c // d */ e\nf /* g", "a  c \nf /* g"),
        ("{a|{b|b}} c", {"a c", "b c"}),
        (r"\{a\|b\} \(c\) {d} e|f", r"{a|b} \(c\) d e|f"),
    ],
)
def test_prompts_lose_comments_and_pick_one_choice(written, sent):
    picks = {pick_alternatives(without_comments(written), random.Random(n))[0] for n in range(20)}
    assert picks == (sent if isinstance(sent, set) else {sent})


def test_a_prefix_keeps_following_the_clock_and_other_nodes():
    registry = built_in_nodes()
    document = drawn(
        box(1, "EmptyImage", [8, 8, 1, 0], properties={"Node name for S&R": "EmptyImage"}),
        box(2, "SaveImage", ["%date:yyyy-MM%/%EmptyImage.width%_%height%"], {"images": (1, 0)}),
    )
    flow = read_document(document, registry).with_inputs({"1.width": 16})
    prefix = validate(flow, registry, None).steps["2"].values["filename_prefix"]
    assert prefix == "%year%-%month%/16_%height%"


def png(**texts):
    info, file = PngInfo(), io.BytesIO()
    for key, document in texts.items():
        info.add_itxt(key, json.dumps(document, ensure_ascii=False), zip=True)
    Image.new("RGB", (1, 1)).save(file, "PNG", pnginfo=info)
    return file.getvalue()


def animated_png(**texts):
    plain, chunks = png(), b""
    for key, document in texts.items():
        body = b"comf" + key.encode() + b"\0" + json.dumps(document).encode()
        chunks += struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return plain[:-12] + chunks + plain[-12:]


def webp(**texts):
    exif, file = Image.Exif(), io.BytesIO()
    for tag, (key, document) in enumerate(texts.items()):
        exif[0x0110 - tag] = f"{key}:{json.dumps(document)}"
    Image.new("RGB", (1, 1)).save(file, "WEBP", exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("picture", [png, animated_png, webp])
def test_a_picture_gives_its_drawing_with_the_choices_that_were_sent(picture):
    registry = built_in_nodes()
    prompt = {"1": {"class_type": "CLIPTextEncode", "inputs": {"text": "café"}}}
    document = drawn(box(1, "CLIPTextEncode", ["{a|b|c|d|café}"], title="naïve"))
    node = read_bytes(picture(prompt=prompt, workflow=document), registry).nodes["1"]
    assert (node.title, node.inputs) == ("naïve", {"text": "café"})
    for unusable in (drawn(box(1, "CLIPTextEncode"), box(2, "Browser only")), {"nodes": [1]}):
        flow = read_bytes(picture(prompt=prompt, workflow=unusable), registry)
        assert flow == read_document(prompt, registry)
    with pytest.raises(WorkflowError, match="carries no workflow"):
        read_bytes(picture(), registry)
