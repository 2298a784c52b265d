"""Everything that a worker runs jobs with. The executor knows nothing of what the services are."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from graph import Folders, Registry


class Device(NamedTuple):
    name: str
    type: str
    number: int | None
    total_bytes: int
    free_bytes: int


@dataclass(frozen=True)
class Environment:
    registry: Registry
    folders: Folders
    services: Mapping[str, object] = field(default_factory=dict)
    """Further attributes of each node's context."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """What else decides a result, such as the precision. It goes in cache keys and saved files."""
    concurrency: int = 1
    """How many jobs to run at once."""
    cache_bytes: int = 2**30
    job_scope: Callable[[Callable[[], None]], AbstractContextManager[object]] = nullcontext
    """Entered around each job, on its thread, with a function that raises if it is cancelled."""
    devices: Callable[[], Sequence[Device]] = tuple
    free: Callable[[], None] = lambda: None
    """Releases the services' memory."""
    close: Callable[[], None] = lambda: None
