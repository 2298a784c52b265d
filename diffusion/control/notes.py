"""Telling the user what became of a job's controls."""

from collections.abc import Sequence

from diffusion.conditioning import Area, Control
from diffusion.latent import CELL, Latent
from diffusion.models import Model
from diffusion.resize import crop_to_aspect
from diffusion.sampling.fitting import fitted
from diffusion.sampling.terms import Side, terms_of

NOTICEABLE_CROP = 0.02


def notes(
    model: Model, sides: Sequence[Side], latent: Latent, sigmas: Sequence[float]
) -> list[str]:
    """What a user could not guess: how much of a hint is lost, and which steps it steers."""
    if not any(each.controls for side, _ in sides for each in side.conditions):
        return []
    found = (
        note
        for term in terms_of(fitted(sides, model, latent), latent.samples.shape)
        for control in term.condition.controls
        for note in (_cropping(control, term.area), _timing(control, model, sigmas))
    )
    return list(dict.fromkeys(filter(None, found)))


def _cropping(control: Control, area: Area) -> str | None:
    hint = control.hint[0, ..., 0]
    lost = 1 - crop_to_aspect(hint, area.height, area.width).numel() / hint.numel()
    if lost <= NOTICEABLE_CROP:
        return None
    return (
        f"{lost:.0%} of the {hint.shape[1]}x{hint.shape[0]} hint for "
        f"{control.net.recipe.source.name} was cropped to fit {area.width * CELL}x"
        f"{area.height * CELL}. FitHint shows what is left."
    )


def _timing(control: Control, model: Model, sigmas: Sequence[float]) -> str | None:
    steps = sigmas[:-1]
    steered = [n for n, sigma in enumerate(steps, 1) if control.window.holds(sigma, model.levels)]
    if len(steered) == len(steps):
        return None
    which = f"steps {steered[0]} to {steered[-1]}" if steered else "none"
    return (
        f"{control.net.recipe.source.name} steered {which} of the {len(steps)}: start_percent and "
        "end_percent are shares of the noise range, not of the steps."
    )
