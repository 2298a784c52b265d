import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from graph.folders import FileNameError, MissingFileError
from sfumato.folders import DiskFolders
from sfumato.settings import Settings
from tests.toys import put


@pytest.fixture
def folders(tmp_path):
    return DiskFolders(Settings(tmp_path))


def test_models_are_found_in_subfolders_and_through_links(folders, tmp_path):
    ink = put(tmp_path, "models/loras/styles/ink.safetensors", "")
    put(tmp_path, "models/loras/notes.txt", "")
    put(tmp_path, "models/loras/._ink.safetensors", "")
    put(tmp_path, "elsewhere/far.PT", "")
    (tmp_path / "models/loras/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "models/loras")
    assert folders.names("loras") == ["linked/far.PT", "styles/ink.safetensors"]
    assert folders.find("loras", "styles\\ink.safetensors") == ink
    with pytest.raises(MissingFileError, match="Put it in"):
        folders.find("loras", "styles")


def test_names_that_windows_cannot_hold_are_refused_there(folders, monkeypatch):
    monkeypatch.setattr("graph.folders._REFUSED", ":")
    with pytest.raises(FileNameError, match="character"):
        folders.save("output", "notes.txt:hidden", ".png", b"")


def test_a_folder_is_read_again_only_after_a_change(folders, tmp_path, monkeypatch):
    put(tmp_path, "models/vae/sub/a.pt", "")
    for folder in ("models/vae", "models/vae/sub"):
        os.utime(tmp_path / folder, (0, 0))
    names = folders.names("vae")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        assert folders.names("vae") == names
    put(tmp_path, "models/vae/sub/b.pt", "")
    assert folders.names("vae") == ["sub/a.pt", "sub/b.pt"]
    (tmp_path / "models/vae/sub").rename(tmp_path / "models/vae/moved")
    (tmp_path / "models/vae/moved/a.pt").unlink()
    (tmp_path / "models/vae/ring.pt").symlink_to("ring.pt")
    assert folders.names("vae") == ["moved/b.pt"]


def test_extra_model_paths_are_searched_in_their_order(tmp_path):
    text = """
empty:
webui:
  base_path: webui
  checkpoints: |
    first
    second
  clip: encoders
shared: {is_default: true, checkpoints: shared}
"""
    (tmp_path / "extra_model_paths.yaml").write_text(text, "utf-16")
    folders = DiskFolders(Settings(tmp_path))
    expected = ["shared", "models/checkpoints", "webui/first", "webui/second"]
    assert folders.paths("checkpoints") == [tmp_path / name for name in expected]
    encoder = put(tmp_path, "webui/encoders/l.pt", "")
    assert folders.find("text_encoders", "l.pt") == encoder
    put(tmp_path, "extra_model_paths.yaml", "- a list")
    with pytest.raises(ValueError, match="named sections"):
        DiskFolders(Settings(tmp_path))


def test_two_savers_count_on_from_the_highest_and_lose_nothing(tmp_path):
    put(tmp_path, "output/a_00041_.png", "old")
    savers = [DiskFolders(Settings(tmp_path)) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        files = [
            *pool.map(lambda n: savers[n % 2].save("output", "a", ".png", b"%d" % n), range(30))
        ]
    assert min(files).filename == "a_00042_.png"
    assert [int(file.path(savers[0]).read_bytes()) for file in files] == list(range(30))


def test_an_existing_base_directory_is_left_alone(folders, tmp_path):
    (tmp_path / "models").mkdir()
    folders.create()
    assert list(tmp_path.rglob("*")) == [tmp_path / "models"]


def test_extra_model_paths_never_move_the_folders_of_pictures(tmp_path):
    """Old files in `temp` are deleted, so it must never be a folder of the user's."""
    text = "mine: {is_default: true, temp: scratch, output: elsewhere, input: photos}"
    put(tmp_path, "extra_model_paths.yaml", text)
    folders = DiskFolders(Settings(tmp_path, output_directory=tmp_path / "chosen"))
    for kind, folder in {"temp": ".sfumato/temp", "output": "chosen", "input": "input"}.items():
        assert folders.paths(kind) == [tmp_path / folder]


def test_a_file_is_written_once_however_far_another_saver_has_counted(folders, tmp_path):
    folders.save("output", "a", ".png", b"")
    for number in range(2, 9):
        put(tmp_path, f"output/a_{number:05}_.png", "")
    drafts = []
    saved = folders.save("output", "a", ".png", lambda path: drafts.append(path.touch()))
    assert (saved.filename, len(drafts)) == ("a_00009_.png", 1)


def test_a_missing_model_names_the_extra_folders_that_are_missing_too(tmp_path):
    put(tmp_path, "extra_model_paths.yaml", "mine: {loras: [here, mispelt], vae: other}")
    (tmp_path / "here").mkdir()
    with pytest.raises(MissingFileError, match=r"here\. These .* do not exist: \S*mispelt\.$"):
        DiskFolders(Settings(tmp_path)).find("loras", "ink.safetensors")
