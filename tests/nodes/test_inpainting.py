import pytest
import torch

from diffusion.latent import Latent
from diffusion.sampling.fitting import fitted
from nodes import inpainting as nodes
from nodes.latents import vae_decode, vae_encode
from tests import tiny
from tests.studio import assert_differs, assert_same, prompt, random, studio_fixture  # noqa: F401


def hole(height=72, width=72):
    mask = torch.zeros(1, height, width)
    mask[:, 24:40, 32:48] = 1
    return mask


@pytest.mark.parametrize("sampler_name", ["euler", "ddim", "dpmpp_2m_sde"])
def test_a_noise_mask_keeps_the_rest_of_the_latent(studio, sampler_name):
    latent = nodes.set_latent_noise_mask(Latent(random(1, 4, 9, 9)), hole()[0])
    result = studio.sample(latent_image=latent, sampler_name=sampler_name).samples
    changed = (result - latent.samples).abs().amax(1) > 1e-4
    assert torch.equal(changed, hole()[:, ::8, ::8].bool())


@pytest.mark.parametrize(("size", "feather"), [((72, 72), 0), ((75, 78), 3)])
def test_pasting_back_keeps_every_other_byte(studio, size, feather):
    original = (random(1, *size, 3) * 255).byte()
    picture, mask = original, hole(*size)
    for seed in range(5):
        pixels = picture / 255
        latent = nodes.vae_encode_for_inpaint(studio.context, pixels, studio.vae, mask)
        latent = studio.sample(latent_image=latent, seed=seed, steps=1)
        repainted = vae_decode(studio.context, latent, studio.vae)
        picture = (nodes.paste_back(pixels, repainted, mask, feather) * 255).byte()
    assert torch.equal((picture != original).any(-1), mask.bool())


def test_pasting_back_refuses_another_size():
    with pytest.raises(ValueError, match="is 32x32, but the original is 72x72"):
        nodes.paste_back(random(1, 72, 72, 3), random(1, 32, 32, 3), hole())


def test_keeping_some_of_an_erased_hole_gives_a_warning(studio):
    latent = nodes.vae_encode_for_inpaint(studio.context, random(1, 72, 72, 3), studio.vae, hole())
    filled = studio.sample(latent_image=latent)
    studio.sample(latent_image=filled, denoise=0.6)
    assert not studio.context.warnings
    studio.sample(latent_image=latent, denoise=0.6)
    assert "InpaintModelConditioning" in studio.context.warnings[0]


def test_erasing_greys_the_mask_and_grows_only_the_noise_mask(studio):
    pixels = random(1, 72, 72, 3)
    latent = nodes.vae_encode_for_inpaint(studio.context, pixels, studio.vae, hole(), 5)
    pixels[:, 24:40, 32:48] = 0.5
    assert_same(latent.samples, vae_encode(studio.context, pixels, studio.vae).samples)
    assert latent.noise_mask.sum() == latent.noise_mask[:, 22:42, 30:50].sum() == 20 * 20


def test_an_inpainting_model_sees_the_hole_either_way(studio):
    model, pixels = tiny.models(inpainting=True).model, random(1, 72, 72, 3)
    erased = nodes.vae_encode_for_inpaint(studio.context, pixels, studio.vae, hole(), 0)
    positive, negative, whole = nodes.inpaint_model_conditioning(
        studio.context, prompt(1), prompt(2), studio.vae, pixels, hole()
    )
    expected = torch.cat([hole()[None, :, ::8, ::8], erased.samples * 0.18215], dim=1)
    for conditioning, latent in ((prompt(1), erased), (positive, whole)):
        ((seen, _),) = fitted([(conditioning, 1.0)], model, latent)
        assert_same(seen.conditions[0].extra_channels, expected)
    shown = studio.sample(model=model, positive=positive, negative=negative)
    assert_differs(shown.samples, studio.sample(model=model).samples)


def test_an_editing_model_sees_the_unscaled_picture(studio):
    model, pixels = tiny.models(in_channels=8).model, random(1, 72, 72, 3)
    positive, _, latent = nodes.instruct_pix_to_pix_conditioning(
        studio.context, prompt(1), prompt(2), studio.vae, pixels
    )
    ((seen, _),) = fitted([(positive, 1.0)], model, latent)
    expected = vae_encode(studio.context, pixels, studio.vae).samples
    assert_same(seen.conditions[0].extra_channels, expected)
    assert studio.sample(model=model, positive=positive, latent_image=latent).samples.any()


def test_darker_greys_change_less_under_differential_diffusion(studio):
    model = nodes.differential_diffusion(studio.model)
    mask = torch.tensor([0.2, 0.5, 1.0]).repeat_interleave(3).expand(1, 9, 9)
    latent = Latent(random(1, 4, 9, 9), mask)
    result = studio.sample(model=model, latent_image=latent, steps=4, scheduler="simple").samples
    dark, grey, white = (part.abs().mean() for part in (result - latent.samples).split(3, dim=-1))
    assert dark < 1e-5 < grey < white


def test_outpainting_masks_the_margin_and_fades_inwards():
    image, mask = nodes.image_pad_for_outpaint(torch.ones(1, 9, 9, 3), left=2, feathering=4)
    assert image[0, 4, :3, 0].tolist() == [0.5, 0.5, 1]
    assert mask[0, 4].tolist() == [1, 1, 1, 9 / 16, 4 / 16, 1 / 16, 0, 0, 0, 0, 0]
