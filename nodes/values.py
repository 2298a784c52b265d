"""Plain values, to share between several inputs or to look at."""

from typing import Annotated, Any, NamedTuple

from graph import Context, node

from .ports import Image, Prompt

MAX_SHOWN_LETTERS = 100_000


class Size(NamedTuple):
    width: int
    height: int
    batch_size: int


@node("PrimitiveInt")
def primitive_int(value: int = 0) -> int:
    """A whole number."""
    return value


@node("PrimitiveFloat")
def primitive_float(value: float = 0.0) -> float:
    """A number."""
    return value


@node("PrimitiveBoolean")
def primitive_boolean(value: bool = False) -> bool:
    """True or false."""
    return value


@node("PrimitiveString")
def primitive_string(value: Prompt = "") -> str:
    """A text."""
    return value


@node("GetImageSize")
def get_image_size(image: Image) -> Size:
    """A picture's sides in pixels, and how many there are in its batch."""
    return Size(image.shape[2], image.shape[1], len(image))


@node("PreviewAny", output=True)
def preview_any(context: Context, source: Annotated[Any, "Any output."]) -> None:
    """Show a value as text."""
    context.show("text", [str(source)[:MAX_SHOWN_LETTERS]])
