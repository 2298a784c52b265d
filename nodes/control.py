"""Steering a sampler with a picture."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

from diffusion.conditioning import Conditioning, Control, Window
from diffusion.models import ControlNet, Vae
from diffusion.networks.controlnet import ControlNetConfig
from graph import Range, node

from .ports import Fraction, Image

SOFTENING = 0.825
"""Each shallower residual's share of the one below it, where the prompt is to come first."""


class Sides(NamedTuple):
    positive: Conditioning
    negative: Conditioning


@node("ApplyControlNet")
def apply_control_net(
    positive: Conditioning,
    negative: Annotated[Conditioning | None, "Without it, the sampler's is steered too."] = None,
    *,
    control_net: ControlNet,
    image: Annotated[Image, "The hint. It is cropped to the latent's proportions and resized."],
    strength: Annotated[float, Range(0, 10, 0.01)] = 1.0,
    start_percent: Annotated[Fraction, "A share of the noise range, not of the steps."] = 0.0,
    end_percent: Annotated[Fraction, "0 is pure noise, and 1 the finished picture."] = 1.0,
    mode: Annotated[
        Literal["balanced", "prompt_first", "control_first", "guess"],
        "prompt_first weakens fine detail, control_first spares the negative, guess does both.",
    ] = "balanced",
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
        layer_scales=_softened(control_net) if mode in ("prompt_first", "guess") else None,
        both_sides=steers_negative and negative is None,
    )
    return Sides(
        _with(sides.positive, control, whole_chain=steers_negative),
        _with(sides.negative, control, whole_chain=False) if steers_negative else sides.negative,
    )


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


def _softened(control_net: ControlNet) -> tuple[float, ...]:
    config = control_net.recipe.config
    unet = getattr(config, "unet", ControlNetConfig().unet)
    return tuple(SOFTENING**depth for depth in range(len(unet.skip_widths), -1, -1))
