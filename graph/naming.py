"""File names made from a workflow's own values, as in `cat_cfg%sampler.cfg%`."""

import re
from collections.abc import Mapping

from graph.definition import Registry
from graph.workflow import Node

MAX_VALUE_LENGTH = 80

_REFERENCE = re.compile(r"%(?=([^%]+)\.(\w+)%)")
_UNSAFE = re.compile(r'[/\\?<>:*|"%\x00-\x1f\x7f]')


def filled(name: str, nodes: Mapping[str, Node], registry: Registry) -> str:
    """Each `%node.input%` becomes that input's value. One that has no plain value stays."""
    parts, done = [], 0
    for match in _REFERENCE.finditer(name):
        if match.start() < done or (node := nodes.get(match[1])) is None:
            continue
        definition = registry.get(node.type)
        port = definition.inputs.get(match[2]) if definition else None
        value = node.inputs.get(match[2], port.default if port else None)
        if isinstance(value, str | int | float):
            parts += [name[done : match.start()], name_part(value)]
            done = match.end(2) + 1
    return "".join([*parts, name[done:]])


def name_part(value: object) -> str:
    """A value as text that any system allows in a file's name, and that makes no subfolder."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return (
        _UNSAFE.sub("_", text).encode(errors="replace")[:MAX_VALUE_LENGTH].decode(errors="ignore")
    )
