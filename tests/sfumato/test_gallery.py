from graph.reading import read_file
from nodes import built_in_nodes
from sfumato.folders import BUNDLED, DiskFolders
from sfumato.gallery import missing_files
from sfumato.settings import Settings


def lacking(example, base):
    registry = built_in_nodes()
    workflow = read_file(BUNDLED / f"{example}.json", registry)
    return {
        file.name: file for file in missing_files(registry, DiskFolders(Settings(base)), workflow)
    }


def test_a_missing_model_comes_with_its_folder_and_its_command(tmp_path):
    base = tmp_path / "my base"
    file = lacking("canny_controlnet", base)["v1-5-pruned-emaonly.safetensors"]
    assert file.folder == str(base / "models/checkpoints")
    assert file.command == f"sfumato models get sd15 --base-directory '{base}'"
    assert not lacking("edges", base)


def test_annotators_weights_count_although_no_workflow_names_them(tmp_path):
    before = lacking("annotators", tmp_path)
    assert len(before) == 3
    assert all(file.command for file in before.values())
    (tmp_path / "models/annotators").mkdir(parents=True)
    (tmp_path / "models/annotators/ControlNetHED.pth").touch()
    assert before.keys() - lacking("annotators", tmp_path).keys() == {"ControlNetHED.pth"}


def test_a_data_set_counts_until_its_folder_is_there(tmp_path):
    assert lacking("train_controlnet", tmp_path)["my_pictures"].folder == str(tmp_path / "input")
    (tmp_path / "input/my_pictures").mkdir(parents=True)
    assert "my_pictures" not in lacking("train_controlnet", tmp_path)
