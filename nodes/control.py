"""Steering a sampler with a picture."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from diffusion.conditioning import Conditioning, Control
from diffusion.control.controls import checked_scales
from diffusion.control.hints import fit_hint
from diffusion.control.transfer import transfer_control, transferred
from diffusion.latent import CELL, Latent
from diffusion.models import ControlNet, Model, Vae, Window
from diffusion.networks.controlnet import Task
from diffusion.networks.unicontrol import TASKS, UniControlConfig
from diffusion.text.encoder import Clip, encode
from diffusion.weights.saving import save_controlnet
from graph import Choices, Range, node

from .context import Context
from .images import check_prefix
from .ports import End, Image, Mask, Start

SOFTENING = 0.825
"""Each shallower residual's share of the one below it, where the prompt is to come first."""


class Sides(NamedTuple):
    positive: Conditioning
    negative: Conditioning


class Transferred(NamedTuple):
    control_net: ControlNet
    model: Model


@node("ApplyControlNet")
def apply_control_net(
    positive: Conditioning,
    negative: Annotated[Conditioning | None, "Without it, the sampler's is steered too."] = None,
    *,
    control_net: ControlNet,
    image: Annotated[Image, "The hint. It is cropped to the latent's proportions and resized."],
    strength: Annotated[float, Range(0, 10, 0.01), "How hard to follow. 0 ignores the hint."] = 1.0,
    start_percent: Start = 0.0,
    end_percent: End = 1.0,
    mode: Annotated[
        Literal["balanced", "prompt_first", "control_first", "guess"],
        "prompt_first weakens fine detail, control_first spares the negative, guess does both.",
    ] = "balanced",
    layer_scales: Annotated[str, "A factor for each layer, the deepest last: 0.5, 0.5, ..."] = "",
    only_mid_control: Annotated[bool, "Steer the deepest layer alone: the layout."] = False,
    mask: Annotated[Mask | None, "The hint counts where this is 1, and not where it is 0."] = None,
    vae: Annotated[Vae | None, "Unused: these ControlNets read pixels."] = None,
) -> Sides:
    """Make a picture follow a hint, such as edges, depth or a pose. Chain it for several hints."""
    steers_negative = mode in ("balanced", "prompt_first")
    sides = Sides(positive, negative or Conditioning(()))
    if strength == 0:
        return sides
    control = Control(
        control_net,
        image,
        strength,
        Window(start_percent, end_percent),
        _scales(control_net, layer_scales, mode in ("prompt_first", "guess"), only_mid_control),
        both_sides=steers_negative and negative is None,
        mask=mask,
    )
    return Sides(
        _with(sides.positive, control, whole_chain=steers_negative),
        _with(sides.negative, control, whole_chain=False) if steers_negative else sides.negative,
    )


@node("FitHint")
def fit_hint_to_latent(image: Image, latent: Latent) -> Image:
    """Show a hint as a ControlNet receives it when this latent is sampled."""
    height, width = latent.samples.shape[2:]
    return fit_hint(image, height * CELL, width * CELL)


@node("UniControlTask")
def unicontrol_task(
    context: Context,
    control_net: ControlNet,
    clip: Annotated[Clip, "Best that of the UniControl file itself."],
    task: Annotated[str, Choices(lambda: TASKS), "The kind of hint."] = "canny",
    version: Annotated[Literal["1.1", "1.0"], "Files do not say which they are."] = "1.1",
) -> ControlNet:
    """Tell UniControl which kind of hint it will be given."""
    if not isinstance(control_net.config, UniControlConfig):
        raise ValueError(
            f"{control_net.recipe.source.name} is not a UniControl model, so it has no tasks. "
            "Connect it straight to ApplyControlNet."
        )
    # It was trained on the start token's output, which no later word of a prompt can change.
    start = encode(context.engine, replace(clip, last_layer=None), "").context[:, 0]
    return replace(control_net, task=Task(TASKS.index(task), start, version))


@node("TransferControl")
def transfer(
    control_net: ControlNet,
    base: Annotated[Model, "The checkpoint that the control was trained on."],
    target: Annotated[Model, "A fine-tune of it. Take clip and vae from this one."],
    tuned: Annotated[Model | None, "The UNet of a ControlNet 1.0 file, to carry over too."] = None,
) -> Transferred:
    """Adapt a ControlNet to a fine-tuned checkpoint, by adding what the fine-tuning changed."""
    recipe = transferred(tuned.recipe, base, target) if tuned else target.recipe
    return Transferred(transfer_control(control_net, base, target), replace(target, recipe=recipe))


@node("ControlNetSave", output=True, facts=check_prefix)
def control_net_save(
    context: Context,
    control_net: ControlNet,
    filename_prefix: Annotated[str, "A `/` makes a subfolder."] = "controlnet/Sfumato",
) -> None:
    """Save a ControlNet in the output folder, in float16."""
    write = partial(save_controlnet, net=control_net, metadata=context.metadata)
    context.show("files", [context.folders.save("output", filename_prefix, ".safetensors", write)])


def _with(conditioning: Conditioning, control: Control, whole_chain: bool) -> Conditioning:
    """With `whole_chain`, earlier controls follow this one in which sides they steer."""

    def aligned(earlier: Control) -> Control:
        differs = whole_chain and earlier.both_sides != control.both_sides
        return replace(earlier, both_sides=control.both_sides) if differs else earlier

    return Conditioning(
        tuple(
            replace(condition, controls=(*map(aligned, condition.controls), control))
            for condition in conditioning.conditions
        )
    )


def _scales(net: ControlNet, text: str, softens: bool, only_mid: bool) -> tuple[float, ...] | None:
    given = _numbers(text)
    if not (given or softens or only_mid):
        return None
    ratio = 0.0 if only_mid else SOFTENING if softens else 1.0
    scales = checked_scales(net, given)
    return tuple(scale * ratio ** (len(scales) - n) for n, scale in enumerate(scales, 1))


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, re.findall(r"[^\s,\[\]]+", text)))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise ValueError("layer_scales must be numbers with commas between, such as 0.5, 1, 1.")
    return numbers
