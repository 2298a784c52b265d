"""What is wrong with a workflow, as data."""

import difflib
import heapq
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

MAX_COMPARED = 200

Code = Literal[
    "malformed",
    "no_outputs",
    "unknown_node",
    "unknown_input",
    "missing_input",
    "bad_link",
    "wrong_link_type",
    "wrong_type",
    "too_small",
    "too_large",
    "not_a_choice",
    "missing_file",
    "cycle",
    "mismatch",
    "refused",
]


@dataclass(frozen=True)
class Problem:
    code: Code
    message: str
    """What was expected and found, and the cure."""
    node: str | None = None
    node_type: str | None = None
    input: str | None = None

    def __str__(self) -> str:
        place = place_of(self.node, self.node_type, self.input)
        return f"{place}: {self.message}" if place else self.message


class WorkflowError(ValueError):
    """A workflow cannot be read or cannot run."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class BadValue(ValueError):
    """A problem whose place the caller knows."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def malformed(message: str, node: str | None = None, input: str | None = None) -> WorkflowError:
    return WorkflowError(Problem("malformed", message, node, input=input))


def place_of(node: str | None, node_type: str | None = None, input: str | None = None) -> str:
    if node is None:
        return ""
    return f"Node {brief(node)}" + f" ({node_type})" * bool(node_type) + f", {input}" * bool(input)


def brief(value: object) -> str:
    """A user's value, quoted and cut short for a message."""
    quoter = reprlib.Repr()
    quoter.maxstring, quoter.maxlevel = 120, 2
    return quoter.repr(value)


def suggest(wrong: object, options: Iterable[object]) -> str:
    """A sentence that offers the nearest options, or all of a few. It may be empty."""
    names = [str(option) for option in options]
    word = str(wrong)[:100]
    if len(names) > MAX_COMPARED:
        # difflib is slow, so it gets only the names that share the most pieces with the word.
        pieces = [word[start : start + 3] for start in range(0, len(word), 3)]
        names = heapq.nlargest(
            MAX_COMPARED, names, lambda name: (sum(map(name.__contains__, pieces)), -len(name))
        )
    if near := difflib.get_close_matches(word, names):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 12 else ""
