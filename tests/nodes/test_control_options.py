import threading
from dataclasses import replace
from functools import partial

import pytest
import torch

from diffusion.errors import DiffusionError, ModelFileError
from diffusion.models import SD1, SDXL
from diffusion.networks.t2i_adapter import Adapter
from diffusion.sampling.schedulers import SCHEDULERS
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import merged_weights, prefixed, save_tensors
from nodes.control import apply_control_net, control_net_save, fit_hint_to_latent, transfer
from nodes.latents import empty_latent_image
from nodes.loaders import load_control_checkpoint, load_controlnet
from nodes.picture_prompts import apply_ip_adapter, load_clip_vision, load_ip_adapter
from tests import adapters, tiny
from tests.studio import assert_differs, assert_same, prompt, random, studio_fixture  # noqa: F401

NET, ADAPTER, HINT = tiny.control(), adapters.t2i_adapter(), random(1, 72, 72, 3)
both_kinds = pytest.mark.parametrize("net", [NET, ADAPTER], ids=["controlnet", "adapter"])


def steered(studio, net=NET, image=HINT, sampling=None, **options):
    sides = apply_control_net(prompt(1), prompt(2), control_net=net, image=image, **options)
    return studio.sample(**sides._asdict(), **(sampling or {})).samples


def weights(value):
    return merged_weights(value.recipe, torch.float32)


@both_kinds
def test_layer_scales_multiply_the_strength(studio, net):
    halves = ", ".join(["0.5"] * net.layers)
    assert_same(steered(studio, net, layer_scales=halves), steered(studio, net, strength=0.5))
    deepest = steered(studio, net, layer_scales=str([0] * (net.layers - 1) + [1]))
    assert_same(steered(studio, net, only_mid_control=True), deepest)
    assert_differs(deepest, steered(studio, net))


@pytest.mark.parametrize(
    ("text", "message"), [("1, 2", "13 layers, but 2"), ("a", "numbers"), ("nan", "numbers")]
)
def test_bad_layer_scales(text, message):
    with pytest.raises((DiffusionError, ValueError), match=message):
        apply_control_net(prompt(1), control_net=NET, image=HINT, layer_scales=text)


def test_prompt_first_scales_the_residuals_by_powers(studio):
    powers = str([0.825 ** (12 - layer) for layer in range(13)])
    assert_same(steered(studio, mode="prompt_first"), steered(studio, layer_scales=powers))
    assert_same(steered(studio, mode="balanced"), steered(studio, layer_scales="1 " * 13))


@both_kinds
def test_control_first_leaves_the_negative_pass_uncontrolled(studio, net):
    positive = steered(studio, net, sampling={"steps": 1, "cfg": 1})
    negative = studio.sample(steps=1, cfg=0).samples
    actual = steered(studio, net, mode="control_first", sampling={"steps": 1})
    assert_same(actual, negative.lerp(positive, 3))


@both_kinds
def test_a_mask_scales_each_picture_and_place(studio, net):
    pair = {"latent_image": empty_latent_image(72, 72, 2)}
    masks = torch.tensor([0.0, 0.5]).view(2, 1, 1).expand(2, 30, 30)
    masked = steered(studio, net, mask=masks, sampling=pair)
    assert_same(masked[0], studio.sample(**pair).samples[0])
    assert_same(masked[1], steered(studio, net, strength=0.5, sampling=pair)[1])

    left, wide = torch.zeros(1, 8, 64), {"latent_image": empty_latent_image(512, 64), "steps": 1}
    left[..., :32] = 1
    plain = studio.sample(**wide).samples
    near, far = (
        (steered(studio, net, mask=mask, sampling=wide) - plain)[..., :16].abs().mean()
        for mask in (left, 1 - left)
    )
    assert near > 1.3 * far


def test_a_cropped_hint_is_reported_and_can_be_viewed(studio):
    wide, square = random(1, 512, 768, 3), empty_latent_image(512, 512)
    assert fit_hint_to_latent(wide, square).equal(wide[:, :, 128:640])
    shown = steered(studio, image=fit_hint_to_latent(wide, studio.inputs["latent_image"]))
    assert not studio.context.warnings
    assert steered(studio, image=wide).equal(shown)
    (note,) = studio.context.warnings
    assert note.startswith("33% of the 768x512 hint")


def test_the_job_reports_which_steps_were_controlled(studio):
    levels, calls = studio.model.levels, []
    steered(studio, sampling={"steps": 1})
    with studio.context.engine.lease(NET.recipe) as network:
        network.register_forward_hook(lambda *_: calls.append(len(studio.context.steps)))
        studio.context.steps.clear()
        steered(studio, end_percent=0.5, sampling={"steps": 10, "scheduler": "karras"})
    above = [sigma >= levels.sigma_at(0.5) for sigma in SCHEDULERS["karras"](levels, 10)]
    assert calls == list(range(sum(above))) == [0, 1, 2, 3, 4]
    (note,) = studio.context.warnings
    assert "steered steps 1 to 5 of the 10" in note


def test_an_adapter_runs_once_a_job(studio, monkeypatch):
    calls, forward = [], Adapter.forward
    monkeypatch.setattr(Adapter, "forward", lambda *given: calls.append(1) or forward(*given))
    early, _ = apply_control_net(prompt(1), control_net=NET, image=HINT, end_percent=0.3)
    positive, _ = apply_control_net(early, control_net=ADAPTER, image=HINT)
    studio.sample(positive=positive, steps=3)
    assert calls == [1]


def test_an_adapter_for_other_layers_is_refused(studio):
    with pytest.raises(DiffusionError, match="for SDXL"):
        steered(studio, adapters.t2i_adapter(SDXL))
    with pytest.raises(DiffusionError, match="other layers"):
        steered(studio, ADAPTER, sampling={"model": tiny.models(widths=(16, 32, 32, 32)).model})


def test_a_whole_checkpoint_gives_its_own_unet_and_its_control(studio, tmp_path):
    path = tiny.checkpoint(tmp_path / "control_sd15_canny.pth", seed=5)
    tiny.rewrite(path, lambda tensors: tensors.update(prefixed("control_model.", weights(NET))))
    model, _, _, net = load_control_checkpoint(studio.context, path)
    expected = steered(studio, sampling={"model": tiny.models(seed=5).model})
    assert_same(steered(studio, net, sampling={"model": model}), expected)
    assert_same(steered(studio, load_controlnet(path)), steered(studio))


def test_transfer_adds_the_fine_tuning_and_the_result_can_be_saved(studio):
    base, target, tuned = (tiny.models(seed=seed).model for seed in (2, 3, 4))
    original = weights(base)
    change = {key: weight - original[key] for key, weight in weights(target).items()}
    net, model = transfer(NET, base, target, tuned)
    for result, before in ((net, NET), (model, tuned)):
        expected = {key: weight + change.get(key, 0) for key, weight in weights(before).items()}
        torch.testing.assert_close(weights(result), expected)
    assert transfer(NET, base, target).model == target

    control_net_save(studio.context, net)
    (path,) = studio.context.folders.directory("output").rglob("*.safetensors")
    torch.testing.assert_close(weights(load_controlnet(path)), weights(net), rtol=1e-3, atol=1e-3)


def test_what_cannot_be_transferred(studio):
    with pytest.raises(DiffusionError, match="nothing to transfer"):
        transfer(ADAPTER, studio.model, studio.model)
    with pytest.raises(DiffusionError, match="other layers"):
        transfer(NET, studio.model, tiny.models(inpainting=True).model)


def test_ip_adapter_mistakes_are_named(studio, tmp_path):
    config = adapters.ip_config(tiny.UNETS[SD1])
    adapter = load_ip_adapter(adapters.write(tmp_path / "ip", config))
    vision = load_clip_vision(adapters.write(tmp_path / "clip", adapters.VISION))
    wider = adapters.write(tmp_path / "g", replace(adapters.VISION, pooled_width=10))
    apply = partial(apply_ip_adapter, studio.context, ipadapter=adapter, image=HINT)
    with pytest.raises(DiffusionError, match="ip reads features 8 wide, but those of g are 10"):
        apply(studio.model, clip_vision=load_clip_vision(wider))
    with pytest.raises(DiffusionError, match="another kind of model"):
        apply(tiny.models(SDXL).model, clip_vision=vision)
    with pytest.raises(ValueError, match="Link a CLIPVisionLoader"):
        apply(studio.model)
    with pytest.raises(ModelFileError, match="Use CLIPVisionLoader"):
        load_ip_adapter(tmp_path / "clip")
    with pytest.raises(ModelFileError, match="Use IPAdapterModelLoader"):
        load_controlnet(tmp_path / "ip")
    tensors = dict(WeightsFile.at(tmp_path / "ip").open())
    save_tensors(tmp_path / "id", tensors | {"ip_adapter.0.to_q_lora.up.weight": torch.ones(1)})
    with pytest.raises(ModelFileError, match="FaceID"):
        load_ip_adapter(tmp_path / "id")


def test_a_control_and_its_transfer_can_steer_one_picture(studio):
    moved = transfer(NET, studio.model, tiny.models(seed=3).model).control_net
    copy = replace(moved, recipe=replace(moved.recipe, source=replace(NET.recipe.source)))
    results = []

    def sample():
        for second in (moved, copy):
            sides = apply_control_net(prompt(1), prompt(2), control_net=NET, image=HINT)
            sides = apply_control_net(*sides, control_net=second, image=HINT)
            results.append(studio.sample(**sides._asdict()).samples)

    job = threading.Thread(target=sample, daemon=True)
    job.start()
    job.join(60)
    assert len(results) == 2, "The job waits for a network that it holds itself."
    assert_same(*results)
