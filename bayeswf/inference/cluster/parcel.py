"""What travels to a worker: a task with nothing in it that only this process can use, or that the fit does not read."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace

from bayeswf.core.table import Table
from bayeswf.inference.executor import Task
from bayeswf.models.statements.model import Compiled, StatementModel


def pack(task: Task) -> bytes | None:
    """None for a model that cannot travel. Each part is made anew, which leaves its cached properties behind."""
    if not isinstance(model := task.model, StatementModel):
        return None
    table = _read_part(model)
    compiled = Compiled(replace(model.structure), table.time)
    bare = replace(model, table=table, names=replace(model.names, table=table), compiled=compiled)
    return pickle.dumps(replace(task, model=bare))


def _read_part(model: StatementModel) -> Table:
    """Every row goes, since lags and doses reach beyond the training rows."""
    table = model.table
    read = {name: table.column(name) for name in (*model.columns, table.time, table.series) if name}
    columns = {name: replace(column) for name, column in read.items()}
    return replace(table, columns=columns, faults={}, id=(), written={})


@dataclass(frozen=True)
class _Call:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.function, self.arguments


def sealed(function: Callable[..., object], *arguments: object) -> tuple[Callable[[bytes], object], bytes]:
    """A call that the scheduler sees only as bytes, so that it needs no bayeswf, and a worker without it can say so."""
    return pickle.loads, pickle.dumps(_Call(function, arguments))
