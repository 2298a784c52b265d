from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pytest

from graph import Choices, Context, File, Lazy, Port, Range, node
from graph.definition import definition_of
from graph.ports import fits


class ControlNet:
    pass


class Pair(NamedTuple):
    left: Annotated[bytes, Port("IMAGE"), "The left one."]
    rest: list[int]


Level = Annotated[int, Range(0, 255), "General help."]


def test_a_signature_gives_ports_bounds_and_help():
    @node
    def mix_well(
        context: Context,
        net: ControlNet,
        file: Annotated[Path, File("loras")],
        many: list[float],
        later: Lazy[ControlNet],
        either: int | ControlNet,
        level: Annotated[Level, "Better help."] = 3,
        mode: Literal["a", "b"] = "a",
        named: Annotated[str, Choices(lambda: "xy")] = "x",
        extra: Level | None = None,
    ) -> Pair:
        """Mix things."""

    definition = definition_of(mix_well)
    inputs = definition.inputs
    assert (definition.name, definition.description) == ("MixWell", "Mix things.")
    assert definition.context_parameter == "context"
    assert {name: port.type for name, port in inputs.items()} == {
        "net": "CONTROL_NET",
        "file": "STRING",
        "many": "FLOAT",
        "later": "CONTROL_NET",
        "either": "INT,CONTROL_NET",
        "level": "INT",
        "mode": "STRING",
        "named": "STRING",
        "extra": "INT",
    }
    assert (inputs["file"].folder, inputs["many"].is_list, inputs["later"].lazy) == ("loras", 1, 1)
    assert (inputs["level"].help, inputs["level"].range) == ("Better help.", Range(0, 255))
    assert [*inputs["mode"].choices(), *inputs["named"].choices()] == ["a", "b", "x", "y"]
    assert inputs["net"].required and not inputs["extra"].required
    assert [tuple(vars(port).values()) for port in definition.outputs] == [
        ("left", "IMAGE", "The left one.", False, False),
        ("rest", "INT", "", True, False),
    ]


def test_a_node_stays_a_plain_function():
    @node("Twice")
    def double(value: int) -> int:
        return 2 * value

    assert double(4) == 8
    assert definition_of(double).slots == {"int": 0}


def test_mistakes_in_a_definition_are_named():
    def untyped(value) -> int: ...
    def bare_path(file: Path) -> int: ...
    def sound(value: int) -> int: ...

    with pytest.raises(TypeError, match="needs a type for: value"):
        node(untyped)
    with pytest.raises(TypeError, match=r"File\(kind\)"):
        node(bare_path)
    with pytest.raises(TypeError, match="valve"):
        node(fingerprint=lambda valve: 0)(sound)


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [("INT", "FLOAT", True), ("FLOAT", "INT", False), ("*", "VAE", True), ("B", "A,B", True)],
)
def test_which_types_fit(given, wanted, expected):
    assert fits(given, wanted) is expected
