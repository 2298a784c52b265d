"""Loading one plugin. Whatever goes wrong ends up in its report."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from graph import NodeDefinition
from graph.catalogue import PluginReport
from graph.definition import definitions_in
from graph.files import Stamp, stamp

from .blame import answerable, place_in
from .classic.guard import guarded
from .classic.host import Host
from .classic.nodes import ClassicNode
from .copies import on_copies
from .finding import Plugin, lacking_libraries, source_files
from .importing import import_afresh

_SKIPPED = {"comfyui-manager": "It installs and updates ComfyUI's own packs, and has no nodes."}
_IMPORTS_US = re.compile(rb"(?:from|import|,)[ \t]+sfumato\b")


@dataclass
class Loading:
    """One attempt at a plugin. `run` fills it in."""

    plugin: Plugin
    nodes: dict[str, NodeDefinition] = field(default_factory=dict)
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    _path: Path | None = None
    _stamps: dict[Path, Stamp] = field(default_factory=dict)
    _source: str = ""
    """Its letters and digits, kept to guess which nodes it would have had."""

    def run(self, host: Host) -> None:
        if self.plugin.name.lower() in _SKIPPED:
            return
        try:
            self._load(host)
        except BaseException as error:  # A plugin may well call `sys.exit`.
            self.nodes, self.error = {}, self._explain(error)

    def report(self) -> PluginReport:
        name = self.plugin.name
        if reason := _SKIPPED.get(name.lower()):
            return PluginReport(name, "skipped", warnings=[reason])
        state: Literal["failed", "loaded"] = "failed" if self.error else "loaded"
        return PluginReport(name, state, self.error, self.warnings, [*self.nodes])

    def is_edited(self) -> bool:
        if self.error and self._path and source_files(self._path) != list(self._stamps):
            return True
        return any(stamp(file) != seen for file, seen in self._stamps.items())

    def mentions(self, name: str) -> bool:
        return len(word := _letters(name)) > 2 and word in self._source

    def _load(self, host: Host) -> None:
        path = self._path = self.plugin.locate()
        self._stamps = {file: stamp(file) for file in source_files(path)}
        source = b"\0".join(file.read_bytes() for file in self._stamps)
        self._source = _letters(source.decode(errors="replace"))
        revision = hashlib.blake2b(source, digest_size=8).hexdigest()
        if lacking := ", ".join(lacking_libraries(path)):
            self.warnings.append(f"It lists libraries that are not installed: {lacking}.")
        if _IMPORTS_US.search(source) and b"NODE_CLASS_MAPPINGS" not in source:
            self._load_native(path, revision)
        else:
            with guarded(keep=[path, host.folders.base]):
                self._load_classic(path, host, revision)
        self._source = ""

    def _load_native(self, path: Path, revision: str) -> None:
        for found in definitions_in(import_afresh(self.plugin.module, path)):
            # The module's name, which is the default category, is one that we made up.
            category = self.plugin.name if found.category == self.plugin.module else found.category
            revised = replace(found, category=category, revision=f"{found.revision}-{revision}")
            self.nodes[found.name] = answerable(on_copies(revised), self._stamps)
        if not self.nodes:
            self.warnings.append("It has no function under @node.")

    def _load_classic(self, path: Path, host: Host, revision: str) -> None:
        module = import_afresh(self.plugin.module, path, host.import_module)
        if not hasattr(module, "NODE_CLASS_MAPPINGS") and hasattr(module, "comfy_entrypoint"):
            raise ImportError("It uses comfy_entrypoint. Only NODE_CLASS_MAPPINGS is supported.")
        if not hasattr(module, "NODE_CLASS_MAPPINGS"):
            self.warnings.append("It neither imports sfumato nor has NODE_CLASS_MAPPINGS.")
        if hasattr(module, "WEB_DIRECTORY"):
            self.warnings.append("Its scripts for ComfyUI's editor are not run.")
        for name, node_class in getattr(module, "NODE_CLASS_MAPPINGS", {}).items():
            try:
                self.nodes[str(name)] = ClassicNode(
                    str(name), node_class, host, revision
                ).describe()
            except Exception as error:
                self.warnings.append(f"{name} is left out. {self._explain(error)}")

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, ModuleNotFoundError) and error.name:
            library = error.name.partition(".")[0]
            if self._path and self._path / f"{library}.py" in self._stamps:
                return f"It imports its own {library}.py as a library. Use `from . import`."
            if library != self.plugin.module.partition(".")[0]:
                return f"It needs the library {error.name}. Install that, and restart Sfumato."
        place = place_in(self._stamps, error)
        return f"{type(error).__name__}: {str(error)[:500]} {place}".rstrip()


def _letters(text: str) -> str:
    """`soft_glow` and `SoftGlow` give the same."""
    return re.sub(r"[\W_]+", "", text).lower()
