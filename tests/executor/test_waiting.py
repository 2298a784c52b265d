import random

from executor.jobs import Job
from executor.waiting import Entry, Waiting
from graph.workflow import Workflow


def test_the_lines_agree_with_one_sorted_list():
    rng, waiting, plain = random.Random(0), Waiting(), []
    for number in range(2000):
        if plain and rng.random() < 0.48:
            waiting.remove(plain.pop(rng.choice([0, rng.randrange(len(plain))])))
        else:
            job = Job(Workflow({}), client=rng.choice([*"abcd", None]), priority=rng.randrange(4))
            waiting.add(entry := Entry(job, number, 0))
            plain = sorted([*plain, entry], key=lambda each: each.job.priority)
        busy = rng.sample("abcd", rng.randrange(5))
        assert waiting.first(busy) is next((e for e in plain if e.job.client not in busy), None)
        assert (waiting.in_order(), len(waiting)) == (plain, len(plain))
