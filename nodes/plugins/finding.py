"""Finding plugins and their files, without running any of their code."""

import glob
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

ENTRY_POINT_GROUP = "sfumato.plugins"

_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")


@dataclass(frozen=True)
class Plugin:
    name: str
    module: str
    path: Path | None = None
    """Its file or its package's folder. None if an entry point names it."""

    @property
    def lacks_init(self) -> bool:
        return bool(self.path and self.path.is_dir() and not (self.path / "__init__.py").is_file())

    def locate(self) -> Path:
        """For an entry point this imports the packages above its module."""
        if self.path:
            return self.path
        if (spec := find_spec(self.module)) is None or spec.origin is None:
            raise ImportError(f"Its entry point names {self.module}, which is not there.")
        origin = Path(spec.origin)
        return origin.parent if spec.submodule_search_locations else origin


def in_folders(folders: Iterable[Path]) -> list[Plugin]:
    """Each `.py` file and each package, but for those whose names end in `.disabled`."""
    plugins = []
    for folder in folders:
        for path in sorted(folder.glob("[!.]*")):
            is_file = path.suffix == ".py" and not path.name.startswith(("test_", "__"))
            if is_file or (path.suffix != ".disabled" and _holds_code(path)):
                name = path.stem if is_file else path.name
                plugins.append(Plugin(name, "sfumato_plugin_" + name.replace(".", "_"), path))
    return plugins


def _holds_code(folder: Path) -> bool:
    """A folder that lacks its `__init__.py` counts too, so that its owner hears of that."""
    return any(glob.glob(pattern, root_dir=folder) for pattern in ("*.py", "*/__init__.py"))  # noqa: PTH207 (Path's may raise)


def installed() -> list[Plugin]:
    entries = metadata.entry_points(group=ENTRY_POINT_GROUP)
    return [Plugin(entry.name, entry.module) for entry in sorted(entries, key=str)]


def source_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name not in _NOT_SOURCE]
        files += [Path(folder, name) for name in names if name.endswith(".py")]
    return sorted(filter(Path.is_file, files))


def lacking_libraries(path: Path) -> Iterator[str]:
    """What a plugin's `requirements.txt` lists and is not installed."""
    if not (file := path / "requirements.txt").is_file():
        return
    data = file.read_bytes()
    for line in data.decode(json.detect_encoding(data), "replace").splitlines():
        try:
            wanted = Requirement(line.partition("#")[0].strip())
            # Any of OpenCV's builds stands in for the others.
            if not wanted.name.startswith("opencv") and (
                not wanted.marker or wanted.marker.evaluate()
            ):
                metadata.distribution(wanted.name)
        except metadata.PackageNotFoundError:
            yield wanted.name
        except ValueError:
            continue  # A blank line, a bare address or one of pip's options.
