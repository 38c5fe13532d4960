"""Which columns and rows a user's function reads, learnt by calling it on altered copies of the table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Bools
from bayeswf.core.errors import InputError
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.facts import Reads
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.observations import Observation, observe
from bayeswf.models.pymc.source import PythonSource
from bayeswf.models.pytensor_config import graph_work
from bayeswf.models.response import ResponseScale


@graph_work()
def reads(source: PythonSource, table: Table, declared: ResponseScale | None, preferred: Sequence[str]) -> Reads:
    """Missing cells are filled meanwhile, as only those of the columns that it reads matter."""
    filled = table.with_columns({name: _filled(column) for name, column in table.columns.items()})
    caller = Caller.of(source, filled, tuple(filled.columns))
    model, played = caller.run()
    graph = Graph(model, len(table))
    with source.forming_density():
        unused = _unused(caller, caller.columns, graph)
    caller = replace(caller, columns=_without(caller.columns, unused), tape=played.tape)
    imputed = {name for name in caller.columns if _imputes(caller, graph, name, table.column(name))}
    found = observe(caller, graph, declared and declared.learnt_from(filled, caller.order), preferred)
    found = [each for each in found if each.response not in imputed] or found
    responses = tuple(dict.fromkeys(each.response for each in found)) or ((declared.column,) if declared else ())
    counts = (each.response for each in found if not model[each.variable].dtype.startswith("float"))
    return Reads(
        responses=responses,
        columns=tuple(dict.fromkeys([*responses, *caller.columns, *(declared.columns(table) if declared else ())])),
        counts=tuple(dict.fromkeys(counts)),
        imputed=tuple(sorted(imputed.difference(responses))),
        history=_history(source, filled, _observed(found, len(table))),
    )


def _filled(column: Column) -> Column:
    rows = np.arange(len(column.missing))
    return column.take(np.where(column.missing, np.argmin(column.missing), rows))


def _without(names: Sequence[str], dropped: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in dropped)


def _unused(caller: Caller, names: Sequence[str], graph: Graph) -> list[str]:
    """Those of the columns without which the function builds the very same model, found by halving."""
    wanted = graph.digest
    with probing():
        if replace(caller, columns=_without(caller.columns, names)).graph().digest == wanted:
            return list(names)
    if len(names) <= 1:
        return []
    first = _unused(caller, names[: len(names) // 2], graph)
    return first + _unused(replace(caller, columns=_without(caller.columns, first)), names[len(names) // 2 :], graph)


def _imputes(caller: Caller, graph: Graph, name: str, column: Column) -> bool:
    """Whether each gap gets a parameter. Any other way through a gap, as with the code -1, may be an accident."""
    if gaps := int(np.count_nonzero(column.missing)):
        with probing():
            return len(caller.graph({name: column}).start) >= len(graph.start) + gaps
    return False


def _observed(found: Sequence[Observation], rows: int) -> Bools:
    """For each row, whether all its responses are."""
    counts = np.zeros(rows, dtype=np.int64)
    for each in found:
        counts[each.rows] += 1
    return counts == len({each.response for each in found})


def _history(source: PythonSource, table: Table, observed: Bools) -> int:
    """How many rows at the start of each series are not observed. It is an error to leave out any other."""
    left_out, series = np.count_nonzero(~observed), np.bincount(table.series_codes)
    for history in {int(left_out), int(-(-left_out // len(series)))}:
        early = table.lagged(history) < 0
        is_first = not observed[:left_out].any() or np.array_equal(early, ~observed)
        if history < series.max() and is_first and early[~observed].all():
            return history
    raise InputError(
        f"{source.name} does not observe the response in {left_out:,} of the {len(table):,} rows, such as this one, "
        "and they are not the first of their series. Every model must be scored on the same rows.",
        table.place(int(np.argmin(observed))),
        "Remove such rows from the data. If they are the first of each group, set data.series and data.time.",
    )
