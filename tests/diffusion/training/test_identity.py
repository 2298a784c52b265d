from diffusion.models import Vae
from diffusion.networks.unet import UNetConfig
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe
from diffusion.training.identity import described
from diffusion.weights.parts import InMemory


def test_networks_are_described_in_the_words_that_stored_runs_have():
    vae = Vae(Recipe(VaeConfig(), InMemory("sd.safetensors", {})))
    assert described({"vae": vae})["vae"] == (
        "sd.safetensors with 0 patches, "
        "VaeConfig(widths=(128, 256, 512, 512), blocks=2, latent_channels=4, groups=32)"
    )
    assert str(UNetConfig()) == (
        "UNetConfig(in_channels=4, out_channels=4, widths=(320, 640, 1280, 1280), "
        "encoder_depths=((1, 1), (1, 1), (1, 1), (0, 0)), middle_depth=1, "
        "decoder_depths=((0, 0, 0), (1, 1, 1), (1, 1, 1), (1, 1, 1)), context_width=768, "
        "label_width=0, heads=8, head_width=64, linear_projections=False, groups=32)"
    )
