"""Finding a VAE, alone or within a checkpoint."""

from functools import lru_cache

from diffusion.models import Vae
from diffusion.networks.vae import VaeConfig
from diffusion.recipe import Recipe
from diffusion.weights.files import WeightsFile
from diffusion.weights.kinds import unsupported, wrong_kind
from diffusion.weights.names import from_diffusers_vae
from diffusion.weights.parts import as_stored, count, find_part
from diffusion.weights.traits import Traits

VAE_PREFIX = "first_stage_model."

_PLACES = ((VAE_PREFIX, as_stored), ("", as_stored), ("", from_diffusers_vae))


@lru_cache(maxsize=64)
def find_vae(file: WeightsFile) -> Vae | None:
    part = find_part(file, _PLACES, "decoder.up.0.block.0.conv1.weight")
    if part is None:
        return None
    if "post_quant_conv.weight" not in part.shapes:
        raise unsupported(file, "a VAE for another family, such as Flux or SD3")
    levels = range(count(part.shapes, "decoder.up"))
    config = VaeConfig(
        widths=tuple(part.size(f"decoder.up.{level}.block.0.conv1.weight", 0) for level in levels),
        blocks=count(part.shapes, "decoder.up.0.block") - 1,
        latent_channels=part.size("post_quant_conv.weight", 0),
        groups=Traits.of(file).vae_groups,
    )
    return Vae(Recipe(config, part))


def load_vae(file: WeightsFile) -> Vae:
    if vae := find_vae(file):
        return vae
    raise wrong_kind(file, "a VAE")
