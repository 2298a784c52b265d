import errno
import json
import os
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from executor import history as history_module
from executor.events import Finished, Started
from executor.history import History, StorageError
from executor.jobs import Failure, Job, Notice, Outcome
from executor.queue import JobQueue
from executor.records import Record, write_job
from executor.upkeep import prune
from executor.worker import LocalWorker, WorkerDied
from graph import SavedFile
from graph.workflow import Workflow
from tests.toys import Watcher, put, run, workflow

FILE = SavedFile("a.png", "", "output")
WAITING = workflow(wait=("Wait", {}), out=("Show", {"value": "@wait.int"}))


def adding(value):
    return workflow(add=("Add", {"a": value}), out=("Write", {"value": "@add.int"}))


def end(history, name, **fields):
    job = Job(adding(1), id=name, **fields)
    assert history.accept(name, write_job(job))
    history.add(Record(job, Outcome(shown={"out": {"images": [FILE]}}), 1, 2))


def names(history, *page):
    return [record.job.id for record in history.records(*page)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.sqlite"


@pytest.fixture
def worker(toys, tmp_path):
    return LocalWorker(toys.environment(tmp_path))


def test_a_record_comes_back_as_it_went_in(path):
    flow = Workflow(WAITING.nodes, {"title": "é"}, {"wait": "A note."})
    job = Job(flow, ["out"], "odd \ud800\0 id", "me", 2**70, {"a": [1]}, {"b": None})
    shown = {"out": {"images": [FILE], "values": [["a.png", "", "output"], {"file": 1}]}}
    failure = Failure("No.", "wait", "Wait", "ValueError", ["line"], {"value": "0"})
    outcome = Outcome("failed", failure, shown, [Notice("wait", "Mind.")], ["a"], {"b": 0.5})
    with closing(History(path)) as history:
        history.accept(job.id, write_job(job))
        history.add(Record(job, outcome, 1.5, 2.5))
    with closing(History(path)) as history:
        record = history.get(job.id)
    assert (vars(record.job), record.outcome, record.finished) == (vars(job), outcome, 2.5)
    assert record.outcome.files == [FILE]


def test_a_newer_schema_or_another_file_is_refused_and_left_alone(path):
    History(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="schema version 2"):
        History(path)
    path.write_text("notes " * 100)
    with pytest.raises(StorageError, match=r"jobs\.sqlite: file is not a database"):
        History(path)
    assert path.read_text() == "notes " * 100


def test_the_oldest_are_forgotten_by_count_and_size_but_no_unfinished_job(path, monkeypatch):
    history = History(path, limit=3)
    history.accept("unfinished", write_job(Job(WAITING, id="unfinished")))
    for name in "abcde":
        end(history, name, request={"padding": "x" * 200_000})
    history.settle(lambda file: path)
    assert (names(history), names(history, -2), names(history, 1, 1)) == ([*"cde"], [*"de"], ["d"])
    monkeypatch.setattr(history_module, "MAX_BYTES", 500_000)
    history.delete("e")
    end(history, "f")
    end(history, "g", request={"padding": "x" * 200_000})
    history.delete("f")
    history.settle(lambda file: path)
    assert names(history) == ["d", "g"]
    history.clear()
    assert (len(history), [each.job.id for each in history.unfinished()]) == (0, ["unfinished"])


def test_only_after_a_reboot_do_jobs_with_unsynced_files_run_again(path, monkeypatch):
    synced = []
    monkeypatch.setattr(history_module, "sync", synced.append)
    with closing(History(path)) as history:
        end(history, "settled")
        history.settle(lambda file: path.parent / file.filename)
        end(history, "fresh")
    assert synced[:2] == [path.parent / "a.png", path.parent]
    with closing(History(path)) as history:
        assert names(history) == ["settled", "fresh"]
    monkeypatch.setattr(psutil, "boot_time", time.time)
    with closing(History(path)) as history:
        assert names(history) == ["settled"]
        assert [each.job.id for each in history.unfinished()] == ["fresh"]


def test_a_full_database_refuses_new_jobs_and_keeps_endings_until_there_is_room(path):
    history, job = History(path), Job(WAITING)
    history.accept(job.id, write_job(job))
    history._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="disk is full"):
        history.accept("large", json.dumps("x" * 50_000))
    history.add(Record(job, Outcome("failed", Failure("x" * 50_000)), 1, 2))
    assert history.trouble and history.get(job.id).outcome.state == "failed"
    history._db.execute("PRAGMA max_page_count = 1000")
    history.settle(lambda file: path)
    assert (history.trouble, history.unfinished(), names(history)) == (None, [], [job.id])


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space"), "The disk is full"),
        (MemoryError(), "Out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "Out of memory"),
    ],
)
def test_a_full_disk_or_memory_fails_one_job_and_leaves_no_file(
    worker, tmp_path, monkeypatch, error, words
):
    def write_half(path, data):
        path.touch()
        raise error

    with monkeypatch.context() as patched:
        patched.setattr(type(tmp_path), "write_bytes", write_half)
        outcome = run(worker, adding(1))
    assert str(outcome.failure).startswith(f"Node 'out' (Write): {words}")
    assert (outcome.files, list((tmp_path / "output").iterdir())) == ([], [])
    assert run(worker, adding(1)).state == "succeeded"


def test_a_new_queue_carries_on_but_for_cancelled_jobs_and_killers(worker, path):
    with closing(History(path)) as history:
        for value, (name, starts) in enumerate({"new": 0, "cut": 1, "killer": 3, "off": 1}.items()):
            history.accept(name, write_job(Job(adding(value), id=name)))
            history.note_starts(name, starts)
        history.note_cancelled("off")
    heard = Watcher()
    with closing(JobQueue(worker, heard, History(path))) as queue:
        heard.await_count(Finished, 4)
        assert queue.submit(Job(WAITING, id="new")).workflow == adding(0)
    states = {job.id: event.outcome.state for job, event in heard.heard if type(event) is Finished}
    assert states == {
        "new": "succeeded",
        "cut": "succeeded",
        "killer": "failed",
        "off": "cancelled",
    }


def test_a_jobs_last_try_runs_alone_so_that_its_neighbours_are_not_blamed(toys, tmp_path):
    company = []

    class Fragile(LocalWorker):
        def run(self, job, observer, cancelled):
            if job.id == "killer":
                company.append(len(queue.running()))
                if len(company) == 2:
                    toys.gate.set()
                raise WorkerDied
            outcome = super().run(job, observer, cancelled)
            time.sleep(0.05)
            return outcome

    heard = Watcher()
    queue = JobQueue(Fragile(toys.environment(tmp_path, concurrency=3)), heard)
    queue.submit(Job(WAITING, id="neighbour"))
    toys.await_arrival()
    queue.submit(Job(WAITING, id="killer"))
    heard.await_count(Finished, 2)
    queue.close()
    assert (company, len(heard.events(Started))) == ([2, 2, 1], 2)
    assert [each.outcome.state for each in queue.history.records()] == ["succeeded", "failed"]


def test_pruning_takes_old_files_and_the_oldest_past_the_budget(tmp_path):
    outside = put(tmp_path, "output/kept", "x")
    for age, name in [(0, "new"), (10, "sub/recent"), (20, "older"), (9000, "old")]:
        os.utime(put(tmp_path, f"temp/{name}", "12345"), (0, time.time() - age))
    os.utime(outside, (0, 0))
    (tmp_path / "temp/link").symlink_to(outside.parent)
    prune(tmp_path / "temp", seconds=100, budget=100)
    assert {path.name for path in (tmp_path / "temp").iterdir()} == {"new", "sub", "older", "link"}
    prune(tmp_path / "temp", seconds=100, budget=10)
    assert not (tmp_path / "temp/older").exists()
    assert (tmp_path / "temp/sub/recent").exists() and outside.exists()
