"""Static buffers and capture keys, with a recorder that replays as a graph does."""

import random
from dataclasses import dataclass

import pytest
import torch

from diffusion.runtime.graphs import GraphCache
from diffusion.runtime.steps import Program, Step, run_eagerly


def record(function):
    """Reads the same input memory and overwrites the same output at each replay."""
    result = function()
    return lambda: result.copy_(function())


@dataclass(frozen=True)
class Toy:
    power: int = 1

    def __call__(self, x, scalars, fixed):
        text = fixed[0]["text"].unflatten(0, (len(x), -1)).sum((1, 2))
        return x**self.power * scalars[:, :1] + text[:, None] + scalars[:, 1:]


def program(pictures=1, size=3, conditions=2, power=1):
    return Program(Toy(power), (pictures, size), [{"text": torch.randn(pictures * conditions, 5)}])


def step(program):
    return Step(program, torch.randn(program.shape), (random.random(), random.random()))


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


def test_jobs_that_come_and_go_always_get_their_own_result():
    graphs = GraphCache(record)
    programs = [program(pictures) for pictures in (1, 1, 1, 2, 2, 3)]
    kept = []
    for _ in range(200):
        steps = [step(each) for each in random.sample(programs, random.randint(1, 3))]
        kept.append((graphs.run(steps), torch.cat([run_eagerly([each]) for each in steps])))
    for actual, expected in kept:
        torch.testing.assert_close(actual, expected)
    assert graphs.captures == 7, "one for each count of pictures"


def test_values_share_a_capture_and_structures_do_not():
    graphs = GraphCache(record)
    for _ in range(3):
        graphs.run([step(program())])
    assert graphs.captures == 1
    for other in (program(size=4), program(conditions=3), program(power=2), program(pictures=2)):
        graphs.run([step(other)])
    assert graphs.captures == 5


def test_the_longest_unused_graph_is_dropped():
    graphs = GraphCache(record, capacity=2)
    captures = []
    for size in (1, 2, 1, 3, 1, 2):
        graphs.run([step(program(size=size))])
        captures.append(graphs.captures)
    assert captures == [1, 2, 2, 3, 3, 4]
