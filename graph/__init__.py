"""What a workflow is: node definitions, port types, the DAG, validation and file formats."""

from graph.annotations import Choices, File, Lazy, Port, Range, Widget
from graph.context import Cancelled, Context
from graph.definition import NodeDefinition, Registry, node
from graph.facts import Fact, Facts
from graph.folders import Folders, SavedFile

__all__ = [
    "Cancelled",
    "Choices",
    "Context",
    "Fact",
    "Facts",
    "File",
    "Folders",
    "Lazy",
    "NodeDefinition",
    "Port",
    "Range",
    "Registry",
    "SavedFile",
    "Widget",
    "node",
]
