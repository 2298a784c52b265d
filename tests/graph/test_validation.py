import numpy as np
import pytest

from graph.problems import suggest
from graph.validation import MAX_PROBLEMS, validate
from tests.toys import put, workflow


@pytest.fixture
def check(toys, tmp_path):
    folders = toys.environment(tmp_path).folders
    return lambda **nodes: validate(workflow(**nodes), toys.registry, folders)


def test_every_problem_is_reported_at_once_with_its_place_and_cure(check, tmp_path):
    put(tmp_path, "input/house.png", "")
    plan = check(
        a=("Add", {"a": "five", "b": 1001, "bb": 1}),
        b=("Scale", {"factor": "@a.int", "sign": "minsu"}),
        c=("Read", {"file": "huose.png"}),
        d=("Add", {"a": "@c.string", "b": "@b.flaot"}),
        e=("Join", {"net": 3, "other": "@gone.net"}),
        f=("Pick", {"first": "@d.int", "second": "@e.net"}),
        g=("Shwo", {}),
        out=("Show", {"value": "@f.value"}),
    )
    expected = {
        ("g", None, "unknown_node"): "Did you mean 'Show'",
        ("a", "bb", "unknown_input"): "Did you mean 'b'",
        ("a", "a", "wrong_type"): "Expected a whole number, not 'five'",
        ("a", "b", "too_large"): "Use 1000 or less",
        ("b", "value", "missing_input"): "Give it a value",
        ("b", "sign", "not_a_choice"): "Did you mean 'minus'",
        ("c", "file", "missing_file"): f"{tmp_path / 'input'}. Did you mean 'house.png'",
        ("d", "a", "wrong_link_type"): "Expected INT, but c.string gives STRING",
        ("d", "b", "bad_link"): "Did you mean 'float'",
        ("e", "net", "wrong_type"): "Expected a link from a NET output",
        ("e", "other", "bad_link"): "no node 'gone'",
    }
    found = {(each.node, each.input, each.code): each.message for each in plan.problems}
    assert found.keys() == expected.keys()
    for place, words in expected.items():
        assert words in found[place]
    assert (plan.targets, plan.steps, plan.blocked) == ([], {}, ["out"])


@pytest.mark.parametrize("value", [True, 1.5, None, [1], float("nan"), "1"])
def test_a_whole_number_is_nothing_else(check, value):
    (problem,) = check(a=("Add", {"a": value}), out=("Show", {"value": "@a.int"})).problems
    assert problem.code == "wrong_type"


def test_defaults_are_filled_and_numbers_normalised(check):
    plan = check(a=("Scale", {"value": 7}), out=("Show", {"value": "@a.0"}))
    assert repr(plan.steps["a"].values) == "{'value': 7.0, 'factor': 1.0, 'sign': 'plus'}"


def test_a_sound_output_survives_a_faulty_one_and_loose_nodes_are_ignored(check):
    plan = check(
        good=("Show", {"value": 1}),
        broken=("Divide", {}),
        bad=("Show", {"value": "@broken.quotient"}),
        loose=("Divide", {}),
    )
    assert [problem.node for problem in plan.problems] == ["broken"]
    assert (plan.targets, list(plan.steps)) == (["good"], ["good"])
    assert plan.blocked_by("broken") == ["bad"]


def test_a_cycle_names_its_nodes_and_hides_no_other_problem(check):
    plan = check(
        a=("Add", {"a": "@b.int"}),
        b=("Add", {"a": "@a.int", "b": 9999}),
        me=("Add", {"a": "@me.int", "b": "@a.int"}),
        out=("Show", {"value": "@me.int"}),
    )
    assert [problem.code for problem in plan.problems] == ["cycle", "cycle", "too_large"]
    assert "through 'a', 'b'." in plan.problems[0].message
    assert not plan.targets


def test_a_workflow_needs_an_output(check):
    assert [problem.code for problem in check(a=("Add", {})).problems] == ["no_outputs"]


def test_a_file_cannot_come_by_a_link_or_from_outside(check, tmp_path):
    put(tmp_path, "secret", "")
    plan = check(
        a=("Read", {"file": "..\\secret"}),
        b=("Read", {"file": "@a.string"}),
        out=("Show", {"value": "@b.string"}),
    )
    assert [problem.code for problem in plan.problems] == ["missing_file", "bad_link"]
    assert "outside its folder" in plan.problems[0].message


def test_families_that_meet_must_agree_however_far_they_travelled(check, toys, tmp_path):
    put(tmp_path, "models/checkpoints/big.ckpt", "SDXL")
    control = put(tmp_path, "models/checkpoints/edges.ckpt", "SD1")
    nodes = {
        "a": ("LoadNet", {"file": "big.ckpt"}),
        "b": ("LoadNet", {"file": "edges.ckpt"}),
        "passed": ("Join", {"net": "@a.net"}),
        "both": ("Join", {"net": "@passed.net", "other": "@b.net"}),
        "either": ("Pick", {"first": "@a.net", "second": "@b.net"}),
        "out": ("Show", {"value": "@both.net"}),
        "out2": ("Show", {"value": "@either.value"}),
    }
    (problem,) = check(**nodes).problems
    assert str(problem).startswith("Node 'both' (Join): big.ckpt is SDXL, but edges.ckpt is SD1.")
    check(**nodes)
    assert len(toys.calls) == 2, "each header is read once"
    control.write_text("SDXL")
    assert not check(**nodes).problems
    control.write_text("")
    assert [each.message for each in check(**nodes).problems] == ["edges.ckpt is empty."]


def test_without_folders_no_file_is_needed(toys):
    flow = workflow(a=("LoadNet", {"file": "absent.ckpt"}), out=("Show", {"value": "@a.net"}))
    assert not validate(flow, toys.registry, None).problems


def test_the_report_is_bounded(check):
    plan = check(**{f"n{index}": ("Nope", {}) for index in range(3 * MAX_PROBLEMS)})
    assert len(plan.problems) == MAX_PROBLEMS + 1


@pytest.mark.parametrize("value", [np.zeros(5000), [np.zeros(5000)]])
def test_an_object_that_no_cache_key_could_cover_is_refused(toys, value):
    flow = workflow(out=("Show", {})).with_inputs({"out.value": value})
    (problem,) = validate(flow, toys.registry, None).problems
    assert (problem.code, problem.input) == ("wrong_type", "value")


def test_the_nearest_of_thousands_of_names_is_suggested():
    names = [f"styles/ink_{number}.safetensors" for number in range(5000)]
    assert suggest("ink-4321.safetensors", names).startswith(f" Did you mean {names[4321]!r}")
