"""Following jobs in a terminal: progress on standard error, and files on standard output."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress as Bars
from rich.progress import TaskID

from executor.events import Event, Finished, NodeStarted, Observer, Progress, Started, Warned
from executor.jobs import Job, Notice, Outcome
from executor.queue import JobQueue
from executor.worker import Worker
from graph import Folders


class _Inbox(Observer):
    def __init__(self) -> None:
        self._events: SimpleQueue[tuple[Job, Event]] = SimpleQueue()

    def notify(self, job: Job, event: Event) -> None:
        self._events.put((job, event))

    def next(self) -> tuple[Job, Event]:
        while True:
            # On Windows, Ctrl-C does not end a wait that has no timeout.
            with suppress(Empty):
                return self._events.get(timeout=0.2)


def follow(worker: Worker, folders: Folders, labels: Mapping[Job, str]) -> list[Outcome]:
    """Run the jobs, and give their outcomes in order. An interrupt cancels them."""
    inbox = _Inbox()
    queue = JobQueue(worker, inbox)
    console = Console(stderr=True, soft_wrap=True)
    bars = Bars(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    )
    tasks: dict[Job, TaskID] = {}
    warned: set[Notice] = set()
    outcomes: dict[Job, Outcome] = {}
    try:
        for job in labels:
            queue.submit(job)
        with bars:
            while len(outcomes) < len(labels):
                job, event = inbox.next()
                match event:
                    case Started():
                        tasks[job] = bars.add_task("", total=None)
                    case NodeStarted(node):
                        bars.update(tasks[job], description=escape(node), completed=0)
                    case Progress(_, done, total):
                        bars.update(tasks[job], completed=done, total=total)
                    case Warned(node, message) if (notice := Notice(node, message)) not in warned:
                        warned.add(notice)
                        print(f"Warning: {notice}", file=sys.stderr)
                    case Finished(outcome):
                        bars.remove_task(tasks.pop(job))
                        outcomes[job] = outcome
                        label = f"\t{labels[job]}" if labels[job] else ""
                        for file in outcome.files:
                            print(f"{file.path(folders)}{label}", flush=True)
                        if outcome.failure:
                            print(f"{outcome.failure}{label}", file=sys.stderr)
    finally:
        queue.close()
    return [outcomes[job] for job in labels]
