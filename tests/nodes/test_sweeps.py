import numpy as np
import pytest
import torch
from PIL import Image

from nodes import grids
from nodes.sweeps import image_grid, sweep
from sfumato import JobError, Runner, WorkflowError
from tests.toys import document


def test_a_sweep_gives_every_pair_with_its_label():
    swept = sweep('1, .5, "a, b/c"', "x", "true\n18446744073709551615")
    assert swept.across == [1, 0.5, "a, b/c"] * 2
    assert swept.down == [True] * 3 + [2**64 - 1] * 3
    assert (swept.label[2], swept.name[2], swept.columns) == ("x=a, b/c\ntrue", "x=a, b_c_true", 3)


def test_a_grid_keeps_its_pictures_in_rows_over_their_labels():
    pictures = [torch.eye(3)[index].expand(1, 40, 128, 3) for index in range(3)]
    grid = image_grid(pictures, ["", "second", ""], columns=2)[0]
    places = [(grid == picture[0, 0, 0]).all(-1).nonzero() for picture in pictures]
    assert [len(place) for place in places] == [40 * 128] * 3
    (top, left), (same_top, right), (below, same_left) = (place[0].tolist() for place in places)
    assert (top, left) == (same_top, same_left) and right > left + 128 and below > top + 40
    captions = grid[top + 40 : below]
    assert captions[:, :right].min() == 1 and captions[:, right:].min() < 0.5


def test_a_huge_grid_is_scaled_down(monkeypatch):
    monkeypatch.setattr(grids, "MAX_PIXELS", 4 * 50 * 50)
    assert image_grid([torch.zeros(4, 500, 500)]).shape[1] < 130


def test_a_folder_is_processed_in_order_and_again_after_a_change(tmp_path):
    (folder := tmp_path / "input" / "trip").mkdir(parents=True)
    for name, width in (("b10.png", 3), ("b2.jpg", 2)):
        Image.new("RGB", (width, 1)).save(folder / name)
    (folder / "notes.txt").touch()
    flow = document(
        load=("LoadImageFolder", {"folder": "trip\\"}),
        invert=("ImageInvert", {"image": "@load.image"}),
        save=("SaveImage", {"images": "@invert.image", "filename_prefix": "@load.name"}),
    )
    with Runner(base_directory=tmp_path, device="cpu") as runner:
        files = runner.run(flow).files
        assert [file.name for file in files] == ["b2_00001_.png", "b10_00001_.png"]
        assert np.array(Image.open(files[1])).tolist() == [[[255] * 3] * 3]
        assert runner.run(flow).ran == []
        Image.new("RGB", (1, 1)).save(folder / "a.png")
        assert len(runner.run(flow).files) == 3
        assert runner.run(flow, {"load.start": 1, "load.limit": 1}).files[0].name.startswith("b2")
        with pytest.raises(JobError, match="has no pictures"):
            runner.run(flow, {"load.folder": "elsewhere"})
        with pytest.raises(WorkflowError, match="outside its folder"):
            runner.run(flow, {"load.folder": ".."})
