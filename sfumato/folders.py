"""The user's folders on disk."""

import itertools
import os
import secrets
import shlex
import subprocess
from pathlib import Path

from graph.files import Content, Stamp, stamp
from graph.folders import (
    MEDIA_KINDS,
    MissingFileError,
    SavedFile,
    relative_name,
    split_prefix,
    split_tag,
)
from graph.problems import brief, suggest
from sfumato import catalogue
from sfumato.listing import Listing
from sfumato.model_paths import MODEL_KINDS, read_extra_paths, standard_paths
from sfumato.numbering import Numbering
from sfumato.settings import DEFAULT_BASE, Settings, absolute, expanded

BUNDLED = Path(__file__).parent / "examples"
"""The examples' own `input` and `models`, searched after the user's."""

MODEL_SUFFIXES = (".safetensors", ".sft", ".st", ".ckpt", ".pt", ".pt2", ".pth", ".bin", ".pkl")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".avif")
TEXT_SUFFIXES = {"configs": (".yaml", ".yml"), "workflows": (".json",)}


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.json"))}


def workflow_file(name: Path | str) -> Path:
    """The file at a path or, if there is none, the example of that name."""
    path = Path(name) if Path(name).is_file() else expanded(name)
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    if (example := examples().get(path.name)) is None:
        advice = suggest(path.name, examples()) or " See `sfumato examples`."
        raise FileNotFoundError(f"There is no file or example {brief(path.name)}.{advice}")
    return example


class DiskFolders:
    """Each kind has a list of folders, and the first that holds a name wins."""

    def __init__(self, settings: Settings) -> None:
        self.base = absolute(settings.base_directory)
        self.own = self.base / ".sfumato"
        """What only Sfumato uses. ComfyUI empties its own `temp` whenever it starts."""
        self._paths = {
            "input": [absolute(settings.input_directory or self.base / "input")],
            "output": [absolute(settings.output_directory or self.base / "output")],
            "temp": [self.own / "temp"],
            "custom_nodes": [self.base / "custom_nodes"],
            "workflows": [self.base / "user" / "default" / "workflows"],
            **{kind: standard_paths(self.base, kind) for kind in MODEL_KINDS},
        }
        beside = self.base / "extra_model_paths.yaml"
        files = [*[beside] * beside.exists(), *map(absolute, settings.extra_model_paths)]
        self._extra = [extra for file in files for extra in read_extra_paths(file)]
        for kind, folder, is_default in self._extra:
            paths = self._paths.setdefault(kind, standard_paths(self.base, kind))
            paths.insert(0 if is_default else len(paths), folder)
        self._listings: dict[str, Listing] = {}
        self._numbering = Numbering()
        self._run = secrets.token_hex(3)

    def create(self) -> None:
        """Lay out a new base directory. One that has a `models` folder is left as it is."""
        if not (self.base / "models").exists():
            for kind in ("input", "output", *MODEL_KINDS):
                self.directory(kind).mkdir(parents=True, exist_ok=True)

    def kinds(self) -> list[str]:
        return sorted(self._paths.keys() - {*MEDIA_KINDS, "custom_nodes", "workflows"})

    def paths(self, kind: str) -> list[Path]:
        """The user's folders of a kind, in the order that they are searched."""
        return self._paths.get(kind) or standard_paths(self.base, relative_name(kind))

    def directory(self, kind: str) -> Path:
        return self.paths(kind)[0]

    def names(self, kind: str) -> list[str]:
        if kind not in self._listings:
            usual = PICTURE_SUFFIXES if kind in MEDIA_KINDS else MODEL_SUFFIXES
            suffixes = TEXT_SUFFIXES.get(kind, usual)
            self._listings[kind] = Listing(self._searched(kind), suffixes)
        return list(self._listings[kind].names())

    def find(self, kind: str, name: str) -> Path:
        if kind == "input":
            name, tag = split_tag(name)
            kind = tag or kind
        name = relative_name(name)
        for folder in self._searched(kind):
            if os.path.isfile(path := folder / name):  # noqa: PTH113 (Path's may raise)
                return path
        first, *others = self.paths(kind)
        folders = " or ".join(map(str, [first, *filter(Path.is_dir, others)]))
        command = self.download_command(kind, name)
        cure = f"Put it in {folders}" + f", or run `{command}`" * bool(command)
        message = f"There is no file {brief(name)}. {cure}. {self.absences(kind)}"
        raise MissingFileError(message.rstrip())

    def absences(self, *kinds: str) -> str:
        """A sentence on the extra folders of these kinds that are misspelt or unplugged, if any."""
        named = (extra.folder for extra in self._extra if extra.kind in kinds)
        absent = ", ".join(map(str, itertools.filterfalse(os.path.isdir, named)))
        return absent and f"These extra model paths do not exist: {absent}."

    def download_command(self, kind: str, name: str) -> str | None:
        """What to type in this system's shell to get a file, if it is a known one."""
        if kind in MEDIA_KINDS or (known := catalogue.find(name)) is None or known.kind != kind:
            return None
        words = ["sfumato", "models", "get", known.name]
        if self.base != DEFAULT_BASE.expanduser():
            words += ["--base-directory", str(self.base)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def save(self, kind: str, prefix: str, suffix: str, data: Content) -> SavedFile:
        subfolder, stem = split_prefix(prefix)
        if kind == "temp":
            # The history may still name a pruned file, so its name must never come back.
            stem += f"_{self._run}"
        name = self._numbering.write(self.directory(kind) / subfolder, stem, suffix, data)
        return SavedFile(name, subfolder, kind)

    def publish(self, file: SavedFile) -> SavedFile:
        return file

    def stamp(self, file: SavedFile) -> Stamp:
        return stamp(file.path(self))

    def _searched(self, kind: str) -> list[Path]:
        return [*self.paths(kind), BUNDLED / (kind if kind in MEDIA_KINDS else f"models/{kind}")]
