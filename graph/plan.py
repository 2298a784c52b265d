"""A workflow after validation: what can run, in which order, and what is wrong with the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import networkx as nx

from graph.definition import NodeDefinition
from graph.problems import Problem, WorkflowError


class Source(NamedTuple):
    node: str
    slot: int


@dataclass(frozen=True, slots=True)
class Step:
    definition: NodeDefinition
    values: Mapping[str, Any]
    """Every input without a link, in the signature's order: checked, and files as paths."""
    links: Mapping[str, Source]


@dataclass(frozen=True)
class Plan:
    steps: Mapping[str, Step]
    """What the targets need, each after its sources."""
    targets: Sequence[str]
    """The wanted nodes that no problem affects, the shallowest first."""
    blocked: Sequence[str]
    """The other wanted nodes."""
    problems: Sequence[Problem]
    dag: "nx.DiGraph[str]"

    def require_valid(self) -> Self:
        if self.problems:
            raise WorkflowError(*self.problems)
        return self

    def blocked_by(self, node_id: str) -> list[str]:
        """The wanted nodes that a problem at this node stops."""
        affected = {node_id, *nx.descendants(self.dag, node_id)}
        return [target for target in self.blocked if target in affected]
