import os

import pytest

from graph.files import write_whole
from graph.folders import FileNameError, relative_name, split_prefix


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_is_never_written_over(tmp_path, monkeypatch, has_links):
    def refuse(*paths):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    write_whole(tmp_path / "a", b"first")
    with pytest.raises(FileExistsError):
        write_whole(tmp_path / "a", b"second")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"first")]


def test_a_failed_write_leaves_nothing(tmp_path):
    def fail(path):
        path.write_bytes(b"half")
        raise OSError("No space left")

    with pytest.raises(OSError, match="No space"):
        write_whole(tmp_path / "a", fail)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    ["../x", "..\\x", "a/../../x", "/x", "C:x", "./C:/x", "\\\\a\\b\\x", ".. /x", "a\0", "é" * 200],
)
def test_no_name_leaves_its_folder(name):
    with pytest.raises(FileNameError):
        relative_name(name)


def test_names_from_windows_and_prefixes():
    assert relative_name("styles\\ink..v2.safetensors") == "styles/ink..v2.safetensors"
    assert [*map(split_prefix, ["a\\b/c", "a/", ""])] == [("a/b", "c"), ("a", ""), ("", "")]
