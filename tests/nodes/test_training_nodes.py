from dataclasses import replace

import pytest
import torch

from diffusion.models import SDXL
from diffusion.runtime.loading import export
from diffusion.sampling.levels import NoiseLevels
from diffusion.training.fill import draw_circles
from diffusion.training.networks import loaded
from diffusion.weights.lora.layers import LoraFile
from diffusion.weights.lora.patch import apply_lora
from nodes import evaluation, loaders, training, tutorial, uvit
from nodes.control import apply_control_net
from nodes.latents import vae_decode, vae_encode
from nodes.text import encode_prompt
from tests import tiny
from tests.studio import assert_differs, assert_same, random, studio_fixture  # noqa: F401

QUICK = {"steps": 2, "batch_size": 2, "options": training.training_options(preview_every=0)}
SMALL_UVIT = {"size": 16, "patch": 2, "width": 16, "layers": 3, "heads": 2}


@pytest.fixture
def circles(studio):
    list(draw_circles(studio.context.folders.directory("input") / "circles", 3, 64))
    return training.training_data(studio.context, "circles")


@pytest.fixture
def classes(studio, circles):
    (studio.context.folders.directory("input") / "circles/prompt.json").rename(
        studio.context.folders.directory("input") / "prompt.json"
    )
    return training.training_data(studio.context, "circles")


def saved(studio):
    return [file.path(studio.context.folders) for file in studio.context.shown["files"]]


def changed(before, after):
    old, new = before.recipe.source.open(), after.recipe.source.open()
    return {key.split(".")[0] for key in old if not torch.equal(old[key], new[key])}


def train_control(studio, data, **inputs):
    base = studio.model, studio.clip, studio.vae
    return training.train_controlnet(studio.context, *base, data, **QUICK | inputs)


def controlled(studio, net):
    sides = studio.inputs["positive"], studio.inputs["negative"]
    positive, negative = apply_control_net(*sides, control_net=net, image=random(1, 72, 72, 3))
    return studio.sample(positive=positive, negative=negative).samples


def test_a_controlnet_starts_inert_and_learns_to_steer(studio, circles):
    plain = studio.sample().samples
    inert, _ = train_control(studio, circles, name="inert", steps=1, learning_rate=1e-9)
    assert_same(controlled(studio, inert), plain)

    options = training.training_options(preview_every=2)
    net, model = train_control(studio, circles, learning_rate=1e-2, options=options)
    assert model is studio.model
    assert_differs(steered := controlled(studio, net), plain)
    from_file = controlled(studio, loaders.load_controlnet(saved(studio)[-1]))
    assert (from_file - steered).norm() < 0.05 * (steered - plain).norm()

    run = studio.context.folders.directory("output") / "training/controlnet"
    kinds = ("conditioning", "control", "reconstruction", "samples_cfg_scale_9.00")
    grids = {f"{kind}_gs-000002_e-000001_b-000000.png" for kind in kinds}
    assert {file.name for file in run.rglob("*.png")} == {"loss.png", *grids}
    assert studio.context.previews
    assert studio.context.steps[-1] == (2, 2)


def test_unlocking_trains_the_decoder_and_only_mid_control_one_output(studio, circles):
    net, model = train_control(studio, circles, sd_locked=False, only_mid_control=True)
    assert changed(studio.model, model) == {"output_blocks", "out"}
    assert [path.parent.name for path in saved(studio)] == ["controlnet", "checkpoints"]
    weights = net.recipe.source.open()
    assert weights["middle_block_out.0.weight"].any()
    assert not any(value.any() for key, value in weights.items() if key.startswith("zero_convs"))


def test_hints_come_from_an_annotator_and_sdxl_gets_its_label(studio, classes):
    studio.model, studio.clip, studio.vae = tiny.models(SDXL)
    with pytest.raises(ValueError, match="no hints"):
        train_control(studio, classes)
    net, _ = train_control(studio, classes, annotator="canny")
    assert net.family == SDXL
    assert net.recipe.source.open()["input_hint_block.14.weight"].any()
    with pytest.raises(ValueError, match="another annotator: canny, not scribble"):
        train_control(studio, classes, annotator="scribble")


def test_a_run_resumes_only_with_the_same_loras_layer_and_prediction(studio, circles, tmp_path):
    lora = LoraFile.at(tiny.lora(tmp_path / "ink.safetensors"))

    def train(strengths=(1, 1), last_layer=None, prediction="eps", steps=2):
        model = replace(studio.model, levels=NoiseLevels(prediction))
        clip = replace(studio.clip, last_layer=last_layer)
        base = apply_lora(lora, model, clip, *strengths, warn=pytest.fail)
        training.train_unet(studio.context, *base, studio.vae, circles, **QUICK | {"steps": steps})

    train(steps=1)
    for words, change in {
        "LoRAs or merges in its model": {"strengths": (0.5, 1)},
        "LoRAs or merges in its clip": {"strengths": (1, 0.5)},
        "last layer -2": {"last_layer": -2},
        "kind of prediction": {"prediction": "v"},
    }.items():
        with pytest.raises(ValueError, match=words):
            train(**change)
    train()


@pytest.mark.parametrize("scratch", [False, True])
def test_a_trained_unet_is_a_whole_checkpoint(studio, circles, scratch):
    base = studio.model, studio.clip, studio.vae
    model = training.train_unet(studio.context, *base, circles, scratch=scratch, **QUICK)
    assert "input_blocks" in changed(studio.model, model)
    checkpoint = loaders.load_checkpoint(studio.context, saved(studio)[0])
    assert checkpoint.model.family == model.family
    assert vae_decode(studio.context, studio.sample(model=model), checkpoint.vae).isfinite().all()


def test_a_new_vae_learns_to_reconstruct(studio, circles):
    image = evaluation.dataset_images(circles, 3, 16)

    def error(steps):
        inputs = QUICK | {"steps": steps, "batch_size": 3, "learning_rate": 5e-3}
        training.train_vae(studio.context, circles, size=16, width=8, **inputs)
        vae = loaders.load_vae(saved(studio)[-1])
        rebuilt = vae_decode(studio.context, vae_encode(studio.context, image, vae), vae)
        return (rebuilt - image).abs().mean()

    assert 0.7 * error(1) > error(16)
    assert [path.stem for path in saved(studio)] == ["vae_00001_", "vae_00002_"]


def test_a_uvit_on_classes_samples_through_ksampler(studio, classes):
    trained = uvit.train_uvit(studio.context, classes, prediction="v", **QUICK, **SMALL_UVIT)
    model = uvit.load_uvit(saved(studio)[0])
    assert (model.recipe.config, model.levels) == (trained.recipe.config, trained.levels)

    def sample(label, cfg):
        inputs = uvit.class_label(model, label)._asdict() | {
            "latent_image": uvit.uvit_latent(model)
        }
        method = {"sampler_name": "dpm_solver", "scheduler": "dpm_solver"}
        return studio.sample(model=model, cfg=cfg, **inputs, **method)

    assert uvit.pixel_decode(sample(0, 2)).shape == (1, 16, 16, 3)
    assert not torch.equal(sample(0, 2).samples, sample(1, 2).samples)
    assert_same(sample(0, 0).samples, sample(1, 0).samples)
    with pytest.raises(ValueError, match="Choose from 0 to 1"):
        uvit.class_label(model, 2)
    with pytest.raises(ValueError, match="ClassLabel"):
        studio.sample(model=model, latent_image=uvit.uvit_latent(model))
    with pytest.raises(ValueError, match="UViTLatent"):
        studio.sample(model=model, **uvit.class_label(model)._asdict())


@pytest.mark.parametrize("reads_text", [False, True])
def test_a_uvit_in_latents(studio, circles, reads_text):
    inputs = SMALL_UVIT | {
        "size": 32,
        "vae": studio.vae,
        "clip": studio.clip if reads_text else None,
    }
    model = uvit.train_uvit(studio.context, circles, steps=2, batch_size=2, **inputs)
    if reads_text:
        sides = [encode_prompt(studio.context, text=text, clip=studio.clip) for text in ("red", "")]
    else:
        sides = uvit.class_label(model)
    latent = uvit.uvit_latent(model, 2)
    latent = studio.sample(model=model, positive=sides[0], negative=sides[1], latent_image=latent)
    assert vae_decode(studio.context, latent, studio.vae).shape == (2, 32, 32, 3)


def test_the_tutorial_shows_both_processes(studio, circles):
    trained = tutorial.train_tutorial(studio.context, circles, **QUICK | {"steps": 1})
    denoiser = tutorial.load_tutorial(saved(studio)[0])
    torch.testing.assert_close(export(loaded(denoiser)), trained.source.open(), atol=1e-3, rtol=0)
    image, strip = tutorial.tutorial_sample(studio.context, denoiser, batch_size=1)
    assert strip.shape == (1, 32, 17 * 34 - 2, 3)
    assert torch.equal(strip[:, :, -32:], image)

    forward = tutorial.tutorial_noise(image)
    torch.testing.assert_close(forward[:, :, :32], image, atol=0.01, rtol=0)
    torch.testing.assert_close(forward[:, :, -32:], strip[:, :, :32])


def test_frechet_distance_tells_like_from_unlike(studio, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=28)
    Dinov2Model(config).save_pretrained(tmp_path / "dino")
    (tmp_path / "dino/preprocessor_config.json").write_text(
        '{"image_processor_type": "BitImageProcessor"}'
    )

    def distance(*batches):
        reference = [random(40, 16, 16, 3)]
        model = str(tmp_path / "dino")
        return evaluation.frechet_distance(studio.context, list(batches), reference, model, 28)

    like = random(40, 16, 16, 3, seed=1)
    assert distance(like[:7], like[7:]) == pytest.approx(distance(like), rel=1e-3)
    assert distance(like) < distance(like / 4) / 5
    with pytest.raises(ValueError, match="at least two"):
        distance(like[:1])
