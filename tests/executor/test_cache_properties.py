"""Whatever happened before and whatever runs beside it, a cached run equals a fresh one."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from executor import cache
from executor.worker import LocalWorker
from tests.toys import put, run, workflow


def random_node(rng, earlier):
    """Values come from a small range, so that different workflows share much of their work."""

    def number():
        return f"@{rng.choice(earlier)}.0" if earlier and rng.random() < 0.7 else rng.randint(0, 3)

    return rng.choice(
        [
            ("Add", {"a": number(), "b": number()}),
            ("Divide", {"a": number(), "b": rng.choice([0, 2, 2, 2, 3])}),
            ("Count", {"stop": rng.randint(1, 3)}),
            ("Total", {"values": number()}),
            ("Pick", {"first": number(), "second": number(), "index": number()}),
            ("Work", {"steps": rng.randint(1, 2), "warning": rng.choice(["", "Mind."])}),
        ]
    )


def with_outputs(nodes, rng):
    return workflow(
        **nodes,
        read=("Read", {"file": rng.choice(["a.txt", "b.txt"])}),
        text=("Write", {"value": "@read.string"}),
        shown=("Show", {"value": f"@{rng.choice(list(nodes))}.0"}),
        written=("Write", {"value": f"@{list(nodes)[-1]}.0"}),
    )


def what_a_user_gets(worker, flow):
    outcome, folders = run(worker, flow), worker.environment.folders
    if outcome.failure:
        return outcome.failure.exception_type
    return {
        node: [file.path(folders).read_text() for file in shown.get("files", ())] or shown
        for node, shown in outcome.shown.items()
    }


@pytest.mark.parametrize("seed", range(6))
def test_through_edits_changed_files_failures_and_evictions(toys, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(cache, "SMALL_BUDGET_BYTES", [20_000, 2**24][seed % 2])
    cached = LocalWorker(toys.environment(tmp_path, cache_bytes=[0, 8000, 2**30][seed % 3]))
    nodes = {}
    for name in "abcdefgh":
        nodes[name] = random_node(rng, list(nodes))
    for name in "ab":
        put(tmp_path, f"input/{name}.txt", name)
    with ThreadPoolExecutor(3) as threads:
        for turn in range(40):
            place = rng.randrange(len(nodes))
            nodes[list(nodes)[place]] = random_node(rng, list(nodes)[:place])
            if rng.random() < 0.3:
                put(tmp_path, f"input/{rng.choice('ab')}.txt", "x" * (turn + 2))
            for path in sorted(tmp_path.glob("output/*"))[-10:]:
                if rng.random() < 0.2:
                    path.unlink() if rng.random() < 0.5 else path.write_text("Spoiled by hand." * 9)
            flows = [with_outputs(nodes, rng) for _ in range(3)]
            results = list(threads.map(what_a_user_gets, [cached] * 3, flows))
            fresh = [what_a_user_gets(LocalWorker(cached.environment), flow) for flow in flows]
            assert results == fresh
            assert cached.cache.used_bytes <= min(
                cached.cache.budget_bytes, cache.SMALL_BUDGET_BYTES
            )
