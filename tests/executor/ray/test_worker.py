"""Toy nodes on a real cluster of two nodes, each with a base directory of its own."""

import ipaddress
import os
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import pytest

from benchmarks.serving.scaling import local_cluster
from executor.events import Finished, NodeStarted, Preview, Progress, Started
from executor.jobs import Job
from executor.queue import JobQueue
from executor.ray.cluster import connected
from graph import Context, SavedFile, node
from graph.definition import definition_of
from tests.toys import PATIENCE, Toys, Watcher, put, run, workflow

pytest.importorskip("ray")


@node(output=True)
def where(context: Context, value: Any = 0, until: str = "") -> None:
    while until and not Path(until).exists():
        context.progress(0, 1)
        time.sleep(0.01)
    context.show("pid", [os.getpid()])


@node(output=True)
def crash(unless: str = "") -> None:
    if not (unless and Path(unless).exists()):
        if unless:
            Path(unless).touch()
        os._exit(1)


@node(output=True)
def write_directly(context: Context) -> None:
    put(context.folders.directory("output"), "toy_00001_.txt", "direct")
    context.show("files", [SavedFile("toy_00001_.txt", "", "output")])


def environment_at(base):
    environment = Toys().environment(base)
    extra = {each.name: each for each in map(definition_of, (where, crash, write_directly))}
    return replace(environment, registry={**environment.registry, **extra})


def on_node(share):
    return environment_at(os.environ["SFUMATO_WORKER_DIRECTORY"])


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    bases = [tmp_path_factory.mktemp(name) for name in ("server", "first", "second")]
    for base in bases:
        for name in "ab":
            put(base, f"models/checkpoints/{name}.ckpt", "family")
    return bases


@pytest.fixture(scope="module")
def cluster(bases):
    with local_cluster(bases[1:]) as address, connected(address, 0):
        from executor.ray.worker import RayWorker

        environment = environment_at(bases[0])
        with closing(RayWorker(on_node, environment.registry, environment.folders)) as pool:
            yield pool


@pytest.fixture
def pool(cluster):
    deadline = time.monotonic() + PATIENCE
    while cluster.ready < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return cluster


@pytest.fixture
def heard():
    return Watcher()


@pytest.fixture
def queue(pool, heard):
    with closing(JobQueue(pool, heard)) as queue:
        yield queue


def pid(outcome):
    return outcome.shown["out"]["pid"][0]


def test_ray_listens_on_loopback_only_and_has_no_dashboard(pool):
    family = psutil.Process().children(recursive=True)
    sockets = [each for child in family for each in child.net_connections()]
    ends = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert ends and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in ends)
    assert not any("dashboard.py" in " ".join(child.cmdline()) for child in family)


def test_files_travel_both_ways_and_the_cache_follows_the_servers_copies(pool, bases):
    flow = workflow(read=("Read", {"file": "a.txt"}), out=("Write", {"value": "@read.string"}))

    def saved():
        (file,) = run(pool, flow).files
        return bases[0] / "output" / file.filename

    put(bases[0], "input/a.txt", "one")
    first = saved()
    assert (first.read_text(), saved()) == ("one", first)
    put(bases[0], "input/a.txt", "another")
    second = saved()
    assert second.read_text() == "another"
    second.unlink()
    assert saved().read_text() == "another"
    assert not any((base / "output").exists() for base in bases[1:])

    (direct,) = run(pool, workflow(out=("WriteDirectly", {}))).files
    assert (bases[0] / "output" / direct.filename).read_text() == "direct"
    assert first.read_text() == "one"
    (bases[0] / "input/a.txt").unlink()
    assert "There is no file 'a.txt'" in run(pool, flow).failure.message


def test_jobs_go_to_the_worker_that_has_their_model(pool):
    def place(name, value):
        load = ("LoadNet", {"file": f"{name}.ckpt"})
        return pid(run(pool, workflow(load=load, out=("Where", {"value": value}))))

    a, b = place("a", 0), place("b", 0)
    assert a != b
    assert [place(name, value) for value, name in enumerate("bbaab")] == [b, b, a, a, b]


def test_progress_previews_and_cancelling_cross_over(queue, heard, tmp_path):
    heard.wants_previews = lambda job: True
    last = ("Where", {"value": "@work.int", "until": str(tmp_path / "never")})
    job = queue.submit(Job(workflow(work=("Work", {}), out=last)))
    heard.await_count(Progress, 3)
    queue.cancel([job.id])
    heard.await_count(Finished, 1)
    assert heard.events(Progress)[:2] == [Progress("work", 1, 2), Progress("work", 2, 2)]
    assert heard.events(Preview)[0].render().getpixel((0, 0)) == (255, 0, 0)
    outcome = queue.history.get(job.id).outcome
    assert (outcome.state, outcome.failure.node) == ("cancelled", "out")


def test_one_clients_jobs_use_both_workers_and_are_heard_in_turn(queue, heard, tmp_path):
    gate = tmp_path / "gate"
    slow = queue.submit(Job(workflow(out=("Where", {"until": str(gate)})), client="me"))
    heard.await_count(NodeStarted, 1)
    quick = queue.submit(Job(workflow(out=("Where", {"value": "quick"})), client="me"))
    deadline = time.monotonic() + PATIENCE
    while not queue.history.get(quick.id):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    gate.touch()
    heard.await_count(Finished, 2)
    assert len({pid(event.outcome) for event in heard.events(Finished)}) == 2
    marks = [job for job, event in heard.heard if isinstance(event, Started | Finished)]
    assert marks == [slow, slow, quick, quick]


def test_a_dead_workers_job_runs_elsewhere_and_one_that_always_kills_fails(queue, heard, tmp_path):
    once = queue.submit(Job(workflow(out=("Crash", {"unless": str(tmp_path / "done")}))))
    heard.await_count(Finished, 1)
    assert queue.history.get(once.id).outcome.state == "succeeded"
    always = queue.submit(Job(workflow(out=("Crash", {}))))
    heard.await_count(Finished, 2)
    assert "worker died each of the 3 times" in queue.history.get(always.id).outcome.failure.message
    assert (queue.tally.crashes, len(heard.events(Started))) == (4, 2)
