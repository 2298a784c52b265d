"""From a workflow to a plan, finding every problem on the way and loading nothing."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import networkx as nx

from graph.catalogue import excuse, prepared
from graph.definition import NodeDefinition, Registry
from graph.facts import Facts
from graph.folders import FileNameError, Folders, MissingFileError, relative_name
from graph.inference import infer_facts
from graph.modes import active_nodes
from graph.naming import filled
from graph.plan import Plan, Source, Step
from graph.ports import ANY, Input, fits
from graph.problems import BadValue, Code, Problem, brief, suggest
from graph.values import checked
from graph.workflow import Link, Workflow

MAX_PROBLEMS = 200


def validate(
    workflow: Workflow,
    registry: Registry,
    folders: Folders | None,
    targets: Sequence[str] | None = None,
) -> Plan:
    """Check `targets`, by default the output nodes, and all that they need.

    Without `folders`, files are not looked for, and the plan is not fit to run.
    """
    return _Validator(workflow, registry, folders).plan(targets)


class _TooManyProblems(Exception):
    pass


class _Validator:
    def __init__(self, workflow: Workflow, registry: Registry, folders: Folders | None) -> None:
        prepared(registry, {node.type for node in workflow.nodes.values()})
        self.nodes = active_nodes(workflow, registry)
        self.notes = workflow.notes
        self.registry = registry
        self.folders = folders
        self.problems: list[Problem] = []
        self.steps: dict[str, Step] = {}
        self.facts: dict[str, Mapping[int, Facts]] = {}
        self.dag: nx.DiGraph[str] = nx.DiGraph()
        self.dag.add_nodes_from(self.nodes)
        self.dag.add_edges_from(
            (link.node, node_id)
            for node_id, node in self.nodes.items()
            for link in node.inputs.values()
            if isinstance(link, Link) and link.node in self.nodes
        )

    def plan(self, targets: Sequence[str] | None) -> Plan:
        if targets is None:
            definitions = ((key, self.registry.get(node.type)) for key, node in self.nodes.items())
            targets = [key for key, known in definitions if known and known.is_output]
        wanted = dict.fromkeys(targets)
        ready: list[str] = []
        with suppress(_TooManyProblems):
            whole = self.check_whole(wanted)
            for node_id in self.order(self.ancestry(wanted.keys() & self.nodes.keys())):
                self.check_node(node_id)
            if whole:
                ready = [node_id for node_id in self.steps if node_id in wanted]
        steps = self.steps
        if self.problems:
            needed = self.ancestry(ready)
            steps = {node_id: step for node_id, step in steps.items() if node_id in needed}
        blocked = [node_id for node_id in wanted if node_id not in steps]
        return Plan(steps, ready, blocked, self.problems, self.dag)

    def report(
        self, code: Code, message: str, node_id: str | None = None, name: str | None = None
    ) -> None:
        node_type = None if node_id is None else self.nodes[node_id].type
        known_type = node_type if node_type in self.registry else None
        self.problems.append(Problem(code, message, node_id, known_type, name))
        if len(self.problems) >= MAX_PROBLEMS:
            self.problems.append(Problem("malformed", "Too many problems. Mend these first."))
            raise _TooManyProblems

    def check_whole(self, wanted: Iterable[str]) -> bool:
        """Any problem here stops everything: an unknown node might be an output, for one."""
        for node_id, node in self.nodes.items():
            if node.type not in self.registry:
                causes = self.notes.get(node_id), excuse(self.registry, node.type)
                advice = "".join(f" {cause}" for cause in causes if cause)
                advice = advice or suggest(node.type, self.registry)
                advice = advice or " Install the plugin that has it."
                self.report("unknown_node", f"Unknown type {brief(node.type)}.{advice}", node_id)
        for target in wanted:
            if target not in self.nodes:
                advice = self.suggest_node(target)
                self.report("no_outputs", f"There is no node {brief(target)} to run.{advice}")
        if not wanted and not self.problems:
            self.report("no_outputs", "Nothing is saved or shown. Add a node such as SaveImage.")
        return not self.problems

    def suggest_node(self, wrong: str) -> str:
        return suggest(wrong, self.nodes) if len(self.nodes) < 1000 else ""

    def ancestry(self, node_ids: Iterable[str]) -> set[str]:
        found = set(node_ids)
        waiting = list(found)
        while waiting:
            for source in self.dag.predecessors(waiting.pop()):
                if source not in found:
                    found.add(source)
                    waiting.append(source)
        return found

    def order(self, needed: set[str]) -> list[str]:
        """Sources first. The members of a cycle are reported, and then checked like any other."""
        with suppress(nx.NetworkXUnfeasible):
            return [node_id for node_id in nx.topological_sort(self.dag) if node_id in needed]
        groups = nx.condensation(self.dag)
        order: list[str] = []
        for group in nx.topological_sort(groups):
            members = sorted(groups.nodes[group]["members"] & needed)
            order += members
            if len(members) > 1 or (members and self.dag.has_edge(members[0], members[0])):
                names = ", ".join(map(brief, members[:20])) + ", ..." * (len(members) > 20)
                self.report("cycle", f"Links form a cycle through {names}. Remove one.", members[0])
        return order

    def check_node(self, node_id: str) -> None:
        """Adds a step if the node and all its sources are sound."""
        node = self.nodes[node_id]
        if (definition := self.registry.get(node.type)) is None:
            return
        problems_before = len(self.problems)
        if definition.adapt:
            types = {name: self.link_type(given) for name, given in node.inputs.items()}
            try:
                definition = definition.adapt(node_id, types)
            except ValueError as error:
                self.report("refused", str(error), node_id)
                return
        for name in node.inputs:
            if name not in definition.inputs:
                message = f"There is no such input.{suggest(name, definition.inputs)}"
                self.report("unknown_input", message, node_id, name)
        values, links = {}, {}
        for name, port in definition.inputs.items():
            given = node.inputs.get(name, port.default)
            try:
                if not isinstance(given, Link):
                    values[name] = self.literal(port, given)
                elif source := self.source(port, given):
                    links[name] = source
            except BadValue as error:
                self.report(error.code, str(error), node_id, name)
        step = Step(definition, values, links)
        try:
            self.facts[node_id] = infer_facts(step, self.facts)
        except BadValue as error:
            self.report(error.code, str(error), node_id)
        sources_sound = all(source in self.steps for source in self.dag.predecessors(node_id))
        if sources_sound and len(self.problems) == problems_before:
            self.steps[node_id] = step

    def link_type(self, given: Any) -> str | None:
        if not isinstance(given, Link):
            return None
        with suppress(KeyError, BadValue):
            origin = self.registry[self.nodes[given.node].type]
            return origin.outputs[_slot(origin, given)].type
        return ANY

    def literal(self, port: Input, value: Any) -> Any:
        if value is None and port.default is None:
            if not port.required:
                return None
            cure = "Give it a value." if port.takes_literal else f"Link a {port.type} output to it."
            raise BadValue("missing_input", f"This input is required. {cure}")
        if not port.takes_literal:
            if value is port.default:
                return value
            message = f"Expected a link from a {port.type} output, not {brief(value)}."
            raise BadValue("wrong_type", f'{message} Write {{"from": "node.output"}}.')
        if port.is_list:
            items = value if isinstance(value, list | tuple) else [value]
            return [self.item(port, item) for item in items]
        return self.item(port, value)

    def item(self, port: Input, value: Any) -> Any:
        value = checked(port, value)
        if (port.type == ANY or port.unchecked) and value is not port.default:
            _require_json(value)
        if port.widget == "filename":
            return filled(value, self.nodes, self.registry)
        if port.folder is None:
            return value
        try:
            if self.folders is None:
                return relative_name(value)
            try:
                return self.folders.find(port.folder, value)
            except MissingFileError as error:
                advice = suggest(value, self.folders.names(port.folder))
                raise BadValue("missing_file", f"{error}{advice}") from None
        except FileNameError as error:
            place = f" The folder is {self.folders.directory(port.folder)}." if self.folders else ""
            raise BadValue("missing_file", f"{error}{place}") from None

    def source(self, port: Input, link: Link) -> Source | None:
        """None if the link comes from a node of unknown type, which has its own problem."""
        if port.folder is not None:
            # Cache keys are made before anything runs, and must cover the file's contents.
            raise BadValue("bad_link", "A file cannot come by a link. Give its name.")
        if link.node not in self.nodes:
            advice = self.suggest_node(link.node)
            raise BadValue("bad_link", f"There is no node {brief(link.node)} to link to.{advice}")
        if (origin := self.registry.get(self.nodes[link.node].type)) is None:
            return None
        slot = _slot(origin, link)
        if not fits(given := origin.outputs[slot].type, port.type):
            message = f"Expected {port.type}, but {link} gives {given}. Link another output."
            raise BadValue("wrong_link_type", message)
        return Source(link.node, slot)


def _require_json(value: Any) -> None:
    """A script can give any object. Two large arrays print alike, and would share a cache key."""
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        message = f"Expected a JSON value or a link, not a {type(value).__name__}."
        raise BadValue("wrong_type", message) from None


def _slot(origin: NodeDefinition, link: Link) -> int:
    if link.output in origin.slots:
        return origin.slots[link.output]
    if link.output in map(str, range(len(origin.outputs))):
        return int(link.output)
    message = f"{brief(link.node)} has no output {brief(link.output)}."
    raise BadValue("bad_link", message + suggest(link.output, origin.slots))
