"""Progress on standard error: bars on a terminal, a few plain lines in a log. Events may come from any thread."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from bayeswf.core.text import printable

if TYPE_CHECKING:
    from rich.progress import TaskID

    from bayeswf.run.context import Progress

QUIET_SECONDS = 15  # after so long a silence, a reader wonders whether the run hangs
LOOKS_IN_A_SPELL = 15  # at the clock, so that a line is at most a second late
MOST_STEPS = 3  # on one line of a log


class Lines:
    """A line when a step starts, and one after each quiet spell that says what is under way."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.RLock()
        self._start = self._spoke = clock()
        self._seen: set[str] = set()
        self._unfinished: dict[str, Progress] = {}  # oldest first

    def __call__(self, event: "Progress") -> None:
        with self._lock:
            if event.done < event.total:
                self._unfinished[event.label] = event
            else:
                self._unfinished.pop(event.label, None)
                if event.total and not event.minor:  # the minor steps within it are over, though some may have failed
                    self._unfinished = {label: step for label, step in self._unfinished.items() if not step.minor}
            if event.minor or event.label in self._seen:
                self.break_silence()
                return
            self._seen.add(event.label)
            self._say(f"{event.label}: {event.total} to do" if event.total else event.label)

    def break_silence(self) -> None:
        with self._lock:
            if self._clock() - self._spoke >= QUIET_SECONDS:
                steps = list(self._unfinished.values())[:MOST_STEPS]
                self._say(" | ".join(f"{step.label}: {step.done} of {step.total}" for step in steps) or "Still working")

    def _say(self, text: str) -> None:
        self._spoke = self._clock()
        click.echo(f"[{self._spoke - self._start:5.1f} s] {printable(text)}", err=True)


@contextmanager
def _lines() -> Iterator[Lines]:
    """One chain or one repair may take minutes and send no event, so a thread keeps the time."""
    lines, finished = Lines(), threading.Event()

    def keep_time() -> None:
        while not finished.wait(QUIET_SECONDS / LOOKS_IN_A_SPELL):
            with suppress(OSError):  # a closed log is for the main thread to meet
                lines.break_silence()

    timekeeper = threading.Thread(target=keep_time, daemon=True)
    timekeeper.start()
    try:
        yield lines
    finally:
        finished.set()
        timekeeper.join()


@contextmanager
def _bars() -> Iterator[Callable[["Progress"], None]]:
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    lock, started = threading.Lock(), time.monotonic()

    def update(event: "Progress") -> None:
        if not event.total:
            bars.console.print(printable(event.label), markup=False, highlight=False, emoji=False)
            return
        with lock:
            if event.minor and event.label not in tasks and time.monotonic() - started < QUIET_SECONDS:
                return
            if event.label not in tasks:
                tasks[event.label] = bars.add_task(printable(event.label))
            bars.update(tasks[event.label], completed=event.done, total=event.total, visible=event.done < event.total)
            if event.minor and event.done == event.total:
                bars.remove_task(tasks.pop(event.label))

    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        yield update


@contextmanager
def display() -> Iterator[Callable[["Progress"], None]]:
    """A callback that shows progress in the way that suits standard error."""
    with _bars() if sys.stderr.isatty() else _lines() as update:
        yield update
