"""Inputs and limits that nodes which resize or repeat have in common."""

from typing import Annotated

from graph import Facts, Range

from .ports import MAX_BATCH, MAX_SIDE

MAX_PIXELS = 2 * MAX_SIDE**2

Position = Annotated[int, Range(0, MAX_SIDE), "In pixels, from the top left."]
Margin = Annotated[int, Range(0, MAX_SIDE), "In pixels."]
Copies = Annotated[int, Range(1, MAX_BATCH)]
BatchIndex = Annotated[int, Range(0, MAX_BATCH - 1), "The first to take, counting from 0."]
Crop = Annotated[bool, "Cut to the new proportions around the centre, instead of stretching."]
ScaleBy = Annotated[float, Range(0.01, 8, 0.01), "Multiplies the size that the other inputs give."]


def check_size(count: int, height: int, width: int) -> None:
    """Refuses a batch before it is allocated, where it could exhaust the machine's memory."""
    if count * height * width > MAX_PIXELS:
        raise ValueError(
            f"{count} pictures of {width}x{height} are more than {MAX_PIXELS:,} pixels. "
            "Use a smaller size or batch."
        )


def check_given_size(
    batch_size: int | Facts, height: int | Facts, width: int | Facts
) -> dict[str, Facts]:
    """The same before the job is queued. A number that comes by a link counts as 1 until then."""
    check_size(*(each if isinstance(each, int) else 1 for each in (batch_size, height, width)))
    return {}
