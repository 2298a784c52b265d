"""What the routes work with."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import web

from executor.environment import Environment
from executor.queue import JobQueue
from web.sockets import Hub


@dataclass(frozen=True)
class Backend:
    environment: Environment
    queue: JobQueue
    hub: Hub
    numbers: Iterator[int]
    """Gives each job its place in the queue."""


def numbers_after(queue: JobQueue) -> Iterator[int]:
    """New jobs go behind those from before a restart. A huge number is a client's own choice."""
    numbers = [abs(job.priority) for jobs in queue.snapshot() for job in jobs]
    return itertools.count(int(max((each for each in numbers if each < 2**32), default=-1)) + 1)


BACKEND = web.AppKey("backend", Backend)
