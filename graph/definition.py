"""`@node`: a typed function's signature and docstring become a node's whole definition."""

import hashlib
import inspect
import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType, NoneType
from typing import Any, Generic, TypeVar, get_type_hints, overload

from graph.context import Context
from graph.facts import Facts
from graph.ports import Input, Output, read_input, read_output

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")


@dataclass(frozen=True)
class Hook(Generic[Result]):
    """A cheap function whose parameters name whichever of its node's inputs it needs."""

    function: Callable[..., Result]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.function).parameters)


@dataclass(frozen=True, eq=False)
class NodeDefinition:
    name: str
    function: Callable[..., Any]
    inputs: Mapping[str, Input]
    outputs: tuple[Output, ...]
    returns_tuple: bool = False
    """The function returns a tuple of its outputs, not the only one."""
    context_parameter: str | None = None
    description: str = ""
    category: str = ""
    revision: str = ""
    """Differs whenever the node may give other results."""
    is_output: bool = False
    fingerprint: Hook[object] | None = None
    facts: Hook[Mapping[str, Facts]] | None = None
    adapt: "Callable[[str, Mapping[str, str | None]], NodeDefinition] | None" = None
    """For a type whose inputs vary: gives the definition of one node, with the same outputs. It
    takes the node's id and the inputs given to it, each with its link's type if it has one."""

    @cached_property
    def slots(self) -> Mapping[str, int]:
        """Each output's position, by name."""
        return {output.name: slot for slot, output in enumerate(self.outputs)}


Registry = Mapping[str, NodeDefinition]
"""The node types on offer, by name."""


@overload
def node(name: Function, /) -> Function: ...
@overload
def node(
    name: str | None = None,
    /,
    *,
    category: str | None = None,
    version: int = 1,
    output: bool = False,
    fingerprint: Callable[..., object] | None = None,
    facts: Callable[..., Mapping[str, Facts]] | None = None,
) -> Callable[[Function], Function]: ...
def node(
    name: Any = None,
    /,
    *,
    category: str | None = None,
    version: int = 1,
    output: bool = False,
    fingerprint: Callable[..., object] | None = None,
    facts: Callable[..., Mapping[str, Facts]] | None = None,
) -> Any:
    """Offer a function to workflows. It stays an ordinary function, and must not edit its inputs.

    Several outputs are a `NamedTuple`. A single one is named after its type, in lower case.

    Args:
        name: The type's name in workflows; by default the function's, in CamelCase.
        category: Where the editor lists it; by default the module's name.
        version: Raise it when results change through code outside the node's own file.
        output: Workflows run for the sake of such nodes, which save or show something.
        fingerprint: Adds the `repr` of its result to the cache key. It takes any of the node's
            inputs by name, linked ones as None, and `folders`.
        facts: Gives `Facts` by output name during validation, or raises `ValueError` to refuse
            the node. It takes any of the node's inputs by name, linked ones as their `Facts`.
            Outputs also inherit the facts of inputs of their own type.
    """
    if callable(name):
        return node()(name)

    def define(function: Function) -> Function:
        hints = get_type_hints(function, include_extras=True)
        inputs, context_parameter = _read_parameters(function, hints)
        outputs, returns_tuple = _read_result(hints["return"])
        definition = NodeDefinition(
            name or function.__name__.title().replace("_", ""),
            function,
            inputs,
            outputs,
            returns_tuple,
            context_parameter,
            description=inspect.getdoc(function) or "",
            category=category or function.__module__.rpartition(".")[2],
            revision=f"{version}-{_source_digest(function)}",
            is_output=output,
            fingerprint=Hook(fingerprint) if fingerprint else None,
            facts=Hook(facts) if facts else None,
        )
        for hook, extra in ((definition.fingerprint, {"folders"}), (definition.facts, set())):
            if hook and (unknown := set(hook.parameters) - set(inputs) - extra):
                raise TypeError(f"A hook of {definition.name} names no input: {sorted(unknown)}.")
        vars(function)["definition"] = definition
        return function

    return define


def definition_of(function: Callable[..., Any]) -> NodeDefinition:
    """What `@node` read from a function."""
    definition: NodeDefinition = vars(function)["definition"]
    return definition


def definitions_in(module: ModuleType) -> list[NodeDefinition]:
    """The nodes that a module defines or imports."""
    functions = filter(inspect.isfunction, vars(module).values())
    return [definition_of(function) for function in functions if hasattr(function, "definition")]


def _read_parameters(
    function: Callable[..., Any], hints: Mapping[str, Any]
) -> tuple[dict[str, Input], str | None]:
    parameters = inspect.signature(function).parameters
    if untyped := [name for name in (*parameters, "return") if name not in hints]:
        raise TypeError(f"Node {function.__name__} needs a type for: {', '.join(untyped)}.")
    inputs, context_parameter = {}, None
    for name, parameter in parameters.items():
        if Context in getattr(hints[name], "__mro__", ()):
            context_parameter = name
        else:
            required = parameter.default is parameter.empty
            default = None if required else parameter.default
            inputs[name] = read_input(name, hints[name], required, default)
    return inputs, context_parameter


def _read_result(hint: Any) -> tuple[tuple[Output, ...], bool]:
    if hint is NoneType:
        return (), False
    if isinstance(hint, type) and hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True)
        return tuple(read_output(name, field) for name, field in fields.items()), True
    return (read_output(None, hint),), False


def _source_digest(function: Callable[..., Any]) -> str:
    """Covers the function's whole file, so an edit to a helper beside it counts too."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename)).encode()
    return hashlib.blake2b(source + code.co_code, digest_size=8).hexdigest()
