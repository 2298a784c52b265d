"""Importing a plugin's modules afresh, with built-ins of their own, and writing no bytecode."""

import builtins
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

Importer = Callable[..., Any]


def import_afresh(name: str, path: Path, importer: Importer = builtins.__import__) -> ModuleType:
    """`importer` serves the `import` statements of every file under `path`, now and later."""
    own = {**vars(builtins), "__import__": importer, "print": _print_aside}
    _forget(name, path)
    if path.is_dir():
        hook = _PathHook(path, own)
        sys.path_hooks[:] = [hook, *(other for other in sys.path_hooks if other != hook)]
    file = str(path / "__init__.py" if path.is_dir() else path)
    if not Path(file).is_file():
        raise ImportError("Its folder has no __init__.py. Add one, or move its plugin up a level.")
    spec = util.spec_from_file_location(name, file, loader=_Loader(name, file, own))
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _forget(name: str, path: Path) -> None:
    for key, module in sys.modules.copy().items():
        loader = vars(module).get("__loader__") if type(module) is ModuleType else None
        is_inside = isinstance(loader, _Loader) and Path(loader.path).is_relative_to(path)
        if is_inside or key == name or key.startswith(f"{name}."):
            sys.modules.pop(key, None)
    for folder in list(sys.path_importer_cache):
        if Path(folder).is_relative_to(path):
            sys.path_importer_cache.pop(folder, None)


def _print_aside(*values: object, file: Any = None, **options: Any) -> None:
    """Commands print their results on standard output, which a plugin's chatter would spoil."""
    print(*values, file=file or sys.stderr, **options)


class _Loader(machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: Mapping[str, object]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def get_code(self, fullname: str | None) -> CodeType:
        # Cached bytecode misses an edit within the same second, and would change the folder.
        if b"\0" in (source := self.get_data(self.path)):
            raise SyntaxError(f"{Path(self.path).name} looks like UTF-16. Save it as UTF-8.")
        return self.source_to_code(source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


@dataclass(frozen=True)
class _PathHook:
    """Serves the plugin's packages, and those of its folders that it adds to `sys.path`."""

    root: Path
    own_builtins: Mapping[str, object] = field(compare=False)

    def __call__(self, folder: str) -> machinery.FileFinder:
        if not (Path(folder).is_relative_to(self.root) and Path(folder).is_dir()):
            raise ImportError
        source: Any = lambda name, path: _Loader(name, path, self.own_builtins)  # noqa: E731
        extensions = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        return machinery.FileFinder(folder, extensions, (source, machinery.SOURCE_SUFFIXES))
