"""The built-in nodes and those of plugins, which load when needed and again when edited."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, ItemsView, Iterator, ValuesView
from dataclasses import dataclass, field
from functools import cached_property

from graph import NodeDefinition, Registry
from graph.catalogue import Catalogue, PluginReport
from graph.comfy.aliases import ALIASES
from graph.comfy.refusals import REFUSED
from graph.problems import suggest

from .classic.host import Host
from .finding import Plugin, in_folders, installed
from .loading import Loading

TURN_SECONDS = 3
"""Plugins load one by one, as imports interfere. After this long the next one starts anyway."""
PATIENCE_SECONDS = 60
"""How long after a plugin began to load a workflow still waits for it."""

log = logging.getLogger("sfumato.plugins")


@dataclass
class _Attempt:
    loading: Loading
    found: float = field(default_factory=time.monotonic)
    started: float = math.inf
    is_done: bool = False

    def is_awaited(self, seconds: float) -> bool:
        return not self.is_done and time.monotonic() < self.started + seconds


class PluginRegistry(Catalogue):
    """Thread-safe. A name belongs to the built-in node, or else to the first plugin that has it."""

    def __init__(self, built_in: Registry, host: Host) -> None:
        self._built_in = built_in
        self._host = host
        host.registry = self
        self._attempts: dict[str, _Attempt] = {}
        self._finished: dict[str, Loading] = {}
        """A plugin's last result stands until the next one is there."""
        self._owners: dict[str, str] = {}
        self._nodes = dict(built_in)
        self._changed = threading.Condition()

    def __getitem__(self, name: str) -> NodeDefinition:
        return self._nodes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def items(self) -> ItemsView[str, NodeDefinition]:
        return self._nodes.items()

    def values(self) -> ValuesView[NodeDefinition]:
        return self._nodes.values()

    def start(self) -> None:
        if self._survey():
            threading.Thread(target=self.load_all, name="plugins", daemon=True).start()

    def load_all(self) -> None:
        self._survey()
        self._load_until(lambda: False)

    def prepare(self, names: Collection[str] | None = None) -> None:
        if names is None:
            self.start()
            self._wait_while(
                lambda each: not each.is_done and time.monotonic() < each.found + TURN_SECONDS
            )
        elif wanted := set(names).difference(self._built_in, REFUSED):
            owners = {self._owners.get(name, "") for name in wanted}
            attempts = [self._attempts.get(owner) for owner in owners]
            if not all(each and each.is_done and not each.loading.is_edited() for each in attempts):
                self._survey()
                self._load_until(lambda: all(map(self._is_ready, wanted)))

    def excuse(self, name: str) -> str:
        if name in REFUSED:
            return REFUSED[name]
        if name in ALIASES:
            return f"That is ComfyUI's name. In Sfumato's format, write {ALIASES[name].type!r}."
        failed = []
        for plugin, attempt in self._attempts.items():
            loading = attempt.loading
            if loading.mentions(name):
                outcome = (
                    f"did not load. {loading.error}" if attempt.is_done else "is still loading."
                )
                return f"It seems to be in the plugin {plugin}, which {outcome}"
            for warning in loading.warnings:
                if warning.startswith(f"{name} is left out."):
                    return f"It is in the plugin {plugin}, but {warning}"
            failed += [plugin] * bool(loading.error)
        if not failed:
            return ""
        return f"These plugins did not load: {', '.join(failed)}.{suggest(name, self)}"

    def reports(self) -> list[PluginReport]:
        return [
            self._report(attempt.loading) if attempt.is_done else PluginReport(name, "loading")
            for name, attempt in self._attempts.items()
        ]

    def _report(self, loading: Loading) -> PluginReport:
        report = loading.report()
        own = [name for name in report.nodes if self._owners.get(name) == report.name]
        if taken := ", ".join(name for name in report.nodes if name not in own):
            warning = f"Other nodes have these names, and are used instead: {taken}."
            return report._replace(nodes=own, warnings=[*report.warnings, warning])
        return report

    @cached_property
    def _installed(self) -> list[Plugin]:
        return installed()

    def _is_ready(self, name: str) -> bool:
        attempt = self._attempts.get(self._owners.get(name, ""))
        return attempt is not None and attempt.is_done

    def _survey(self) -> bool:
        """Notice new, edited and removed plugins, and say whether any has yet to start."""
        with self._changed:
            attempts: dict[str, _Attempt] = {}
            found = (*in_folders(self._host.folders.paths("custom_nodes")), *self._installed)
            # The first of a name wins, and a folder that cannot load must not hide one that can.
            for plugin in sorted(found, key=lambda plugin: plugin.lacks_init):
                known = self._attempts.get(plugin.name)
                if (
                    known is None
                    or known.loading.plugin != plugin
                    or (not known.is_awaited(PATIENCE_SECONDS) and known.loading.is_edited())
                ):
                    known = _Attempt(Loading(plugin))
                attempts.setdefault(plugin.name, known)
            self._attempts = attempts
            self._gather()
            return any(attempt.started == math.inf for attempt in attempts.values())

    def _load_until(self, is_enough: Callable[[], bool]) -> None:
        for attempt in self._attempts.values():
            with self._changed:
                if is_enough():
                    return
                if attempt.started == math.inf:
                    attempt.started = time.monotonic()
                    threading.Thread(target=self._load, args=[attempt], daemon=True).start()
                while attempt.is_awaited(TURN_SECONDS) and not is_enough():
                    self._changed.wait(0.1)
        self._wait_while(
            lambda each: (
                each.started < math.inf and each.is_awaited(PATIENCE_SECONDS) and not is_enough()
            )
        )

    def _wait_while(self, is_pending: Callable[[_Attempt], bool]) -> None:
        with self._changed:
            while any(map(is_pending, self._attempts.values())):
                self._changed.wait(0.1)

    def _load(self, attempt: _Attempt) -> None:
        loading = attempt.loading
        loading.run(self._host)
        if loading.error:
            log.info("The plugin %s did not load. %s", loading.plugin.name, loading.error)
        with self._changed:
            if self._attempts.get(loading.plugin.name) is attempt:
                self._finished[loading.plugin.name] = loading
                self._gather()
            attempt.is_done = True
            self._changed.notify_all()

    def _gather(self) -> None:
        """The tables are replaced whole, so readers need no lock."""
        nodes, owners = dict(self._built_in), {}
        for plugin in filter(self._finished.__contains__, self._attempts):
            for name, definition in self._finished[plugin].nodes.items():
                if name not in nodes and name not in ALIASES and name not in REFUSED:
                    nodes[name], owners[name] = definition, plugin
        self._nodes, self._owners = nodes, owners
