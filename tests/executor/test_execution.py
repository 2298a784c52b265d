import json
import random
import weakref
from dataclasses import replace

import pytest

from executor.events import NodeFinished, Preview, Progress, Warned
from executor.jobs import Job
from executor.worker import LocalWorker
from graph import Context, node
from graph.definition import definition_of
from tests.toys import Net, Recorder, put, run, workflow


@pytest.fixture
def worker(toys, tmp_path):
    return LocalWorker(toys.environment(tmp_path))


def chain(second=1):
    return workflow(
        a=("Add", {"a": 1}),
        b=("Add", {"a": "@a.int", "b": second}),
        unused=("Add", {"a": 99}),
        out=("Show", {"value": "@b.int"}),
    )


def test_only_what_changed_runs(worker):
    assert list(run(worker, chain()).seconds) == ["a", "b", "out"]
    assert worker.would_run(Job(chain(5))) == ["b", "out"]
    changed = run(worker, chain(5))
    assert (list(changed.seconds), changed.cached) == (["b", "out"], ["a"])
    heard = Recorder()
    again = run(worker, chain(), heard)
    assert (again.seconds, again.shown) == ({}, {"out": {"values": [3]}})
    assert heard.events(NodeFinished) == [NodeFinished("out", {"values": [3]}, None)]


def test_equal_work_is_shared_under_any_ids_and_spelling(worker, toys):
    run(worker, chain())
    twins = workflow(
        x=("Add", {"b": 1.0, "a": 1}),
        y=("Add", {"a": 7}),
        z=("Add", {"a": 7}),
        one=("Show", {"value": "@x.int"}),
        two=("Write", {"value": "@y.int"}),
        three=("Show", {"value": "@z.int"}),
    )
    assert run(worker, twins).shown["three"] == {"values": [8]}
    assert toys.calls == [("add", 1, 1), ("add", 2, 1), ("add", 7, 1)]


def test_other_conditions_give_other_keys(worker):
    run(worker, chain())
    worker.environment = replace(worker.environment, conditions={"precision": "fp16"})
    assert not run(worker, chain()).cached


def test_a_changed_input_is_read_and_a_deleted_output_written_again(worker, tmp_path):
    flow = workflow(a=("Read", {"file": "a.txt"}), out=("Write", {"value": "@a.string"}))

    def written():
        return run(worker, flow).files[0].path(worker.environment.folders)

    put(tmp_path, "input/a.txt", "one")
    first = written()
    assert written() == first
    first.unlink()
    assert written().read_text() == "one"
    put(tmp_path, "input/a.txt", "other")
    assert written().read_text() == "other"
    (tmp_path / "input/a.txt").unlink()
    assert "no file 'a.txt'" in str(run(worker, flow).failure)


def test_a_fingerprint_is_part_of_the_key(worker, toys):
    world = ["old"]

    @node(fingerprint=lambda index, folders: world[index])
    def peek(index: int = 0) -> str:
        return world[index]

    toys.registry["Peek"] = definition_of(peek)
    flow = workflow(a=("Peek", {}), out=("Show", {"value": "@a.string"}))
    run(worker, flow)
    world[0] = "new"
    assert run(worker, flow).shown == {"out": {"values": ["new"]}}
    assert run(worker, flow.with_inputs({"a.index": 5})).failure.node == "a"


@pytest.mark.parametrize(("stop", "sums", "total"), [(4, [0, 2, 3, 4], 9), (0, None, 0)])
def test_nodes_map_over_lists_and_repeat_the_last_of_a_short_one(worker, stop, sums, total):
    flow = workflow(
        long=("Count", {"stop": stop}),
        short=("Count", {"stop": 2}),
        sums=("Add", {"a": "@long.int", "b": "@short.int"}),
        total=("Total", {"values": "@sums.int"}),
        each=("Show", {"value": "@sums.int"}),
        all=("Show", {"value": "@total.int"}),
    )
    shown = run(worker, flow).shown
    assert shown.get("each", {}).get("values") == sums
    assert shown["all"] == {"values": [total]}


def test_a_lazy_input_runs_only_if_called_and_may_be_a_list(worker):
    flow = workflow(
        many=("Count", {"stop": 3}),
        broken=("Divide", {"a": 1, "b": 0}),
        pick=("Pick", {"first": "@many.int", "second": "@broken.quotient"}),
        out=("Show", {"value": "@pick.value"}),
    )
    outcome = run(worker, flow)
    assert list(outcome.seconds) == ["many", "pick", "out"]
    assert outcome.shown["out"] == {"values": [0, 1, 2]}


def test_a_failure_names_its_node_and_spoils_nothing(worker):
    flow = workflow(
        a=("Add", {"a": -1}),
        d=("Divide", {"a": 1, "b": "@a.int"}),
        out=("Show", {"value": "@d.quotient"}),
    )
    failure = run(worker, flow).failure
    assert str(failure).startswith("Node 'd' (Divide): ZeroDivisionError")
    assert failure.inputs == {"a": "1", "b": "0"}
    assert run(worker, chain()).state == "succeeded"


def test_a_linked_number_keeps_to_its_bounds(worker):
    flow = chain().with_inputs({"a.a": 5000})
    flow = flow.with_inputs({"b.b": flow.nodes["b"].inputs["a"]})
    assert "Input b: 5001 is too large" in run(worker, flow).failure.message


def test_progress_is_heard_and_warnings_are_repeated_from_the_cache(worker):
    flow = workflow(a=("Work", {"warning": "Mind."}), out=("Show", {"value": "@a.int"}))
    flow = replace(flow, notes={"out": "Roughly."})
    first, second = Recorder(), Recorder()
    for heard in (first, second):
        assert run(worker, flow, heard).warnings == [("out", "Roughly."), ("a", "Mind.")]
        assert heard.events(Warned) == [Warned("out", "Roughly."), Warned("a", "Mind.")]
    assert first.events(Progress) == [Progress("a", 1, 2), Progress("a", 2, 2)]
    assert not first.events(Preview) and not second.events(Progress)


def test_a_context_has_the_services_and_the_workflow(toys, tmp_path):
    @node
    def ask(context: Context) -> str:
        return context.engine + json.loads(context.metadata["sfumato"])["nodes"]["a"]["type"]

    toys.registry["Ask"] = definition_of(ask)
    worker = LocalWorker(toys.environment(tmp_path, services={"engine": "V8"}))
    assert run(worker, workflow(a=("Ask", {})), targets=["a"]).values == {"a.string": ["V8Ask"]}


def test_a_value_is_freed_after_its_last_reader(toys, tmp_path):
    made = []

    @node
    def grow(net: Net | None = None) -> Net:
        value = Net(sum(reference() is not None for reference in made))
        made.append(weakref.ref(value))
        return value

    toys.registry["Grow"] = definition_of(grow)
    nodes = {f"n{i}": ("Grow", {"net": f"@n{i - 1}.net"} if i else {}) for i in range(6)}
    worker = LocalWorker(toys.environment(tmp_path, cache_bytes=0))
    assert run(worker, workflow(**nodes), targets=["n5"]).values == {"n5.net": ["1"]}


def test_ten_thousand_nodes_in_a_chain_of_eager_and_lazy_links(worker):
    nodes = {"n0": ("Add", {})}
    for i in range(1, 10_000):
        link = f"@n{i - 1}.0"
        nodes[f"n{i}"] = ("Add", {"a": link}) if i % 2 else ("Pick", {"first": link, "second": 0})
    assert run(worker, workflow(**nodes), targets=["n9999"]).values == {"n9999.int": [5001]}


def evaluate(nodes, value):
    """What a link or literal is worth, by plain recursion."""
    if not isinstance(value, str):
        return value
    key, slot = value[1:].split(".")
    kind, inputs = nodes[key]
    arguments = [evaluate(nodes, each) for each in inputs.values()]
    if kind == "Pick":
        return arguments[arguments[2] % 2]
    return sum(arguments) if kind == "Add" else divmod(arguments[0], 2)[int(slot)]


def random_node(rng, index, nodes):
    def value():
        if not index or rng.random() < 0.25:
            return rng.randrange(3)
        source = f"n{rng.randrange(index)}"
        return f"@{source}.{rng.randrange(2) if nodes[source][0] == 'Divide' else 0}"

    kind = nodes[f"n{index}"][0] if f"n{index}" in nodes else rng.choice(["Add", "Divide", "Pick"])
    names = {"Add": ["a", "b"], "Divide": ["a"], "Pick": ["first", "second", "index"]}[kind]
    return kind, {name: value() for name in names}


@pytest.mark.parametrize("budget", [0, 5_000, 20_000, 10**9])
def test_a_cached_run_always_equals_plain_evaluation(toys, tmp_path, budget):
    worker, rng = LocalWorker(toys.environment(tmp_path, cache_bytes=budget)), random.Random(budget)
    for _ in range(15):
        nodes = {}
        for index in range(9):
            nodes[f"n{index}"] = random_node(rng, index, nodes)
        for _ in range(15):
            index = rng.randrange(9)
            nodes[f"n{index}"] = random_node(rng, index, nodes)
            links = {f"out{i}": f"@n{i}.0" for i in rng.sample(range(9), 2)}
            shows = {key: ("Show", {"value": link}) for key, link in links.items()}
            expected = {key: {"values": [evaluate(nodes, link)]} for key, link in links.items()}
            assert run(worker, workflow(**nodes, **shows)).shown == expected
            assert worker.cache.used_bytes <= budget
