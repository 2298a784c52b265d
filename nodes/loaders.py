"""Loading models. A loader reads only a file's header: weights load when they are first used."""

from pathlib import Path
from typing import Annotated, NamedTuple

from diffusion.models import ControlNet, Model, Vae
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.t2i_adapter import AdapterConfig
from diffusion.networks.unet import UNetConfig
from diffusion.networks.uvit import UViTConfig
from diffusion.text.encoder import Clip
from diffusion.weights import checkpoints, controlnets, vaes
from diffusion.weights.checkpoints import Checkpoint
from diffusion.weights.files import WeightsFile
from diffusion.weights.lora.layers import LoraFile
from diffusion.weights.lora.patch import apply_lora, lora_family
from diffusion.weights.unets import describe_family
from graph import Fact, Facts, File, Range, node

from .context import Context

ControlNetName = Annotated[Path, File("controlnet")]
LoraName = Annotated[Path, File("loras")]
Strength = Annotated[float, Range(-100, 100, 0.01), "0 changes nothing; below 0 does the opposite."]


class Adapted(NamedTuple):
    model: Model
    clip: Clip


class ControlledCheckpoint(NamedTuple):
    model: Model
    clip: Clip
    vae: Vae
    control_net: ControlNet


def family_facts(value: Model | ControlNet) -> Facts:
    config = value.recipe.config
    config = config.unet if isinstance(config, ControlNetConfig) else config
    if isinstance(config, AdapterConfig) and config.widths != AdapterConfig.widths:
        return ()  # It reads no text, so nothing tells which small model it is for.
    family = value.family.name
    if isinstance(config, UNetConfig | UViTConfig) and config.context_width:
        family = describe_family(value.family, config.context_width)
    return (Fact("family", family, value.recipe.source.name),)


def _checkpoint_facts(ckpt_name: Path) -> dict[str, Facts]:
    facts = family_facts(checkpoints.load_checkpoint(WeightsFile.at(ckpt_name)).model)
    return {"model": facts, "clip": facts}


def _vae_facts(vae_name: Path) -> dict[str, Facts]:
    load_vae(vae_name)  # Refuses a wrong file. Shapes do not tell a VAE's family.
    return {}


def _controlnet_facts(control_net_name: Path) -> dict[str, Facts]:
    return {"control_net": family_facts(load_controlnet(control_net_name))}


def _controlled_facts(control_net_name: Path) -> dict[str, Facts]:
    return _checkpoint_facts(control_net_name) | _controlnet_facts(control_net_name)


def _difference_facts(control_net_name: Path) -> dict[str, Facts]:
    net = controlnets.recognise_control(WeightsFile.at(control_net_name))
    return {"control_net": family_facts(net)}


def _lora_facts(lora_name: Path) -> dict[str, Facts]:
    family = lora_family(LoraFile.at(lora_name))
    return {"model": (Fact("family", family.name, lora_name.name),)} if family else {}


def _lora_fingerprint(lora_name: Path) -> str:
    return repr(LoraFile.at(lora_name).peft_config)


@node(
    "LoadCheckpoint",
    facts=_checkpoint_facts,
    fingerprint=lambda ckpt_name: checkpoints.settings_say_v(ckpt_name),
)
def load_checkpoint(
    context: Context, ckpt_name: Annotated[Path, File("checkpoints")]
) -> Checkpoint:
    """Load a denoising model with its text encoders and its VAE."""
    file = WeightsFile.at(ckpt_name)
    checkpoint = checkpoints.load_checkpoint(file)
    if doubt := checkpoints.prediction_doubt(file, checkpoint.model):
        context.warn(doubt)
    return checkpoint


@node("VAELoader", facts=_vae_facts)
def load_vae(vae_name: Annotated[Path, File("vae")]) -> Vae:
    """Load a VAE, to use in place of a checkpoint's."""
    return vaes.load_vae(WeightsFile.at(vae_name))


@node("ControlNetLoader", facts=_controlnet_facts)
def load_controlnet(control_net_name: ControlNetName) -> ControlNet:
    """Load a ControlNet, a Control-LoRA, a T2I-Adapter or UniControl."""
    return controlnets.load_controlnet(WeightsFile.at(control_net_name))


@node(
    "LoadControlCheckpoint",
    facts=_controlled_facts,
    fingerprint=lambda control_net_name: checkpoints.settings_say_v(control_net_name),
)
def load_control_checkpoint(
    context: Context, control_net_name: ControlNetName
) -> ControlledCheckpoint:
    """Load all of a ControlNet 1.0 or UniControl file, with the UNet that was tuned beside it."""
    checkpoint = load_checkpoint(context, control_net_name)
    return ControlledCheckpoint(*checkpoint, load_controlnet(control_net_name))


@node("DiffControlNetLoader", facts=_difference_facts)
def load_controlnet_difference(model: Model, control_net_name: ControlNetName) -> ControlNet:
    """Load a ControlNet that is stored as its difference from a model, or an ordinary one."""
    return controlnets.load_controlnet(WeightsFile.at(control_net_name), model)


@node("LoraLoader", facts=_lora_facts, fingerprint=_lora_fingerprint)
def load_lora(
    context: Context,
    model: Model,
    clip: Clip,
    lora_name: LoraName,
    strength_model: Strength = 1.0,
    strength_clip: Strength = 1.0,
) -> Adapted:
    """Apply a LoRA, LoCon, LoHa, LoKr or DoRA to a model and its text encoders."""
    file = LoraFile.at(lora_name)
    model, adapted = apply_lora(file, model, clip, strength_model, strength_clip, context.warn)
    return Adapted(model, adapted or clip)


@node("LoraLoaderModelOnly", facts=_lora_facts, fingerprint=_lora_fingerprint)
def load_lora_for_model(
    context: Context, model: Model, lora_name: LoraName, strength_model: Strength = 1.0
) -> Model:
    """Apply a LoRA to a model, and leave the text encoders as they are."""
    return apply_lora(LoraFile.at(lora_name), model, None, strength_model, 0, context.warn)[0]
