"""Progress on standard error: bars on a terminal, a few plain lines in a log. Events may come from any thread."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from bayeswf.report.text import printable

if TYPE_CHECKING:
    from rich.progress import TaskID

    from bayeswf.context import Progress

QUIET_SECONDS = 15


class Lines:
    """A line when a step starts, and one now and then while it lasts."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._start = self._spoke = clock()
        self._seen: set[str] = set()

    def __call__(self, event: "Progress") -> None:
        with self._lock:
            now = self._clock()
            if event.label in self._seen and now - self._spoke < QUIET_SECONDS:
                return
            self._seen.add(event.label)
            self._spoke = now
            count = f": {event.done} of {event.total}" if event.done else f": {event.total} to do" * bool(event.total)
            click.echo(f"[{now - self._start:5.1f} s] {printable(event.label)}{count}", err=True)


@contextmanager
def _bars() -> Iterator[Callable[["Progress"], None]]:
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    lock = threading.Lock()

    def update(event: "Progress") -> None:
        if not event.total:
            bars.console.print(printable(event.label), markup=False, highlight=False, emoji=False)
            return
        with lock:
            if event.label not in tasks:
                tasks[event.label] = bars.add_task(printable(event.label))
            bars.update(tasks[event.label], completed=event.done, total=event.total, visible=event.done < event.total)

    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        yield update


@contextmanager
def display() -> Iterator[Callable[["Progress"], None]]:
    """A callback that shows progress in the way that suits standard error."""
    if sys.stderr.isatty():
        with _bars() as update:
            yield update
    else:
        yield Lines()
