import pytest

from graph.modes import active_nodes
from graph.problems import WorkflowError
from graph.validation import validate
from graph.workflow import Link, from_document, to_document
from nodes import built_in_nodes

REGISTRY = built_in_nodes()


def entry(kind, mode=None, **links):
    inputs = {name: {"from": source} for name, source in links.items()}
    return {"type": kind, "inputs": inputs} | ({"mode": mode} if mode else {})


def workflow(**nodes):
    return from_document({"sfumato": 1, "nodes": nodes})


def inputs_of(node_id, **nodes):
    return active_nodes(workflow(**nodes), REGISTRY)[node_id].inputs


def test_a_muted_output_does_not_run():
    plan = validate(
        workflow(
            blank=entry("EmptyImage"),
            kept=entry("SaveImage", images="blank.image"),
            muted=entry("SaveImage", "mute", images="blank.image"),
            unknown=entry("NoSuchNode", "mute"),
        ),
        REGISTRY,
        None,
    )
    assert list(plan.require_valid().steps) == ["blank", "kept"]


def test_an_input_fed_by_a_muted_node_is_missing():
    nodes = {"blank": entry("EmptyImage", "mute"), "save": entry("SaveImage", images="blank.image")}
    (problem,) = validate(workflow(**nodes), REGISTRY, None).problems
    assert (problem.code, problem.node, problem.input) == ("missing_input", "save", "images")


def test_a_bypass_keeps_positive_and_negative_apart():
    assert inputs_of(
        "sampler",
        good=entry("CLIPEncode"),
        bad=entry("CLIPEncode"),
        control=entry(
            "ApplyControlNet", "bypass", negative="bad.conditioning", positive="good.conditioning"
        ),
        sampler=entry("KSampler", positive="control.positive", negative="control.negative"),
    ) == {"positive": Link("good", "conditioning"), "negative": Link("bad", "conditioning")}


def test_a_bypassed_node_of_unknown_type_passes_on_what_fits():
    assert inputs_of(
        "save",
        latent=entry("EmptyLatentImage"),
        blank=entry("EmptyImage"),
        odd=entry("NoSuchNode", "bypass", first="latent.latent", second="blank.image"),
        save=entry("SaveImage", images="odd.0"),
    ) == {"images": Link("blank", "image")}


def test_a_bypass_with_nothing_that_fits_gives_nothing():
    assert not inputs_of(
        "save",
        latent=entry("EmptyLatentImage"),
        decode=entry("VAEDecode", "bypass", samples="latent.latent"),
        save=entry("SaveImage", images="decode.image"),
    )


@pytest.mark.parametrize(("first", "expected"), [("blank", 1), ("n2999", 0)])
def test_long_chains_and_rings_of_bypasses(first, expected):
    sources = [first, *(f"n{index}" for index in range(2999))]
    chain = {
        f"n{index}": entry("ImageInvert", "bypass", image=f"{source}.image")
        for index, source in enumerate(sources)
    }
    save = entry("SaveImage", images="n2999.image")
    inputs = inputs_of("save", blank=entry("EmptyImage"), save=save, **chain)
    assert list(inputs.values()) == [Link("blank", "image")] * expected


def test_modes_notes_and_groups_are_written_back():
    document = {
        "sfumato": 1,
        "nodes": {"a": entry("EmptyImage", "bypass")},
        "notes": [{"text": "hello", "x": 0, "y": 0}],
        "groups": [{"title": "all", "x": 0, "y": 0}],
    }
    assert to_document(from_document(document)) == document


def test_an_unknown_mode_is_refused():
    with pytest.raises(WorkflowError, match='"mute" or "bypass"'):
        workflow(a=entry("EmptyImage", "off"))
