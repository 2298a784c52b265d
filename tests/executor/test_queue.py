import itertools
import json

import numpy as np
import pytest

from executor.events import Finished, NodeStarted, Progress, Queued, Started
from executor.jobs import Job
from executor.queue import JobQueue, QueueFullError
from executor.worker import LocalWorker
from graph import Context, node
from graph.definition import definition_of
from tests.toys import Watcher, workflow


@pytest.fixture
def heard():
    return Watcher()


@pytest.fixture
def start(toys, tmp_path, heard):
    queues = []

    def start(concurrency=1, **options):
        worker = LocalWorker(toys.environment(tmp_path, concurrency=concurrency))
        queues.append(JobQueue(worker, heard, **options))
        return queues[-1]

    yield start
    queues[0].close()


def waiting_job(name, value=0, **fields):
    flow = workflow(wait=("Wait", {"value": value}), out=("Show", {"value": "@wait.int"}))
    return Job(flow, id=name, **fields)


def states(queue):
    return {record.job.id: record.outcome.state for record in queue.history.records()}


def test_the_lowest_priority_runs_first_and_an_id_runs_once(start, toys, heard):
    queue = start()
    first = queue.submit(waiting_job("first"))
    toys.await_arrival()
    for name, priority in [("c", 2), ("d", 2), ("b", -1)]:
        queue.submit(waiting_job(name, priority=priority))
    assert queue.submit(waiting_job("first")) is first
    toys.gate.set()
    heard.await_count(Finished, 4)
    assert list(states(queue)) == ["first", "b", "c", "d"]
    assert len(queue) == 0


def test_cancelling_touches_only_the_named_jobs(start, toys, heard):
    queue = start()
    for value, name in enumerate("abc"):
        queue.submit(waiting_job(name, value))
    toys.await_arrival()
    queue.cancel(["b", "a", "unknown"])
    toys.await_arrival()
    queue.cancel(["a"])
    toys.gate.set()
    heard.await_count(Finished, 3)
    assert states(queue) == {"a": "cancelled", "b": "cancelled", "c": "succeeded"}
    assert queue.history.get("a").outcome.failure.node == "wait"


def test_jobs_that_need_one_key_at_once_compute_it_once(start, toys, heard):
    queue = start(4)
    for name in "abcd":
        queue.submit(waiting_job(name))
    heard.await_count(NodeStarted, 4)
    toys.gate.set()
    heard.await_count(Finished, 4)
    assert toys.calls == [("wait", 0)]
    assert set(states(queue).values()) == {"succeeded"}


def test_a_job_takes_over_from_a_cancelled_one(start, toys, heard):
    queue = start(2)
    queue.submit(waiting_job("owner"))
    toys.await_arrival()
    queue.submit(waiting_job("heir"))
    heard.await_count(NodeStarted, 2)
    queue.cancel(["owner"])
    toys.await_arrival()
    toys.gate.set()
    heard.await_count(Finished, 2)
    assert states(queue) == {"owner": "cancelled", "heir": "succeeded"}


def test_clients_run_side_by_side_but_each_ones_jobs_in_turn(start, toys, heard):
    queue = start(4)
    for value in range(40):
        queue.submit(waiting_job(str(value), value, client="ab"[value // 20]))
    toys.await_arrival()
    toys.await_arrival()
    assert len(heard.events(Started)) == 2
    toys.gate.set()
    heard.await_count(Finished, 40)
    ids = [job.id for job, event in heard.heard if job.client == "a" and type(event) is not Queued]
    assert [int(key) for key, _ in itertools.groupby(ids)] == list(range(20))


def test_a_full_queue_refuses_and_closing_leaves_the_rest_unfinished(start, toys):
    queue = start(max_waiting=1)
    queue.submit(waiting_job("running"))
    toys.await_arrival()
    queue.submit(waiting_job("waiting"))
    with pytest.raises(QueueFullError):
        queue.submit(waiting_job("late"))
    queue.close()
    kept = [(each.job.id, each.starts) for each in queue.history.unfinished()]
    assert (kept, states(queue)) == ([("running", 0), ("waiting", 0)], {})


def test_whatever_a_node_reports_can_be_stored_and_sent(start, toys, heard):
    @node(output=True)
    def careless(context: Context) -> None:
        context.progress(np.int64(1), np.int64(2))
        context.warn(KeyError("odd"))

    toys.registry["Careless"] = definition_of(careless)
    queue = start()
    job = queue.submit(Job(workflow(one=("Careless", {}))))
    heard.await_count(Finished, 1)
    assert queue.history.get(job.id).outcome.warnings == [("one", "'odd'")]
    (progress,) = heard.events(Progress)
    assert json.dumps([progress.done, progress.total]) == "[1, 2]"
