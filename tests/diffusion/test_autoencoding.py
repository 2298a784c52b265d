from contextlib import closing
from dataclasses import replace

import pytest
import torch

from diffusion import autoencoding
from diffusion.errors import DiffusionError
from diffusion.models import Vae
from diffusion.networks.vae import Autoencoder
from diffusion.runtime.engine import Engine
from diffusion.runtime.hardware import Hardware
from diffusion.weights.parts import InMemory
from tests import tiny

VAE = Vae(tiny.recipe(tiny.VAE))
LATENT = torch.randn(2, 4, 5, 7, generator=torch.Generator().manual_seed(0))


def scaled(factor, *keys):
    tensors = tiny.weights(tiny.VAE)
    tensors |= {key: tensors[key] * factor for key in keys}
    return Vae(replace(VAE.recipe, source=InMemory("scaled.safetensors", tensors)))


@pytest.fixture
def engine():
    with closing(Engine("cpu", "fp32")) as engine:
        yield engine


def test_encoding_crops_around_the_centre(engine):
    pixels = torch.rand(1, 21, 38, 3)
    expected = autoencoding.encode(engine, VAE, pixels[:, 2:18, 3:35])
    assert torch.equal(autoencoding.encode(engine, VAE, pixels), expected)


def test_a_picture_that_does_not_fit_is_decoded_in_seamless_tiles(engine, monkeypatch):
    def cramped(network, latent):
        if max(latent.shape[1:3]) > 40:
            raise torch.OutOfMemoryError
        return latent[..., :3].repeat_interleave(8, 1).repeat_interleave(8, 2)

    monkeypatch.setattr(Autoencoder, "decode", cramped)
    latent = torch.rand(1, 4, 33, 75)
    expected = torch.nn.functional.interpolate(latent[:, :3], scale_factor=8).movedim(1, -1)
    torch.testing.assert_close(autoencoding.decode(engine, VAE, latent), expected / 2 + 0.5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_activations_beyond_float16_still_give_the_picture(engine, device):
    vae = scaled(2.0**17, "decoder.conv_in.weight", "decoder.conv_in.bias")
    with closing(Engine(device, "fp16")) as half:
        actual = autoencoding.decode(half, vae, LATENT)
    assert (actual - autoencoding.decode(engine, vae, LATENT)).abs().mean() < 0.01


def test_nan_is_an_error_and_not_a_black_picture(engine):
    with pytest.raises(DiffusionError, match=r"scaled\.safetensors computed NaN"):
        autoencoding.decode(engine, scaled(torch.nan, "decoder.conv_out.bias"), LATENT)


@pytest.fixture
def tiles_seen(monkeypatch):
    seen, decode = [], Autoencoder.decode

    def watched(network, latent):
        seen.append(tuple(latent.shape[1:3]))
        return decode(network, latent)

    monkeypatch.setattr(Autoencoder, "decode", watched)
    return seen


def test_a_cpu_tiles_evenly_before_memory_runs_out(engine, tiles_seen, monkeypatch):
    monkeypatch.setattr(Hardware, "memory", 2**20)
    autoencoding.decode(engine, VAE, torch.zeros(1, 4, 2, 34))
    assert tiles_seen == [(2, 21), (2, 21)]


@pytest.mark.parametrize(
    ("overlap", "widths"),
    [(0, [12, 4, 4, 4, 8, 4]), (1, [12, 4, 4, 4, 3, 8, 5]), (9, [12, 4, 4, 4, 4, 4, 8, 6])],
)
def test_chosen_tiles_overlap_as_asked_in_three_shapes(engine, tiles_seen, overlap, widths):
    autoencoding.decode(engine, VAE, torch.zeros(1, 4, 3, 12), autoencoding.Tiling(8, overlap))
    assert [width for _, width in tiles_seen] == widths


def test_a_batch_can_be_stopped_between_pictures(engine, tiles_seen):
    def stop():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        autoencoding.decode(engine, VAE, LATENT, check=stop)
    assert len(tiles_seen) == 1
