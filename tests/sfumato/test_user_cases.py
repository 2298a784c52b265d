"""Whole workflows on a tiny model, for faults that people have met in similar tools."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from graph.comfy.refusals import REFUSED
from nodes import text
from sfumato import Runner, WorkflowError, __version__
from sfumato.cli import app
from tests import tiny
from tests.toys import document, put

STORED = Path(__file__).with_name("stored_pictures.png")
"""What `drawn_for_the_record` gave. A change here changes every user's old seeds."""

SAMPLING = {
    "model": "@tiny.model",
    "positive": "@text.conditioning",
    "negative": "@blank.conditioning",
    "latent_image": "@empty.latent",
    "steps": 2,
    "cfg": 3,
}
TEXT_TO_PICTURE = {
    "tiny": ("LoadCheckpoint", {"ckpt_name": "tiny.safetensors"}),
    "text": ("CLIPEncode", {"text": "a (red:1.2) house", "clip": "@tiny.clip"}),
    "blank": ("CLIPEncode", {"text": "", "clip": "@tiny.clip"}),
    "empty": ("EmptyLatentImage", {"width": 64, "height": 64}),
    "sampler": ("KSampler", SAMPLING),
    "decode": ("VAEDecode", {"samples": "@sampler.latent", "vae": "@tiny.vae"}),
    "save": ("SaveImage", {"images": "@decode.image"}),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    tiny.checkpoint(base / "models" / "checkpoints" / "tiny.safetensors")
    return base


@pytest.fixture(scope="module")
def runner(base):
    with Runner(base_directory=base, device="cpu", precision="fp32") as runner:
        yield runner


def flow(**changes):
    return document(**TEXT_TO_PICTURE | changes)


def command(base, *arguments):
    options = ["--base-directory", base, "--device", "cpu", "--precision", "fp32"]
    result = CliRunner().invoke(app, list(map(str, ["run", *arguments, *options])))
    assert result.exit_code == 0, result.exception
    return [line.split("\t") for line in result.stdout.splitlines()]


def levels(path):
    return np.array(Image.open(path), int)


def drawn_for_the_record(runner):
    pairs = ("euler", "normal"), ("dpmpp_2m", "karras"), ("euler_ancestral", "simple")
    inputs = [{"sampler.sampler_name": name, "sampler.scheduler": kind} for name, kind in pairs]
    return np.hstack([levels(runner.run(flow(), each).files[0]) for each in inputs])


def test_old_seeds_give_the_stored_pictures(runner):
    assert np.abs(drawn_for_the_record(runner) - levels(STORED)).max() <= 2


def test_a_picture_records_versions_precision_and_model_hashes(runner, base):
    def recorded(seed):
        tiny.checkpoint(base / "models" / "checkpoints" / "other.safetensors", seed=seed)
        (file,) = runner.run(flow(), {"tiny.ckpt_name": "other.safetensors"}).files
        return [
            json.loads(Image.open(file).info[f"sfumato_{key}"]) for key in ("conditions", "models")
        ]

    conditions, models = recorded(1)
    expected = {"sfumato": __version__, "torch": torch.__version__, "precision": "fp32"}
    assert conditions.items() >= expected.items()
    assert list(models) == ["checkpoints/other.safetensors"]
    assert recorded(2)[1] != models == recorded(1)[1]


@pytest.mark.parametrize("sampler", ["euler", "euler_ancestral"])
def test_each_file_of_a_batch_has_its_index_and_can_be_remade_alone(runner, base, sampler):
    files = runner.run(flow(), {"empty.batch_size": 4, "sampler.sampler_name": sampler}).files
    places = [json.loads(Image.open(file).info["sfumato_batch"]) for file in files]
    assert places == [{"index": index, "size": 4} for index in range(4)]
    ((remade,),) = command(base, files[2], "--alone")
    assert np.abs(levels(remade) - levels(files[2])).max() <= 1


def test_a_model_name_from_windows_is_found_and_cannot_climb(runner, base):
    tiny.lora(base / "models" / "loras" / "styles" / "ink.safetensors")
    lora = ("LoraLoaderModelOnly", {"model": "@tiny.model", "lora_name": "styles\\ink.safetensors"})
    styled = flow(lora=lora, sampler=("KSampler", {**SAMPLING, "model": "@lora.model"}))
    assert "lora" in runner.run(styled).ran
    with pytest.raises(WorkflowError, match="outside its folder"):
        runner.run(styled, {"lora.lora_name": "..\\checkpoints\\tiny.safetensors"})


def test_a_new_input_in_the_middle_shifts_no_saved_value(runner, base):
    source = "from sfumato import node\n@node\ndef listed({}) -> str:\n return str(locals())"
    saved = put(base, "saved.json", json.dumps(document(n=("Listed", {"a": 1, "c": 3}))))
    for inputs, expected in {
        "a: int = 0, c: int = 0": {"a": 1, "c": 3},
        "a: int = 0, b: int = 2, c: int = 0": {"a": 1, "b": 2, "c": 3},
    }.items():
        put(base, "custom_nodes/listed.py", source.format(inputs))
        assert runner.run(saved, targets=["n"]).values["n.string"] == [str(expected)]


def inpainting(base, encoder, **changes):
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    mask = np.zeros((64, 64), np.uint8)
    mask[24:40, 24:40] = 255
    (base / "input").mkdir(exist_ok=True)
    Image.fromarray(pixels).save(base / "input" / "photo.png")
    Image.fromarray(mask).save(base / "input" / "hole.png")
    hole = {"pixels": "@photo.image", "vae": "@tiny.vae", "mask": "@hole.mask"}
    nodes = {
        "photo": ("LoadImage", {"image": "photo.png"}),
        "hole": ("LoadImageMask", {"image": "hole.png", "channel": "red"}),
        "empty": (encoder, hole),
    }
    return flow(**nodes, **changes), pixels, mask > 0


def test_inpainting_five_times_over_keeps_every_other_byte(runner, base):
    paste = {"original": "@photo.image", "repainted": "@decode.image", "mask": "@hole.mask"}
    changes = {"paste": ("PasteBack", paste), "save": ("SaveImage", {"images": "@paste.image"})}
    workflow, pixels, hole = inpainting(base, "VAEEncodeForInpaint", **changes)
    name = "photo.png"
    for seed in range(5):
        (file,) = runner.run(workflow, {"photo.image": name, "sampler.seed": seed}).files
        name = f"{file.name} [output]"
    assert (levels(file) == pixels)[~hole].all()
    assert (levels(file) != pixels)[hole].mean() > 0.9


def test_a_grey_hole_with_low_denoise_gives_a_warning(runner, base):
    workflow, _, _ = inpainting(base, "VAEEncodeForInpaint")
    with pytest.warns(UserWarning, match="InpaintModelConditioning"):
        assert runner.run(workflow, {"sampler.denoise": 0.6}).files


def test_a_sweep_names_and_labels_six_pictures_and_encodes_the_text_once(base, monkeypatch):
    prompts, encode = [], text.encode
    monkeypatch.setattr(text, "encode", lambda *a, **k: prompts.extend(a[2]) or encode(*a, **k))
    file = put(base, "sweep.json", json.dumps(flow()))
    prefix = "--set=save.filename_prefix=cfg%sampler.cfg%_seed%sampler.seed%"
    lines = command(base, file, prefix, "--sweep=sampler.cfg=5,7,9", "--sweep=sampler.seed=1,2")
    paths = {label: Path(path) for path, label in lines}
    grid = levels(paths.pop("grid"))
    assert sorted(prompts) == ["", "a (red:1.2) house"]
    assert len(paths) == 6
    assert paths["sampler.cfg=9 sampler.seed=1"].name == "cfg9_seed1_00001_.png"
    windows = np.lib.stride_tricks.sliding_window_view(grid, (1, 64, 3))[:, :, 0]
    for label, place in {
        "sampler.cfg=9 sampler.seed=1": (0, 2),
        "sampler.cfg=5 sampler.seed=2": (1, 0),
    }.items():
        y, x = np.argwhere((windows == levels(paths[label])[:1]).all(axis=(2, 3, 4)))[0]
        assert (2 * y // grid.shape[0], 3 * x // grid.shape[1]) == place


def test_a_sweep_inside_a_workflow_is_one_job(runner):
    swept = {"cfg": "@sweep.across", "seed": "@sweep.down"}
    labelled = {"images": "@decode.image", "labels": "@sweep.label", "columns": "@sweep.columns"}
    workflow = flow(
        sweep=("Sweep", {"across": "5, 7, 9", "across_name": "cfg", "down": "1, 2"}),
        sampler=("KSampler", SAMPLING | swept),
        save=("SaveImage", {"images": "@decode.image", "filename_prefix": "@sweep.name"}),
        grid=("ImageGrid", labelled),
        preview=("PreviewImage", {"images": "@grid.image"}),
    )
    *pictures, grid = runner.run(workflow).files
    assert Image.open(grid).width > 3 * 128
    assert [file.name[:7] for file in pictures[2:4]] == ["cfg=9_1", "cfg=5_2"]
    (alone,) = runner.run(flow(), {"sampler.cfg": 9, "sampler.seed": 1}).files
    assert np.abs(levels(alone) - levels(pictures[2])).max() <= 1


def test_unsupported_families_are_refused_by_name_and_all_at_once(runner):
    with pytest.raises(WorkflowError) as refusal:
        runner.run({name: {"class_type": name} for name in REFUSED})
    for family in ("GLIGEN is", "Hypernetworks", "unCLIP and", "CosXL", "Self-attention guidance"):
        assert family in str(refusal.value)


def test_models_load_alone_or_with_their_settings(runner, base):
    tiny.checkpoint(base / "models" / "unet" / "edit.safetensors", in_channels=8)
    settings = "{parameterization: v, cond_stage_config: {params: {layer_idx: -2}}}"
    put(base, "models/configs/v.yaml", f"model:\n  params: {settings}")
    loaders = document(
        unet=("UNETLoader", {"unet_name": "edit.safetensors"}),
        old=("CheckpointLoader", {"config_name": "v.yaml", "ckpt_name": "tiny.safetensors"}),
    )
    values = runner.run(loaders, targets=["unet", "old"]).values
    assert values["unet.model"][0].recipe.config.in_channels == 8
    assert values["old.model"][0].levels.prediction == "v"
    assert values["old.clip"][0].last_layer == -2
