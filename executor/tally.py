"""Running totals of what a queue has done."""

import bisect
from collections import Counter
from dataclasses import dataclass, field

BOUNDS = (0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800, float("inf"))


@dataclass
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    """How many were within each of `BOUNDS` seconds, but not within the one before."""
    total: float = 0

    def add(self, seconds: float) -> None:
        self.counts[bisect.bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds


@dataclass
class Tally:
    jobs: Counter[str] = field(default_factory=Counter)
    """By the state in which they ended."""
    nodes: Counter[str] = field(default_factory=Counter)
    """Those that `ran` and those `cached`."""
    crashes: int = 0
    waiting: Durations = field(default_factory=Durations)
    running: Durations = field(default_factory=Durations)
