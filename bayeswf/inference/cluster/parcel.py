"""What travels to a worker: a task with nothing in it that only this process can use, or that the fit does not read."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, runtime_checkable

from bayeswf.core.records import record
from bayeswf.inference.density import Fittable
from bayeswf.inference.executor import Task


@runtime_checkable
class Portable(Protocol):
    """A model that can be sampled in another process."""

    def portable(self) -> Fittable:
        """A copy that can be pickled, with no machine code and only the columns that it reads."""


def pack(task: Task) -> bytes | None:
    """None for a model that cannot travel."""
    if not isinstance(task.model, Portable):
        return None
    return pickle.dumps(replace(task, model=task.model.portable()))


@record
class _Call:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.function, self.arguments


def sealed(function: Callable[..., object], *arguments: object) -> tuple[Callable[[bytes], object], bytes]:
    """A call that the scheduler sees only as bytes, so that it needs no bayeswf, and a worker without it can say so."""
    return pickle.loads, pickle.dumps(_Call(function, arguments))
