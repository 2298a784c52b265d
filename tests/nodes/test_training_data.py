import gzip
import json
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

from diffusion.training.datasets import square
from diffusion.training.fill import draw_circles
from nodes.training import training_data
from sfumato.testing import RecordingContext


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "input/data").mkdir(parents=True)
    return tmp_path / "input/data"


@pytest.fixture
def read(tmp_path):
    return lambda path="data", **options: training_data(RecordingContext(tmp_path), path, **options)


def picture(path, colour="red", size=(12, 8), mode="RGB"):
    path.parent.mkdir(exist_ok=True)
    Image.new(mode, size, colour).save(path)


def idx(path, array):
    data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_captions_come_from_text_files_or_class_folders(folder, read, encoding):
    picture(folder / "sea_birds/a.v2.PNG")
    picture(folder / "cats/b.jpg")
    (folder / "cats/b.txt").write_text("un chat\r\nà Paris\r\n", encoding)
    (folder / "cats/._b.jpg").write_bytes(b"resource fork")
    data = read()
    assert [example.caption for example in data.examples] == ["un chat à Paris", "sea birds"]
    assert data.classes == ["cats", "sea_birds"]
    assert len(read(only_class="cats").examples) == 1
    with pytest.raises(ValueError, match="Choose from cats, sea_birds"):
        read(only_class="dogs")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.caption", "red, round"),
        ("metadata.csv", "File Name;Text\na.png;red, round"),
        ("metadata.jsonl", '{"file_name": "a.png", "text": "red, round"}\r'),
        ("metadata.csv", '\ufeffFile_name, caption\r\n\r\na.png, "red,\nround",\r\n'),
    ],
)
def test_captions_as_other_trainers_keep_them(folder, read, name, text):
    picture(folder / "train/a.png")
    (folder / "train" / name).write_bytes(text.encode())
    (folder / "metadata.csv").write_text("camera,lens")
    assert [example.caption for example in read().examples] == ["red, round"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,text\na.png,red", "Line 1 .* such as file_name,text"),
        ("file_name,text\na.png,red, round", "Line 2 .* more cells"),
        ("file_name,words\na.png,red", 'Line 2 .* lacks the text "text"'),
        ("file_name,text\nb.png,red", "Line 2 .* 'b.png', which is not there"),
    ],
)
def test_a_table_of_captions_is_never_misread(folder, read, text, message):
    picture(folder / "a.png")
    (folder / "metadata.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read()


@pytest.mark.parametrize(
    "table", ["file_name,label\ncats/a.png,0", "filename,width\na.png,8", "caméra,lens"]
)
def test_a_table_of_something_else_is_passed_over(folder, read, table):
    picture(folder / "cats/a.png")
    picture(folder / "b.png")
    (folder / "b.txt").write_text("a dog")
    (folder / "metadata.csv").write_text(table, "cp1252")
    assert [example.caption for example in read().examples] == ["a dog", "cats"]


def test_a_linked_class_folder_counts(folder, read):
    picture(folder.parent / "elsewhere/a.png")
    (folder / "cats").symlink_to(folder.parent / "elsewhere")
    assert read().classes == ["cats"]


def test_a_caption_in_another_encoding_is_named(folder, read):
    picture(folder / "a.png")
    (folder / "a.txt").write_text("café au lait", "cp1252")
    with pytest.raises(ValueError, match=r"a\.txt is not Unicode"):
        read()


def test_pictures_become_rgb_squares_on_white(folder, read):
    picture(folder / "clear.png", (0, 0, 0, 0), mode="RGBA")
    picture(folder / "deep.png", 128 * 257, mode="I;16")
    clear, deep = (square(example.picture(), 4) for example in read().examples)
    assert clear.shape == (4, 4, 3)
    assert (clear == 255).all()
    assert (deep == 128).all()


def test_every_unreadable_picture_is_named(folder, read):
    picture(folder / "good.png", size=(64, 64))
    (folder / "cut.png").write_bytes((folder / "good.png").read_bytes()[:60])
    (folder / "page.jpg").write_text("<html>")
    with pytest.raises(ValueError, match=r"(?s)2 of 3 examples.*cut\.png.*page\.jpg"):
        read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_drawn_circles_are_in_the_fill50k_layout(folder, read, encoding):
    assert list(draw_circles(folder, 3, 32)) == [1, 2, 3]
    index = folder / "prompt.json"
    index.write_text(index.read_text().replace("\n", "\r\n\r\n").replace("/", "\\\\"), encoding)
    for example in read().examples:
        assert " circle with " in example.caption
        outline, filled = example.hint().any(2), example.picture()
        assert outline.any()
        assert (filled[outline] != filled[0, 0]).any(1).all()
    with pytest.raises(ValueError, match="not empty"):
        next(draw_circles(folder, 1))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"source": "a.png", "target": "a.png"}, 'Line 1 of .* lacks the text "prompt"'),
        ([1], "Line 1 of .* must be one JSON object"),
        ({"source": "a.png", "target": "gone.png", "prompt": ""}, r"gone\.png cannot be read"),
        ({"source": "../a.png", "target": "a.png", "prompt": ""}, "inside its folder"),
        ({"source": "tall.png", "target": "a.png", "prompt": ""}, "differ in shape"),
    ],
)
def test_a_bad_row_is_explained(folder, read, row, message):
    picture(folder / "a.png")
    picture(folder / "tall.png", size=(8, 12))
    (folder / "prompt.json").write_text(json.dumps(row))
    with pytest.raises(ValueError, match=message):
        read()


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files(folder, read, suffix):
    pictures = np.arange(3 * 16, dtype=np.uint8).reshape(3, 4, 4)
    idx(folder / f"t10k-images-idx3-ubyte{suffix}", pictures[:1])
    idx(file := folder / f"train-images-idx3-ubyte{suffix}", pictures)
    idx(folder / f"train-labels-idx1-ubyte{suffix}", np.array([2, 0, 2], np.uint8))
    assert read().classes == ["0", "1", "2"]
    assert (read(only_class="2").examples[1].picture() == pictures[2]).all()
    assert len(read(f"data/t10k-images-idx3-ubyte{suffix}").examples) == 1
    file.write_bytes(file.read_bytes()[:30])
    with pytest.raises(ValueError, match=r"train-images.* is no usable IDX file"):
        read()


@pytest.mark.parametrize("binary", [True, False])
def test_cifar_in_both_of_its_forms(folder, read, binary):
    planes = np.tile(np.repeat(np.array([10, 20, 30], np.uint8), 1024), (2, 1))
    if binary:
        np.column_stack([[0, 1], planes]).astype(np.uint8).tofile(folder / "data_batch_1.bin")
    else:
        (folder / "data_batch_1").write_bytes(pickle.dumps({"labels": [0, 1], "data": planes}, 3))
    (car,) = read(only_class="automobile").examples
    assert (car.picture() == (10, 20, 30)).all()


def test_a_cifar_pickle_runs_no_code(folder, read):
    (folder / "data_batch_1").write_bytes(pickle.dumps(eval))
    with pytest.raises(ValueError, match=r"it would run builtins\.eval"):
        read()


@pytest.mark.parametrize(
    ("path", "message"), [("data", "no pictures"), ("gone", "There is no"), ("../..", "outside")]
)
def test_a_wrong_path_is_explained(folder, read, path, message):
    with pytest.raises(ValueError, match=message):
        read(path)
