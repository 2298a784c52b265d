"""Telling the user what became of a job's controls."""

from collections.abc import Iterator, Sequence

from diffusion.latent import CELL, Latent
from diffusion.models import Model
from diffusion.resize import crop_to_aspect
from diffusion.sampling.fitting import fitted
from diffusion.sampling.terms import Side, terms_of

NOTICEABLE_CROP = 0.02


def notes(
    model: Model, sides: Sequence[Side], latent: Latent, sigmas: Sequence[float]
) -> Iterator[str]:
    """What a user could not guess: how much of a hint is lost, and which steps it steers."""
    if not any(each.controls for side, _ in sides for each in side.conditions):
        return
    uses = (
        (control, term.area[2:])
        for term in terms_of(fitted(sides, model, latent), latent.samples.shape)
        for control in term.condition.controls
    )
    for control, (rows, columns) in dict.fromkeys(uses):
        name, hint = control.net.recipe.source.name, control.hint[0, ..., 0]
        lost = 1 - crop_to_aspect(hint, rows, columns).numel() / hint.numel()
        if lost > NOTICEABLE_CROP:
            yield (
                f"{lost:.0%} of the {hint.shape[1]}x{hint.shape[0]} hint for {name} was cropped "
                f"to fit {columns * CELL}x{rows * CELL}. FitHint shows what is left."
            )
        steps = len(sigmas) - 1
        steered = [n for n in range(steps) if control.window.holds(sigmas[n], model.levels)]
        if len(steered) < steps:
            which = f"steps {steered[0] + 1} to {steered[-1] + 1}" if steered else "none"
            yield (
                f"{name} steered {which} of the {steps}: start_percent and end_percent are "
                "shares of the noise range, not of the steps."
            )
