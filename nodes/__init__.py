"""Thin typed functions that offer `diffusion` to graphs, a file per subject."""

import importlib
import pkgutil

from graph import NodeDefinition
from graph.definition import definitions_in


def built_in_nodes() -> dict[str, NodeDefinition]:
    """Every `@node` in this package's modules, by name."""
    found: dict[str, NodeDefinition] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        for definition in definitions_in(importlib.import_module(module.name)):
            if found.setdefault(definition.name, definition) is not definition:
                raise TypeError(f"Two nodes are called {definition.name}.")
    return found
