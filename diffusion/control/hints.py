"""Fitting hints to a latent, and saying what that did."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from diffusion.conditioning import Area
from diffusion.latent import CELL
from diffusion.models import Model
from diffusion.resize import crop_to_aspect, fit_batch, mask_batch, resize
from diffusion.sampling.terms import Side, terms_of

NOTICEABLE_CROP = 0.02


def fit_hint(hint: Tensor, height: int, width: int, channels: int = 3) -> Tensor:
    """The hint as a network receives it: cropped around its centre, then resized."""
    if hint.shape[1:3] != (height, width):
        hint = resize(hint.movedim(-1, 1), height, width, "nearest-exact", crop=True).movedim(1, -1)
    if hint.shape[-1] == channels:
        return hint
    colours = hint[..., :3]
    return colours.mean(-1, keepdim=True) if channels == 1 else colours.expand(-1, -1, -1, 3)


def fit_mask(mask: Tensor, pictures: int, area: Area) -> Tensor:
    """[pictures, height, width, 1] in latent cells, cropped as its hint is."""
    mask = resize(mask_batch(mask)[:, None], area.height, area.width, "area", crop=True)
    return fit_batch(mask, pictures).movedim(1, -1)


def notes(
    model: Model, sides: Sequence[Side], shape: Sequence[int], sigmas: Sequence[float]
) -> Iterator[str]:
    """What a user could not guess: how much of a hint is lost, and which steps it steers."""
    if not any(each.controls for side, _ in sides for each in side.conditions):
        return
    uses = (
        (control, term.area[2:])
        for term in terms_of(sides, shape)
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
