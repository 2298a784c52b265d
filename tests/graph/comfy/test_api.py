import pytest

from graph.comfy.aliases import ALIASES, Alias
from graph.comfy.api import comfy_class, from_prompt
from graph.workflow import Link, Node
from nodes import built_in_nodes


def test_an_alias_translates_names_values_and_outputs(toys, monkeypatch):
    halve = Alias("Divide", {"x": "a"}, fixed={"b": 2}, outputs=("remainder",))
    flip = Alias("Scale", values={"sign": {"enable": "minus"}}, defaults={"factor": 3.0})
    monkeypatch.setitem(ALIASES, "Halve", halve)
    monkeypatch.setitem(ALIASES, "Flip", flip)
    prompt = {
        "1": {"class_type": "Halve", "inputs": {"x": "7", "b": 5, "upload": "image"}},
        "2": {"class_type": "Flip", "inputs": {"value": [1, 0], "sign": "enable"}},
    }
    flow = from_prompt(prompt, toys.registry)
    assert flow.nodes == {
        "1": Node("Divide", {"a": 7, "b": 2}),
        "2": Node("Scale", {"value": Link("1", "remainder"), "sign": "minus", "factor": 3.0}),
    }


@pytest.mark.parametrize(("given", "read"), [("20", 20), (20.7, 20), ("many", "many")])
def test_literals_are_coerced_as_comfyui_does(toys, given, read):
    flow = from_prompt({"1": {"class_type": "Add", "inputs": {"a": given}}}, toys.registry)
    assert flow.nodes["1"].inputs == {"a": read}


def test_unknown_classes_are_kept_whole(toys):
    inputs = {"a": ["1", 3], "b": {"__value__": [1, 2]}}
    flow = from_prompt({"1": {"class_type": "Pack", "inputs": inputs}}, toys.registry)
    assert flow.nodes["1"] == Node("Pack", {"a": Link("1", "3"), "b": [1, 2]})


def test_every_alias_fits_a_built_in_node():
    registry = built_in_nodes()
    for name, alias in ALIASES.items():
        known = comfy_class(name, registry)
        assert known, name
        used = {*alias.renamed.values(), *alias.fixed, *alias.absent, *alias.values}
        assert used | alias.defaults.keys() <= known.definition.inputs.keys(), name
