"""What a sampler is lent while it works: threads, the signal to stop, and a way to show progress."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

type Report = Callable[[str, int, int], None]
"""Is told what the sampler is doing, how many of its chains are done, and how many it has."""


class Stopped(BaseException):
    """The run was interrupted, or failed elsewhere."""


@dataclass(frozen=True)
class Cores:
    """The threads that all chains of a run share. Once `stop` is set, a sampler soon raises `Stopped`."""

    pool: Executor
    stop: threading.Event
