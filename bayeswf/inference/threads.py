"""What a sampler is lent while it works: threads, the signal to stop, and a way to show progress."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np

from bayeswf.compiler.chunks import Crew
from bayeswf.core.records import record

type Report = Callable[[str, int, int], None]
"""Is told what the sampler is doing, how many of its chains are done, and how many it has."""


class Stopped(BaseException):
    """The run was interrupted, or failed elsewhere."""


class Pool(ThreadPoolExecutor):
    """`width` threads. While it has fewer tasks than that, each task's kernels get an equal share of the rest."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self._width, self._running, self._counting = width, 0, threading.Lock()
        self._spare = np.zeros(1, dtype=np.int64)

    def submit[**P, R](self, work: Callable[P, R], /, *args: P.args, **keywords: P.kwargs) -> Future[R]:
        def helped() -> R:
            self._count(1)
            try:
                with Crew(self._width - 1, self._spare).at_hand():
                    return work(*args, **keywords)
            finally:
                self._count(-1)

        return super().submit(helped)

    def _count(self, change: int) -> None:
        with self._counting:
            self._running += change
            self._spare[0] = self._width // max(self._running, 1) - 1


@record
class Cores:
    """The threads that all chains of a run share. Once `stop` is set, a sampler soon raises `Stopped`."""

    pool: Executor
    stop: threading.Event
