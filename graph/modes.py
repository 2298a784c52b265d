"""What is left of a workflow once its muted and bypassed nodes are taken out."""

from dataclasses import replace

from graph.definition import Registry
from graph.ports import ANY, Output, fits
from graph.workflow import Link, Node, Workflow


def active_nodes(workflow: Workflow, registry: Registry) -> dict[str, Node]:
    """A link from a muted node is dropped. One from a bypassed node is traced to its source."""
    tracer = _Tracer(workflow, registry)
    nodes = {key: node for key, node in workflow.nodes.items() if node.mode is None}
    if len(nodes) == len(workflow.nodes):
        return nodes
    return {key: tracer.relinked(node) for key, node in nodes.items()}


class _Tracer:
    def __init__(self, workflow: Workflow, registry: Registry) -> None:
        self.nodes = workflow.nodes
        self.registry = registry
        self.sources: dict[tuple[Link, str], Link | None] = {}

    def relinked(self, node: Node) -> Node:
        inputs = {}
        for name, value in node.inputs.items():
            if not isinstance(value, Link):
                inputs[name] = value
            elif source := self.trace(value, self.input_type(node, name)):
                inputs[name] = source
        return replace(node, inputs=inputs)

    def trace(self, start: Link, wanted: str) -> Link | None:
        link: Link | None = start
        passed = []
        while link and (node := self.nodes.get(link.node)) and node.mode:
            if (link, wanted) in self.sources:
                link = self.sources[link, wanted]
                break
            # Noted before it is known, so that a ring of bypassed nodes leads nowhere.
            self.sources[link, wanted] = None
            passed.append((link, wanted))
            link = self.passed_on(node, link, wanted) if node.mode == "bypass" else None
        self.sources.update(dict.fromkeys(passed, link))
        return link

    def passed_on(self, node: Node, link: Link, wanted: str) -> Link | None:
        """Among the linked inputs that fit: the output's namesake, its opposite, or the first."""
        known = self.registry.get(node.type)
        names = [*known.inputs] if known else [*node.inputs]
        links = {name: given for name in names if isinstance(given := node.inputs.get(name), Link)}
        slot = known.slots.get(link.output) if known else None
        slot = int(link.output) if slot is None and _is_position(link.output) else slot
        opposite = [] if slot is None else names[slot : slot + 1]
        for name in (link.output, *opposite, *links):
            if name in links and fits(self.carried_type(node, name, links[name]), wanted):
                return links[name]
        return None

    def carried_type(self, node: Node, name: str, link: Link) -> str:
        if (declared := self.input_type(node, name)) != ANY:
            return declared
        output = self.output(link)
        return output.type if output else ANY

    def input_type(self, node: Node, name: str) -> str:
        known = self.registry.get(node.type)
        return known.inputs[name].type if known and name in known.inputs else ANY

    def output(self, link: Link) -> Output | None:
        origin = self.nodes.get(link.node)
        known = self.registry.get(origin.type) if origin else None
        slot = known.slots.get(link.output) if known else None
        return known.outputs[slot] if known and slot is not None else None


def _is_position(output: str) -> bool:
    return output.isdecimal() and len(output) < 10
