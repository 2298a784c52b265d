import pytest

from executor.ray.cluster import Share, divide

SMALL, LARGE = {"CPU": 3.0}, {"CPU": 32.0, "GPU": 4.0}


@pytest.mark.parametrize(
    ("machines", "workers", "use_gpus", "expected"),
    [
        ([SMALL, LARGE, LARGE], None, True, (8, Share(1, 8, 0.25))),
        ([LARGE], 2, True, (2, Share(1, 8, 0.5))),
        ([LARGE], 2, False, (2, Share(0, 16, 0.5))),
        ([SMALL, SMALL, {}], None, True, (2, Share(0, 3, 1))),
        ([SMALL, SMALL], 3, True, (3, Share(0, 1, 1 / 3))),
    ],
)
def test_each_worker_gets_a_gpu_or_cores_that_fit(machines, workers, use_gpus, expected):
    assert divide(machines, workers, use_gpus) == expected


@pytest.mark.parametrize(("machine", "words"), [(LARGE, "--workers 4"), (SMALL, "has 3")])
def test_too_many_workers_are_refused(machine, words):
    with pytest.raises(ValueError, match=words):
        divide([machine], 5, True)
