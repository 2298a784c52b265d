"""What the routes work with."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from aiohttp import web

from executor.environment import Environment
from executor.queue import JobQueue
from web.sockets import Hub


@dataclass(frozen=True)
class Backend:
    environment: Environment
    queue: JobQueue
    hub: Hub
    numbers: Iterator[int] = field(default_factory=itertools.count)
    """Gives each job its place in the queue."""


BACKEND = web.AppKey("backend", Backend)
