"""One job: find what the cache lacks and run just that, without recursion."""

import errno
import re
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from executor.cache import Result, ResultCache
from executor.calling import InputNeeded, call
from executor.context import Channel, NodeContext
from executor.events import NodeFinished, NodeStarted, Reused, Warned
from executor.jobs import Failure, Notice, Outcome, files_in
from executor.keys import Key, key_of
from graph import Cancelled, Folders, SavedFile
from graph.plan import Plan
from graph.problems import brief


class Execution:
    def __init__(self, plan: Plan, cache: ResultCache, channel: Channel) -> None:
        self.plan = plan
        self.cache = cache
        self.channel = channel
        self.outcome = Outcome()
        self.keys: dict[str, Key] = {}
        self.results: dict[str, Result] = {}
        """Held here until their last reader has run, whatever the cache drops meanwhile."""
        self.readers = Counter(plan.targets)
        self.current: str | None = None

    def run(self) -> Outcome:
        """A failure or a cancellation is part of the outcome, not an exception."""
        try:
            self._reuse(self.survey())
            for target in self.plan.targets:
                self._reach(target)
                outputs = self.results[target].outputs
                for name, slot in self.plan.steps[target].definition.slots.items():
                    self.outcome.values[f"{target}.{name}"] = outputs[slot]
        except Cancelled:
            self.outcome.state = "cancelled"
            self.outcome.failure = Failure("The job was cancelled.", *self._place())
        except (Exception, SystemExit) as error:
            self.outcome.state = "failed"
            self.outcome.failure = self._failure(error)
        return self.outcome

    def survey(self) -> dict[str, Result | None]:
        """The nodes that will not run, with their results where the cache still has them."""
        for node_id, step in self.plan.steps.items():
            self.current = node_id
            self.keys[node_id] = key_of(step, self.keys, self.channel.environment)
        self.current = None
        idle = {}
        for node_id, step in reversed(list(self.plan.steps.items())):
            result = self.cache.get(self.keys[node_id])
            if result is None and node_id in self.readers:
                for source in step.links.values():
                    self.readers[source.node] += 1
            else:
                idle[node_id] = result
        return dict(reversed(idle.items()))

    def _reuse(self, idle: Mapping[str, Result | None]) -> None:
        self.channel.emit(Reused(list(idle)))
        for node_id, note in self.channel.job.workflow.notes.items():
            if node_id in self.plan.steps:
                self.outcome.warnings.append(Notice(node_id, note))
                self.channel.emit(Warned(node_id, note))
        for node_id, result in idle.items():
            if result is None:
                self.outcome.cached.append(node_id)
            else:
                self._accept(node_id, result, seconds=None)

    def _reach(self, target: str) -> None:
        waiting = [target]
        while waiting:
            node_id = waiting[-1]
            if node_id in self.results or node_id in self.outcome.seconds:
                waiting.pop()
            elif missing := list(self._missing_sources(node_id)):
                waiting += reversed(missing)
            else:
                try:
                    self._run_node(node_id)
                except InputNeeded as needed:
                    waiting.append(needed.node_id)

    def _missing_sources(self, node_id: str) -> Iterator[str]:
        step = self.plan.steps[node_id]
        for name, source in step.links.items():
            if source.node not in self.results and not step.definition.inputs[name].lazy:
                yield source.node

    def _run_node(self, node_id: str) -> None:
        step = self.plan.steps[node_id]
        context = NodeContext(self.channel, node_id)

        def compute() -> Result:
            outputs = call(step, self.results, context)
            is_intact = _watch(files_in(context.shown), context.folders) if context.shown else None
            return Result(outputs, context.shown, context.warnings, is_intact)

        self.current = node_id
        self.channel.check_cancelled()
        self.channel.emit(NodeStarted(node_id))
        start = time.perf_counter()
        result = self.cache.obtain(self.keys[node_id], compute, self.channel.check_cancelled)
        heard = result.warnings is context.warnings
        self._accept(node_id, result, time.perf_counter() - start, warnings_heard=heard)
        for source in step.links.values():
            self.readers[source.node] -= 1
            if not self.readers[source.node]:
                self.results.pop(source.node, None)

    def _accept(
        self, node_id: str, result: Result, seconds: float | None, warnings_heard: bool = False
    ) -> None:
        if node_id in self.readers:
            self.results[node_id] = result
        if seconds is None:
            self.outcome.cached.append(node_id)
        else:
            self.outcome.seconds[node_id] = seconds
        for message in result.warnings:
            self.outcome.warnings.append(Notice(node_id, message))
            if not warnings_heard:
                self.channel.emit(Warned(node_id, message))
        if result.shown:
            self.outcome.shown[node_id] = result.shown
        if result.shown or seconds is not None:
            self.channel.emit(NodeFinished(node_id, result.shown, seconds))

    def _place(self) -> tuple[str | None, str | None]:
        if self.current is None:
            return None, None
        return self.current, self.plan.steps[self.current].definition.name

    def _failure(self, error: BaseException) -> Failure:
        kind = type(error).__name__
        inputs = {}
        if self.current is not None:
            step = self.plan.steps[self.current]
            inputs = {name: _summary(value) for name, value in step.values.items()}
            for name, source in step.links.items():
                if result := self.results.get(source.node):
                    inputs[name] = ", ".join(map(_summary, result.outputs[source.slot][:4]))
        lines = traceback.format_exception(error)
        return Failure(_explain(error), *self._place(), kind, lines, inputs)


def _watch(files: list[SavedFile], folders: Folders) -> Callable[[], bool]:
    written = list(map(folders.stamp, files))
    return lambda: list(map(folders.stamp, files)) == written


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space, and send the job again."
    # These two are how nodes and the system tell users of their mistakes.
    if isinstance(error, ValueError | OSError) and str(error):
        return str(error)
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        return "Out of memory. Use a smaller picture or batch."
    return " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])


def _summary(value: object) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} {list(value.shape)}"
    return brief(value) if isinstance(value, str | int | float | None) else type(value).__name__
