import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from diffusion.runtime import batcher as batcher_module
from diffusion.runtime.batcher import Batcher
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.runtime.steps import Program, Step, run_eagerly
from diffusion.runtime.streams import Streams


def advance(x, scalars, fixed):
    return x * scalars + fixed[0]["offset"]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """Batches then depend on who is enrolled, and not on how busy this machine is."""
    monkeypatch.setattr(batcher_module, "PATIENCE", 60)


def run_jobs(jobs, run=run_eagerly):
    """Each job is (size, steps). Returns each one's future, and the jobs in each batch."""
    batches = []

    def counted(steps):
        result = run(steps)
        batches.append(len(steps))
        return result

    def job(number, size, steps):
        program = Program(advance, (1, size), [{"offset": torch.full((1, 1), float(number))}])
        x = torch.ones(1, size)
        with batcher.enrolled() as run_step:
            together.wait()
            for count in range(steps):
                x = run_step(Step(program, x, (count + 2.0,)))
        return x[0, 0].item()

    together = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(1) as device, ThreadPoolExecutor(len(jobs)) as threads:
        batcher = Batcher(device, Streams(), counted)
        futures = [threads.submit(job, number, *each) for number, each in enumerate(jobs)]
    return futures, batches


def test_jobs_share_batches_until_each_ends():
    futures, batches = run_jobs([(4, 1), (4, 3), (4, 2)])
    assert [future.result() for future in futures] == [2, ((2 + 1) * 3 + 1) * 4 + 1, 4 * 3 + 2]
    assert batches == [3, 2, 1]


def test_other_shapes_run_apart():
    _, batches = run_jobs([(4, 1), (5, 1), (4, 1)])
    assert sorted(batches) == [1, 2]


def test_jobs_beyond_a_full_batch_wait_until_an_older_one_ends():
    seen = []

    def watched(steps):
        seen.append({step.program for step in steps})
        return run_eagerly(steps)

    _, batches = run_jobs([(batcher_module.BATCH_VALUES // 2, 2)] * 5, watched)
    assert batches == [2, 2, 2, 2, 1, 1]
    assert seen[0] == seen[1] != seen[2] == seen[3]


def test_a_batch_that_does_not_fit_is_split_and_not_tried_again():
    refused = []

    def cramped(steps):
        if len(steps) > 2:
            refused.append(len(steps))
            raise OutOfMemoryError
        return run_eagerly(steps)

    futures, batches = run_jobs([(4, 2)] * 4, cramped)
    assert [future.result() for future in futures] == [6, 10, 14, 18]
    assert (refused, batches) == ([4], [1, 1, 1, 1, 2, 2])


def test_a_failure_reaches_only_its_own_batch():
    def fussy(steps):
        if steps[0].x.shape[1] == 5:
            raise ValueError("odd")
        return run_eagerly(steps)

    (good, bad), _ = run_jobs([(4, 2), (5, 2)], fussy)
    assert good.result() == 6
    with pytest.raises(ValueError, match="odd"):
        bad.result()
