"""What a user's function does with the table, learnt by calling it on altered copies."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, listing
from bayeswf.core.table import Column, Table
from bayeswf.models.candidate import Reading
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.outline import as_observed
from bayeswf.models.pymc.source import PythonSource
from bayeswf.workflow.tables.data import as_frame

FAR_OUT = 50.0  # a coordinate at which a bounded variable is within exp(-50) of its bound, which is to say on it


def build(source: PythonSource, frame: pd.DataFrame, quiet: bool = False) -> Graph:
    """The function's model, or an InputError if it is not one that can be sampled."""
    model = source.call(frame.copy(), io.StringIO() if quiet else None)
    if not isinstance(model, pm.model.core.BaseModel):
        cause = f"{source.name} returned {type(model).__name__}, not a pymc.Model."
        raise InputError(cause, source.place, "End it with `return model`, and do not sample in it.")
    if not (model.observed_RVs and model.free_RVs):
        cause = f"The model from {source.name} has no {'parameters' if model.observed_RVs else 'observed variable'}."
        raise InputError(cause, source.place, "It needs priors, and a likelihood with observed=data[...].")
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        cause = f"The sampler needs continuous parameters, and these are discrete: {listing(discrete)}."
        raise InputError(cause, source.place, "Sum them out, as pm.Mixture does.")
    graph = Graph(model, len(frame))
    with source.forming_density():
        _ = graph.observed, graph.digest
    return graph


def reading(source: PythonSource, table: Table, preferred: Sequence[str]) -> Reading:
    """The columns that the model depends on. Missing cells are filled meanwhile, as only these columns' matter."""
    table = table.with_columns({name: _filled(column) for name, column in table.columns.items()})
    frame = as_frame(table)
    graph = build(source, frame, quiet=True)
    column_of = responses(source, graph, table, preferred)
    observed = tuple(column_of.values())
    others = [name for name in frame if name not in observed]
    unused = _unused(source, frame, others, graph.digest)
    counts = (variable.name for variable in graph.model.observed_RVs if not variable.dtype.startswith("float"))
    return Reading(
        responses=observed,
        columns=(*observed, *(name for name in others if name not in unused)),
        counts=frozenset(column_of[name] for name in counts),
    )


def responses(source: PythonSource, graph: Graph, table: Table, preferred: Sequence[str]) -> dict[str, str]:
    """The column of each observed variable. Among equal columns, one of `preferred` is chosen."""
    found = {name: _response(name, graph, table, preferred, source) for name in graph.observed}
    if len(set(found.values())) < len(found):
        cause = f"The variables {listing(found)} observe the same column, so its rows would count twice."
        raise InputError(cause, source.place, "Keep one likelihood for each response.")
    return found


@dataclass(frozen=True)
class Edge:
    """A bound of the reported scalar `label`, which the response in `row` sets."""

    label: str
    bound: float
    row: int


def edges(source: PythonSource, table: Table, graph: Graph, responses: Sequence[str]) -> list[Edge]:
    """The priors' bounds that move with an extreme response, as `data.y.min()` does."""
    before, found = _bounds(graph), list[Edge]()
    labels = [label for name in graph.sampled for label in graph.labels[name]]
    for row, frame in _altered(table, responses):
        with _probing():
            after = _bounds(build(source, frame, quiet=True))
            for side, at in np.argwhere(~np.isclose(before, after, rtol=1e-12, atol=0, equal_nan=True)):
                found.append(Edge(labels[at], before[side, at], row))
    return found


def _bounds(graph: Graph) -> Floats:
    """The two ends by the sampled scalars: their values at coordinates so far out that a bound is reached."""
    values = [graph.values[name] for name in graph.sampled]
    ends = (graph.at(values, np.full(len(graph.start), far)) for far in (-FAR_OUT, FAR_OUT))
    return np.array([np.concatenate([np.ravel(value) for value in end]) for end in ends])


def _filled(column: Column) -> Column:
    rows = np.arange(len(column.missing))
    return column.take(np.where(column.missing, np.argmin(column.missing), rows))


def _response(name: str, graph: Graph, table: Table, preferred: Sequence[str], source: PythonSource) -> str:
    """The column that an observed variable equals: its numbers, or the positions of its labels in sorted order."""
    values = graph.observed[name]
    if values.shape != (len(table),):
        cause = f"The observed variable '{name}' has shape {values.shape}, and the table has {len(table)} rows."
        raise InputError(cause, source.place, "Observe one value for each row, without filtering or reshaping.")
    for candidate in dict.fromkeys([*preferred, name, *table.columns]):
        if (column := table.columns.get(candidate)) and np.array_equal(values, as_observed(column)):
            return candidate
    raise InputError(
        f"The observed values of '{name}' equal no column of {table.files[0]}, row for row, so its scores "
        "could not be compared with any other's.",
        source.place,
        "Observe the raw column in the order given: do not sort, scale or transform it. "
        "For a model of log(y), use pm.LogNormal.",
    )


def _unused(source: PythonSource, frame: pd.DataFrame, names: Sequence[str], digest: str) -> list[str]:
    """Those of the columns without which the function builds the very same model, found by halving."""
    if not names:
        return []
    with _probing():
        if build(source, frame.drop(columns=list(names)), quiet=True).digest == digest:
            return list(names)
    if len(names) == 1:
        return []
    first = _unused(source, frame, names[: len(names) // 2], digest)
    return first + _unused(source, frame.drop(columns=first), names[len(names) // 2 :], digest)


def _altered(table: Table, responses: Sequence[str]) -> Iterator[tuple[int, pd.DataFrame]]:
    """A row, and the table with that row's responses taken from the other extreme."""
    for response in responses:
        values = as_observed(table.column(response))
        least, greatest = values.argmin(), values.argmax()
        for row, donor in [(greatest, least), (least, greatest)]:
            rows = np.where(np.arange(len(table)) == row, donor, np.arange(len(table)))
            yield int(row), as_frame(table.with_columns({response: table.column(response).take(rows)}))


@contextmanager
def _probing() -> Iterator[None]:
    """A function need not cope with an altered table, and a model of another shape cannot be compared."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (InputError, KeyError, TypeError, ValueError):
            return
