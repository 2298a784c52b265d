import pickle
from dataclasses import replace

import pytest
import torch

from diffusion.errors import ModelFileError
from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, Family
from diffusion.sampling.levels import NoiseLevels
from diffusion.weights import saving
from diffusion.weights.checkpoints import load_checkpoint, prediction_doubt
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import merged_weights, save_checkpoint, save_tensors
from diffusion.weights.vaes import load_vae
from tests import tiny

UNET = "model.diffusion_model."
TEXT_WIDTHS = {SD1: 768, SD2: 1024, SDXL: 2048, SDXL_REFINER: 1280}
G = "conditioner.embedders.1.model."


def load(path):
    return load_checkpoint(WeightsFile.at(path))


def recipes(checkpoint):
    return [checkpoint.model.recipe, checkpoint.vae.recipe, *checkpoint.clip.encoders]


def assert_same_weights(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.config == theirs.config
        ours, theirs = merged_weights(ours, torch.float32), merged_weights(theirs, torch.float32)
        assert [key for key in theirs if not ours[key].equal(theirs[key])] == []


def published(path, family, change=lambda tensors: None, metadata=None, **options):
    """A file that has only its shapes to tell its family."""
    tiny.checkpoint(path, family, **{"context_width": TEXT_WIDTHS[family], **options})
    return tiny.rewrite(path, change, metadata=metadata or {})


def renaming(old, new):
    def change(tensors):
        for key in [key for key in tensors if old in key]:
            tensors[key.replace(old, new)] = tensors.pop(key)

    return change


def dropping(*prefixes):
    def change(tensors):
        for key in [key for key in tensors if key.startswith(prefixes)]:
            del tensors[key]

    return change


def adding(*keys):
    return lambda tensors: tensors.update({key: torch.rand(3) for key in keys})


@pytest.mark.parametrize("family", tiny.FAMILIES, ids=lambda family: family.name)
def test_a_saved_checkpoint_loads_as_it_was(tmp_path, family):
    found = load(tiny.checkpoint(tmp_path / "model.safetensors", family))
    assert found.model.family == found.clip.family == family
    assert_same_weights(recipes(found), recipes(tiny.models(family)))
    assert pickle.loads(pickle.dumps(found)) == found


def test_metadata_holds_what_shapes_cannot_tell(tmp_path):
    model, clip, vae = tiny.models(heads=4, groups=2)
    model = replace(model, family=Family("Mine", 0.7), levels=NoiseLevels("v", True))
    save_checkpoint(tmp_path / "f", model, clip, vae)
    found = load(tmp_path / "f").model
    assert (found.family, found.levels) == (model.family, model.levels)
    assert found.recipe.config == model.recipe.config


def test_a_newer_format_is_refused(tmp_path):
    path = published(tmp_path / "f", SD1, metadata={"sfumato": '{"version": 3}'})
    with pytest.raises(ModelFileError, match="newer Sfumato"):
        load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    path = tmp_path / "f"
    save_tensors(path, {"a": torch.ones(1)})
    before = path.read_bytes()
    monkeypatch.setattr(saving, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_tensors(path, {"a": torch.zeros(1)})
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize("family", tiny.FAMILIES, ids=lambda family: family.name)
def test_the_unet_tells_the_family(tmp_path, family):
    model, clip, _ = load(published(tmp_path / "f", family, inpainting=True))
    config = model.recipe.config
    assert (model.family, config.in_channels, config.groups) == (family, 9, 32)
    assert (config.heads, config.head_width) == (8 if family == SD1 else None, 64)
    expected = [config.quick_gelu for config in tiny.CLIPS[family]]
    assert [recipe.config.quick_gelu for recipe in clip.encoders] == expected


def test_depths_are_counted_for_each_block(tmp_path):
    pruned = {"decoder_depths": ((2, 2, 3), (2, 1, 1), (0, 0, 0)), "middle_depth": 0}
    config = load(tiny.checkpoint(tmp_path / "f", SDXL, **pruned)).model.recipe.config
    assert config == replace(tiny.UNETS[SDXL], **pruned)


def as_lone_weight(suffix):
    return lambda tensors: tensors.update(
        {f"{G}text_projection{suffix}": tensors.pop(f"{G}text_projection").T}
    )


@pytest.mark.parametrize(
    ("family", "change"),
    [
        (
            SD1,
            adding(
                "alphas_cumprod",
                "betas",
                "model_ema.decay",
                "model_ema.diffusion_modelinput_blocks00weight",
                "cond_stage_model.transformer.text_model.embeddings.position_ids",
            ),
        ),
        (SD1, renaming("text_model.", "")),
        (SD1, renaming(UNET, "")),
        (SD2, renaming("cond_stage_model.model.", "conditioner.embedders.0.model.")),
        (SDXL, adding("denoiser.sigmas", f"{G}text_model.embeddings.position_ids")),
        (SDXL, as_lone_weight(".weight")),
        (SDXL, as_lone_weight(".weight.weight")),
    ],
)
def test_variants_hold_the_same_networks(tmp_path, family, change):
    path = tiny.rewrite(tiny.checkpoint(tmp_path / "f", family), change)
    assert_same_weights(recipes(load(path)), recipes(tiny.models(family)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_any_stored_type(tmp_path, dtype):
    save_checkpoint(tmp_path / "f", *tiny.models(SD2), dtype=dtype)
    for found, expected in zip(
        recipes(load(tmp_path / "f")), recipes(tiny.models(SD2)), strict=True
    ):
        found, expected = merged_weights(found, torch.float32), merged_weights(expected, dtype)
        assert all(found[key].equal(expected[key].float()) for key in expected)


def test_missing_parts_fail_only_when_used(tmp_path):
    path = tiny.checkpoint(tmp_path / "bare.safetensors")
    model, clip, vae = load(tiny.rewrite(path, dropping("first_stage", "cond_stage")))
    assert_same_weights([model.recipe], [tiny.models().model.recipe])
    with pytest.raises(ModelFileError, match=r"bare\.safetensors has no VAE.*VAELoader"):
        vae.recipe.source.open()
    with pytest.raises(ModelFileError, match=r"no text encoder.*LoadCheckpoint"):
        clip.encoders[0].source.open()


def test_a_missing_weight_is_named(tmp_path):
    path = tiny.rewrite(tiny.checkpoint(tmp_path / "f"), dropping(f"{UNET}out.0.bias"))
    with pytest.raises(ModelFileError, match=r"lacks the tensor out\.0\.bias"):
        merged_weights(load(path).model.recipe, torch.float32)


def test_a_lone_vae_ignores_its_training_state(tmp_path):
    tensors = tiny.weights(tiny.VAE) | {"model_ema.decay": torch.ones(()), "loss.x": torch.ones(2)}
    torch.save({"state_dict": tensors, "epoch": 3}, tmp_path / "vae.ckpt")
    found = load_vae(WeightsFile.at(tmp_path / "vae.ckpt")).recipe
    assert found.config == replace(tiny.VAE, groups=32)
    assert_same_weights([replace(found, config=tiny.VAE)], [tiny.recipe(tiny.VAE)])


@pytest.mark.parametrize(
    ("family", "options", "name"),
    [
        (SD2, {"in_channels": 7}, "upscaler"),
        (SD2, {"in_channels": 5}, "depth-to-image"),
        (SD2, {"label_width": 8}, "unCLIP"),
        (SD1, {"context_width": 100}, "no supported family"),
        (SDXL, {"change": adding("edm_mean")}, "Playground"),
        (SDXL, {"change": adding("edm_vpred.sigma_max")}, "CosXL"),
    ],
)
def test_unsupported_unets_are_refused_by_name(tmp_path, family, options, name):
    with pytest.raises(ModelFileError, match=name):
        load(published(tmp_path / "f", family, **options))


@pytest.mark.parametrize(
    ("tensors", "advice"),
    [
        ({f"{UNET}double_blocks.0.img_attn.qkv.weight": torch.ones(1)}, "Flux"),
        ({f"{UNET}joint_blocks.0.x_block.attn.qkv.weight": torch.ones(1)}, "SD3"),
        (tiny.lora_tensors(), "LoraLoader"),
        (tiny.weights(tiny.VAE), "VAELoader"),
        (tiny.control().recipe.source.open(), "ControlNetLoader"),
        ({"emb_params": torch.ones(1, 768)}, "embedding:name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(tmp_path, tensors, advice):
    save_tensors(tmp_path / "other.safetensors", tensors)
    with pytest.raises(ModelFileError, match=rf"other\.safetensors is not a checkpoint.*{advice}"):
        load(tmp_path / "other.safetensors")


@pytest.mark.parametrize(
    ("spread", "inpainting", "prediction"),
    [(0.12, False, "v"), (0.02, False, "eps"), (0.12, True, "eps")],
)
def test_sd2s_prediction_is_guessed_and_shown(tmp_path, spread, inpainting, prediction):
    bias = {
        f"{UNET}output_blocks.11.1.transformer_blocks.0.norm1.bias": torch.tensor(
            [spread, -spread] * 8
        )
    }
    path = published(
        tmp_path / "f", SD2, lambda tensors: tensors.update(bias), inpainting=inpainting
    )
    model = load(path).model
    assert model.levels.prediction == prediction
    doubt = prediction_doubt(WeightsFile.at(path), model)
    assert doubt is None if inpainting else f"predict {prediction}" in doubt


def test_marker_keys_state_the_prediction(tmp_path):
    markers = {"v_pred": torch.empty(0), "ztsnr": torch.empty(0)}
    path = published(tmp_path / "f", SDXL, lambda tensors: tensors.update(markers))
    assert load(path).model.levels == NoiseLevels("v", zero_terminal_snr=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", None])
def test_metadata_or_a_yaml_file_states_the_prediction(tmp_path, encoding):
    metadata = {} if encoding else {"modelspec.prediction_type": "v"}
    path = published(tmp_path / "model.safetensors", SD1, metadata=metadata)
    if encoding:
        assert load(path).model.levels.prediction == "eps"
        text = 'model:\r\n  params:\r\n    parameterization: "v"\r\n'
        path.with_suffix(".yaml").write_bytes(text.encode(encoding))
    assert load(path).model.levels.prediction == "v"
    assert "says so" in prediction_doubt(WeightsFile.at(path), load(path).model)
