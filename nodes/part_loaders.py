"""Loading a model that comes without its other parts, or with a file of settings."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from diffusion.models import Model
from diffusion.weights import checkpoints
from diffusion.weights.checkpoints import Checkpoint
from diffusion.weights.files import WeightsFile
from graph import Facts, File, node

from .context import Context
from .loaders import family_facts, load_checkpoint


def _facts(path: Path, *outputs: str) -> dict[str, Facts]:
    model = checkpoints.load_checkpoint(WeightsFile.at(path)).model
    return dict.fromkeys(outputs, family_facts(model))


@node(
    "UNETLoader",
    category="loaders",
    facts=lambda unet_name: _facts(unet_name, "model"),
    fingerprint=lambda unet_name: checkpoints.settings_say_v(unet_name),
)
def load_unet(context: Context, unet_name: Annotated[Path, File("diffusion_models")]) -> Model:
    """Load a denoising model alone."""
    return load_checkpoint(context, unet_name).model


@node(
    "CheckpointLoader",
    category="loaders",
    facts=lambda ckpt_name: _facts(ckpt_name, "model", "clip"),
    fingerprint=lambda ckpt_name: checkpoints.settings_say_v(ckpt_name),
)
def load_checkpoint_with_config(
    config_name: Annotated[Path, File("configs"), "Only its prediction and CLIP layer are read."],
    ckpt_name: Annotated[Path, File("checkpoints")],
) -> Checkpoint:
    """Load a checkpoint with the YAML file that it was published with."""
    file = WeightsFile.at(ckpt_name)
    model, clip, vae = checkpoints.load_checkpoint(file)
    if (settings := checkpoints.read_settings(config_name)) is None:
        raise ValueError(
            f"{config_name.name} has no `model: params:`. Choose a checkpoint's YAML file."
        )
    if settings.get("parameterization") == "v":
        model = replace(model, levels=replace(model.levels, prediction="v"))
    elif checkpoints.is_only_described_as_v(file):
        model = replace(model, levels=replace(model.levels, prediction="eps"))
    match settings:
        case {"cond_stage_config": {"params": {"layer_idx": int(layer)}}}:
            clip = replace(clip, last_layer=layer)
    return Checkpoint(model, clip, vae)
