"""The context of nodes that run networks."""

from typing import TYPE_CHECKING, Protocol

import graph

if TYPE_CHECKING:
    from diffusion.runtime.engine import Engine


class Context(graph.Context, Protocol):
    @property
    def engine(self) -> "Engine":
        """The worker's device and loaded weights, shared by its jobs."""
