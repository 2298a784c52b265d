"""Stands in for ComfyUI's `folder_paths`. Packs expect paths as text."""

import mimetypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from graph import Folders
from graph.folders import MEDIA_KINDS, FileNameError, relative_name, split_prefix, split_tag

from ...images import fill_prefix


class LocalFolders(Folders, Protocol):
    base: Path

    def paths(self, kind: str) -> list[Path]: ...


class FolderPaths:
    def __init__(self, folders: LocalFolders) -> None:
        self._folders = folders
        self.base_path = str(folders.base)
        self.models_dir = str(folders.base / "models")
        self.input_directory, self.output_directory, self.temp_directory = (
            str(folders.directory(kind)) for kind in MEDIA_KINDS
        )
        self.supported_pt_extensions = {".bin", ".ckpt", ".pt", ".pth", ".safetensors", ".sft"}
        self.folder_names_and_paths = {
            kind: ([*map(str, folders.paths(kind))], set(self.supported_pt_extensions))
            for kind in (*folders.kinds(), "custom_nodes")
        }

    def get_input_directory(self) -> str:
        return self.get_directory_by_type("input")

    def get_output_directory(self) -> str:
        return self.get_directory_by_type("output")

    def get_temp_directory(self) -> str:
        return self.get_directory_by_type("temp")

    def get_user_directory(self) -> str:
        return str(self._folders.base / "user")

    def get_directory_by_type(self, type_name: str) -> str:
        (folder := self._folders.directory(type_name)).mkdir(parents=True, exist_ok=True)
        return str(folder)

    def add_model_folder_path(
        self, folder_name: str, full_folder_path: str, is_default: bool = False
    ) -> None:
        paths, _ = self.folder_names_and_paths.setdefault(folder_name, ([], set()))
        if full_folder_path not in paths:
            paths.insert(0 if is_default else len(paths), full_folder_path)

    def get_folder_paths(self, folder_name: str) -> list[str]:
        if folder_name in self.folder_names_and_paths:
            return list(self.folder_names_and_paths[folder_name][0])
        return [*map(str, self._folders.paths(folder_name))]

    def get_filename_list(self, folder_name: str) -> list[str]:
        if folder_name in self._folders.kinds() or folder_name not in self.folder_names_and_paths:
            return list(self._folders.names(folder_name))
        folders, suffixes = self.folder_names_and_paths[folder_name]
        return sorted(
            {
                file.relative_to(folder).as_posix()
                for folder in folders
                for file in Path(folder).rglob("*")
                if file.is_file() and (not suffixes or file.suffix.lower() in suffixes)
            }
        )

    def get_full_path(self, folder_name: str, filename: str) -> str | None:
        files = (Path(each, relative_name(filename)) for each in self.get_folder_paths(folder_name))
        return next((str(file) for file in files if file.is_file()), None)

    def get_full_path_or_raise(self, folder_name: str, filename: str) -> str:
        return self.get_full_path(folder_name, filename) or str(
            self._folders.find(folder_name, filename)
        )

    def get_annotated_filepath(self, name: str, default_dir: str | None = None) -> str:
        name, tag = split_tag(name)
        folder = self._folders.directory(tag) if tag else default_dir or self.input_directory
        return str(Path(folder, relative_name(name)))

    def exists_annotated_filepath(self, name: str) -> bool:
        try:
            return Path(self.get_annotated_filepath(name)).exists()
        except FileNameError:
            return False

    def filter_files_content_types(
        self, files: Iterable[str], content_types: list[str]
    ) -> list[str]:
        kinds = {file: mimetypes.guess_type(file)[0] or "" for file in files}
        return [file for file, kind in kinds.items() if kind.partition("/")[0] in content_types]

    def get_save_image_path(
        self, filename_prefix: str, output_dir: str, image_width: int = 0, image_height: int = 0
    ) -> tuple[str, str, int, str, str]:
        """The folder, the start of the name, the first free number, the subfolder, the prefix."""
        prefix = fill_prefix(filename_prefix, width=image_width, height=image_height)
        subfolder, stem = split_prefix(prefix)
        (folder := Path(output_dir, subfolder)).mkdir(parents=True, exist_ok=True)
        numbered = re.compile(rf"{re.escape(stem)}_(\d+)", re.IGNORECASE)
        taken = (int(match[1]) for file in folder.iterdir() if (match := numbered.match(file.name)))
        return str(folder), stem, max(taken, default=0) + 1, subfolder, prefix
