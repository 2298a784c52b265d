"""A registry whose node types can arrive late, change, or be missing for a known reason."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from graph.definition import NodeDefinition, Registry


class PluginReport(NamedTuple):
    name: str
    state: Literal["loading", "loaded", "failed", "skipped"]
    error: str | None = None
    warnings: Sequence[str] = ()
    nodes: Sequence[str] = ()


class Catalogue(Mapping[str, NodeDefinition]):
    """Looking a name up never waits or loads anything. `prepare` does."""

    @abstractmethod
    def prepare(self, names: Collection[str] | None = None) -> None:
        """Bring these types up to date. With None, all those that are ready in a moment."""

    @abstractmethod
    def start(self) -> None:
        """Begin to load every plugin, and return at once."""

    @abstractmethod
    def excuse(self, name: str) -> str:
        """A sentence on why a type is missing. It may be empty."""

    @abstractmethod
    def reports(self) -> list[PluginReport]: ...


def prepared(registry: Registry, names: Collection[str] | None = None) -> Registry:
    if isinstance(registry, Catalogue):
        registry.prepare(names)
    return registry


def plugin_reports(registry: Registry) -> list[PluginReport]:
    return registry.reports() if isinstance(registry, Catalogue) else []


def excuse(registry: Registry, name: str) -> str:
    return registry.excuse(name) if isinstance(registry, Catalogue) else ""
