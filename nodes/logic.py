"""Choosing between branches of a workflow."""

from typing import Annotated, TypeVar

from graph import Lazy, node

Value = TypeVar("Value")


@node("Switch")
def switch(
    on_true: Lazy[Value],
    on_false: Lazy[Value],
    condition: Annotated[bool, "Which branch to take."] = True,
) -> Value:
    """Pass on one of two values. The other branch does not run."""
    return on_true() if condition else on_false()
