from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from diffusion.control.freecontrol import analysis
from diffusion.control.freecontrol.basis import Scatter
from diffusion.control.freecontrol.energy import Factors, energy, stretched, token_attention
from diffusion.control.freecontrol.guide import subject_places
from diffusion.control.freecontrol.probe import taps_of
from diffusion.errors import DiffusionError, ModelFileError
from diffusion.latent import Latent
from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, Reuse
from diffusion.networks.unet import UNetConfig
from diffusion.runtime.engine import Engine
from diffusion.runtime.streams import CudaStreams
from diffusion.sampling.noise import first_noise
from diffusion.weights.saving import save_tensors
from graph import Cancelled
from nodes import freecontrol
from nodes.sampling import k_sampler
from nodes.text import encode_prompt
from sfumato.testing import RecordingContext
from tests import tiny

STEPS = 5
TEXT = "a sketch of a dog"


def random_latent(pictures=1, height=12, width=20):
    return Latent(torch.randn(pictures, 4, height, width, generator=torch.manual_seed(1)))


def scene(context, family=SD1, **options):
    model, clip, _ = tiny.models(family, **options)
    prompts = {"positive": "a cat", "negative": ""}
    prompts = {side: encode_prompt(context, text, clip) for side, text in prompts.items()}

    def analyse(**changes):
        settings = {"steps": STEPS, "width": 64, "height": 64, "pictures": 4, "components": 4}
        return freecontrol.analysis(context, model, **prompts, **settings | changes)

    def sample(**changes):
        return freecontrol.sampler(context, **inputs | changes)

    guide = freecontrol.make_guide(context, model, clip, random_latent(), TEXT, steps=3)
    inputs = {"model": model, "basis": analyse(), "guide": guide, **prompts}
    return SimpleNamespace(**inputs, context=context, clip=clip, analyse=analyse, sample=sample)


@pytest.fixture(scope="module")
def sd1(tmp_path_factory):
    engine = Engine("cpu", "fp32")
    yield scene(RecordingContext(tmp_path_factory.mktemp("base"), engine))
    engine.close()


def assert_close(actual, expected, tolerance=1e-3):
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


def test_weight_0_is_the_original_ddim(sd1):
    plain = k_sampler(
        sd1.context,
        sd1.model,
        steps=STEPS,
        cfg=7.5,
        sampler_name="ddim_original",
        scheduler="ddim_original",
        positive=sd1.positive,
        negative=sd1.negative,
        latent_image=Latent(torch.zeros(1, 4, 12, 20)),
    )
    assert_close(sd1.sample(weight=0).latent.samples, plain.samples, 1e-5)


def five_row_sampling(network, sd1, weight):
    """The method as published: unit-variance latents, and one differentiated pass of five rows."""
    signal = 1 / (1 + sd1.model.levels.table**2)
    positive, negative = (side.conditions[0].context for side in (sd1.positive, sd1.negative))
    contexts = torch.cat([positive, positive, negative, negative, sd1.guide.condition.context])
    pair = first_noise(random_latent(), 0).repeat(2, 1, 1, 1)
    times, attention = [801, 601, 401, 201, 1, 0], 0
    for index, time in enumerate(times[:-1]):
        a, p = signal[time], signal[times[index + 1]]
        guide = sd1.guide.trajectory.at(float((1 / a - 1).sqrt())) * a.sqrt()
        with torch.enable_grad():
            rows = torch.cat([pair, pair, guide]).requires_grad_()
            noise, layers = network.inspect(
                rows.movedim(1, -1),
                torch.full((5,), time),
                network.prepare(contexts),
                taps=(3, 4, 5),
            )
            keys, queries, text = (torch.stack([layer[n] for layer in layers]) for n in range(3))
            gradient = torch.zeros_like(rows)
            if index < 3:
                attention += token_attention(queries[:, 4:], text[:, 4:], 2, torch.eye(77)[5])
                mask = (stretched(attention, 1) > 0.3).float()
                parts = keys[:, :1], keys[:, 4:], keys[:, 1:2]
                total = (
                    weight * min(index / 2, 1) * energy(*parts, mask, sd1.basis[index], Factors())
                )
                gradient[0] = torch.autograd.grad(total, rows)[0][0]
        noise = noise[2:4].lerp(noise[:2], 7.5).movedim(-1, 1)
        pair = p.sqrt() * (pair - (1 - a).sqrt() * noise) / a.sqrt() + (1 - p).sqrt() * noise
        pair = pair - ((1 - p) * (1 - a)).sqrt() * gradient[:2]
    return pair[:1] / SD1.latent_scale


def test_sampling_equals_the_five_row_scheme(sd1):
    engine = sd1.context.engine
    with engine.lease(sd1.model.recipe, plain=True) as network:
        expected, unguided = (engine.call(five_row_sampling, network, sd1, w) for w in (60, 0))
    result = sd1.sample(weight=60, subject="dog", warm_up=0.4)
    assert_close(result.latent.samples - unguided, expected - unguided, 1e-2)
    assert result.mask.shape == (1, 96, 160)
    assert 0 < result.mask.mean() < 1


def test_a_pictures_result_is_independent_of_its_batch(sd1):
    guide = freecontrol.make_guide(sd1.context, sd1.model, sd1.clip, random_latent(2), TEXT, 3)
    batch = sd1.sample(guide=guide, subject="dog", weight=20, batch_size=2)
    assert len(batch.latent.samples) == 4
    assert_close(batch.latent.samples[:1], sd1.sample(subject="dog", weight=20).latent.samples)
    assert torch.equal(batch.mask[0], batch.mask[1])
    assert not torch.equal(batch.mask[0], batch.mask[2])


def test_a_replayed_gradient_reads_each_steps_inputs(sd1, monkeypatch):
    class Replaying(CudaStreams):
        def record(self, function):
            return function

    expected = sd1.sample(subject="dog")
    monkeypatch.setattr(sd1.context.engine, "streams", Replaying(None))
    assert torch.equal(sd1.sample(subject="dog").latent.samples, expected.latent.samples)


def test_a_long_prompt_leaves_the_mask_alone(sd1):
    long = encode_prompt(sd1.context, "cat " * 100, sd1.clip)
    assert torch.equal(
        sd1.sample(subject="dog", positive=long).mask, sd1.sample(subject="dog").mask
    )


@pytest.mark.parametrize(
    ("family", "options"),
    [(SD2, {"prediction": "v"}), (SDXL, {}), (SDXL_REFINER, {}), (SD1, {"inpainting": True})],
)
def test_every_unet_can_be_guided(sd1, family, options):
    other = scene(sd1.context, family, **options)
    guided, unguided = (other.sample(subject="dog", weight=w).latent.samples for w in (600, 0))
    assert (guided - unguided).abs().mean() > 0.01 * unguided.abs().mean()


def test_the_taps_are_the_published_blocks(sd1):
    full_size = replace(sd1.model, recipe=replace(sd1.model.recipe, config=UNetConfig()))
    assert taps_of(full_size) == (range(3, 6), 3, 1280)
    assert taps_of(tiny.models(SDXL).model).blocks == range(3)


def test_streamed_components_equal_a_whole_svd():
    keys = torch.randn(2, 500, 6, generator=torch.manual_seed(0)) * torch.arange(1, 7) + 100
    scatter = Scatter()
    for part in keys.split([1, 300, 199], dim=1):
        scatter.add(part)
    means, axes = scatter.components(3)
    assert_close(means, keys.mean(1), 1e-6)
    expected = torch.linalg.svd(keys - keys.mean(1, keepdim=True), full_matrices=False).Vh[:, :3]
    assert_close((axes @ expected.mT).abs(), torch.eye(3).expand(2, 3, 3))


def test_the_basis_is_the_same_one_seed_at_a_time(sd1, monkeypatch):
    monkeypatch.setattr(analysis, "BATCH_VALUES", 1)
    basis = sd1.analyse()
    assert basis.axes.shape == (3, 3, 4, 32)
    assert_close(basis.means, sd1.basis.means)
    assert_close(basis.axes, sd1.basis.axes, 1e-2)


def test_a_saved_basis_gives_the_same_picture(sd1):
    freecontrol.save(sd1.context, sd1.basis, "cats")
    loaded = freecontrol.load(sd1.context.folders.find("freecontrol", "cats_00001_.safetensors"))
    assert torch.equal(sd1.sample(basis=loaded).latent.samples, sd1.sample().latent.samples)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [(None, "not a FreeControl basis"), ({"sfumato.freecontrol": "2"}, "newer Sfumato")],
)
def test_other_files_are_refused(tmp_path, metadata, message):
    save_tensors(tmp_path / "odd.safetensors", {"axes": torch.zeros(1)}, metadata)
    with pytest.raises(ModelFileError, match=f"odd.safetensors is .*{message}"):
        freecontrol.load(tmp_path / "odd.safetensors")


def test_a_noised_guide_is_the_picture_plus_noise(sd1):
    latent = random_latent()
    guide = freecontrol.make_guide(sd1.context, sd1.model, sd1.clip, latent, TEXT, steps=0, seed=7)
    expected = latent.samples * SD1.latent_scale + 2.5 * first_noise(latent, 7)
    assert_close(guide.trajectory.at(2.5), expected, 1e-5)


def test_subjects_are_found_at_every_occurrence_and_in_later_chunks():
    assert subject_places("A (dog:1.2) and a red Dog", "dog, red") == [2, 5, 6]
    assert subject_places("a " * 75 + "big dog", "dog") == [79]
    assert subject_places("a sfumato", "sfumato")[:2] == [2, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subject": "horse"}, "'horse', which the guide's prompt"),
        ({"model": replace(tiny.models().model, reuse=Reuse(2, 1))}, "ReuseFeatures would mix"),
        ({"end": 1.0}, "guides 5 steps, but the basis covers 3"),
    ],
)
def test_mistakes_are_explained(sd1, changes, message):
    with pytest.raises(DiffusionError, match=message):
        sd1.sample(**changes)


def test_an_empty_mask_is_reported(sd1):
    speck = freecontrol.make_guide(
        sd1.context, sd1.model, sd1.clip, random_latent(1, 4, 4), TEXT, 0
    )
    with pytest.raises(DiffusionError, match="the mask is empty"):
        sd1.sample(guide=speck, subject="dog")


def test_another_models_basis_is_refused_or_doubted(sd1):
    with pytest.raises(DiffusionError, match=r"\(SDXL\), and does not fit tiny \(SD1\)"):
        sd1.sample(basis=replace(sd1.basis, family_name="SDXL"))
    sd1.sample(basis=replace(sd1.basis, model_name="other.safetensors"))
    assert "comes from other.safetensors" in sd1.context.warnings[-1]


def test_cancelling_releases_the_networks(sd1, monkeypatch):
    monkeypatch.setattr(sd1.context, "cancelled", True)
    for work in (sd1.sample, sd1.analyse):
        with pytest.raises(Cancelled):
            work()
    sd1.context.engine.free()
    assert sd1.context.engine.store.size == 0


def test_components_span_each_colour_in_each_layer(sd1):
    image = freecontrol.components(sd1.context, sd1.model, sd1.basis, sd1.guide)
    assert image.shape == (3, 96, 160, 3)
    assert image.amin((1, 2)).max() == 0 and image.amax((1, 2)).min() > 0.999
    shifted = freecontrol.components(sd1.context, sd1.model, sd1.basis, sd1.guide, first=2)
    assert_close(shifted[..., 0], image[..., 2])
