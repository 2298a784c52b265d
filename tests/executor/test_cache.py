from dataclasses import dataclass

import numpy as np
import pytest
import torch

from executor.cache import Result, ResultCache
from executor.sizes import size_of

MEGABYTE = 10**6


@dataclass(slots=True)
class Box:
    content: object


def fill(cache, key, size):
    cache.obtain(key, lambda: Result([[bytes(size)]], {}, []), lambda: None)


def test_the_result_used_longest_ago_goes_first_and_a_giant_evicts_nothing():
    cache = ResultCache(int(2.5 * MEGABYTE))
    fill(cache, b"a", MEGABYTE)
    fill(cache, b"b", MEGABYTE)
    cache.get(b"a")
    fill(cache, b"c", MEGABYTE)
    fill(cache, b"d", 3 * MEGABYTE)
    assert [key for key in (b"a", b"b", b"c", b"d") if cache.get(key)] == [b"a", b"c"]


@pytest.mark.parametrize("zeros", [torch.zeros, lambda count: np.zeros(count, np.float32)])
def test_sizes_see_through_containers_views_and_cycles(zeros):
    whole = zeros(MEGABYTE // 4)
    loop = [whole, whole]
    loop.append(loop)
    for value in (whole, whole[:1], {"a": (Box(whole),)}, loop):
        assert size_of(value) == pytest.approx(MEGABYTE, rel=0.01)
