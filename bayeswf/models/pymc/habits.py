"""What else a user's function does with its rows, as far as predictions and refits must know."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc import leaves
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.facts import Edge
from bayeswf.models.pymc.graph import NEAR, Graph
from bayeswf.models.pymc.outline import as_observed
from bayeswf.models.pymc.summaries import Tape

FAR_OUT = 50.0  # a coordinate at which a bounded variable is within exp(-50) of its bound, which is to say on it
TRIED_LAGS = 4  # neighbouring rows whose responses are changed together, to see that their influences add up
LEFT_OUT = 7  # one row in so many is left out, to see whether a refit can learn from the others


def _terms(built: Built, graph: Graph, point: Floats) -> Floats:
    """The terms of the responses, in another model of the same function."""
    terms = graph.at([graph.factors[name] for name in built.likelihood.variables], point)
    return np.concatenate([np.ravel(each) for each in terms])


def _same(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-8, atol=1e-8, equal_nan=True))


def reads_in_order(built: Built) -> bool:
    """Whether a row's term depends on where the row stands, as with np.arange(len(data)) or a carry-over effect."""
    graph, caller = built.graph, built.caller
    by_row = [rv for rv in graph.model.free_RVs if graph.rows in graph.shapes[rv.name]]
    if any(type(rv.owner.op).__name__ in ("RandomWalkRV", "AutoRegressiveRV") for rv in by_row):
        return True
    point = graph.even_point(graph)
    if any("Cholesky" in str(part.owner.op) for part in ancestors(graph.model.observed_RVs) if part.owner):
        for rv in by_row:  # a Gaussian process rotates these by the rows' order, but its law does not depend on that
            point[graph.coordinates[rv.name]] = 0
    with probing():
        backwards = replace(caller, order=caller.order[::-1]).graph(twin=graph)
        return not _same(np.sort(_terms(built, graph, point)), np.sort(_terms(built, backwards, point)))
    return True


def label_columns(built: Built, predictors: list[str]) -> Iterator[str]:
    """Those of text, and those of numbers whose values serve as an index or could be any others in the same order."""
    graph, table = built.graph, built.caller.table
    lengths = {length for name in graph.sampled for length in graph.shapes[name]}
    for name in predictors:
        levels, codes = table.column(name).factor
        if table.column(name).is_factor:
            yield name
        elif {len(levels), len(levels) - 1} & lengths and table.column(name).text is None:
            with probing():
                large = Column((codes + len(table)).astype(np.float64) ** 2)
                other = replace(built.caller, tape=Tape()).graph({name: large}, graph)
                is_index = any(each.max(initial=0) >= len(table) ** 2 / 2 for each in leaves.indices(other.model))
                if is_index or _same(*(_terms(built, each, graph.trial_point) for each in (graph, other))):
                    yield name


def pooled_by(built: Built, column: str) -> tuple[str, ...]:
    """The pooled variables that have an element for each of the column's levels."""
    graph, (levels, codes) = built.graph, built.caller.table.column(column).factor
    found, before = [], graph.at([built.likelihood.log_lik], graph.trial_point)[0]
    for info in graph.parameter_info:
        if not info.top_level and len(levels) in graph.shapes[info.name]:
            point = graph.trial_point.copy()
            point[graph.coordinates[info.name].start] += NEAR
            moved = codes[graph.at([built.likelihood.log_lik], point)[0] != before]
            if len(np.unique(moved)) == 1 or graph.starts[info.name].shape != graph.shapes[info.name]:
                found.append(info.name)
    return tuple(found)


def has_typical(built: Built, groups: dict[str, tuple[str, ...]]) -> bool:
    """Whether the groups' columns go unread once their variables stand at the centres of their priors."""
    graph, table = built.graph, built.caller.table
    grouped = frozenset().union(*groups.values())
    pooled = {info.name for info in graph.parameter_info if not info.top_level and graph.shapes[info.name]}
    if not groups or not pooled <= grouped:  # then some effects may belong to groups that no one column names
        return not pooled
    point = built.redraw.centred_slowly(graph.trial_point, grouped)
    rows = np.random.default_rng(0).permutation(len(table))
    with probing():
        other = built.caller.graph({name: table.column(name).take(rows) for name in groups}, graph)
        return point is not None and _same(_terms(built, graph, point), _terms(built, other, point))
    return False


def feeds_back(built: Built) -> bool:
    """Whether `Lags` can stand in for the function: it must foresee the model for a few changed responses."""
    caller, table = built.caller, built.caller.table
    observed = table.time_order[built.likelihood.observed[table.time_order]]
    rows, donors = observed[len(observed) // 2 :][:TRIED_LAGS], np.arange(len(table))
    changed = {}
    for name in built.likelihood.responses:
        donors[rows] = np.argsort(as_observed(table.column(name)))[evenly_spaced(len(table), len(rows))]
        changed[name] = table.column(name).take(donors)
    with probing():
        truth = replace(caller, tape=built.kept_summaries).graph(changed, built.graph)
        fake = built.likelihood.table.with_columns({name: Column(as_observed(each)) for name, each in changed.items()})
        foreseen, point = built.with_responses(fake, has_lags=True).graph, built.graph.trial_point
        return _same(_terms(built, truth, point), _terms(built, foreseen, point))
    return False


def can_relearn(built: Built, in_order: bool, from_the_past: bool) -> bool:
    """Whether a refit can take its centres and scales from its own rows: the earlier ones, or most of them."""
    table = built.caller.table
    if from_the_past and table.time:
        times = table.numbers(table.time)
        kept = times <= np.quantile(times, 2 / 3)
    else:
        kept = np.arange(len(table)) % LEFT_OUT != LEFT_OUT // 2
        for name in built.caller.columns:
            if (values := table.column(name).numbers) is not None:
                extreme = (values == np.nanmin(values)) | (values == np.nanmax(values))
                kept &= ~extreme | (extreme.mean() > 1 / LEFT_OUT)
    rows = np.flatnonzero(kept)
    if not len(rows) or built.taught(rows, in_order) is not None:
        return True
    with probing():  # if it cannot even be called on those rows, only its own summaries show that it learns
        small = replace(built.caller, order=rows, tape=Tape()).run()[0]
        return len(leaves.leaves(small)) != len(leaves.leaves(built.graph.model)) and not built.caller.tape
    return not built.caller.tape


def learns_scale(built: Built, tape: Tape) -> bool:
    """Whether a response's scale moves with it, as when it is standardised, with the summaries on `tape` fixed."""
    caller = replace(built.caller, tape=tape)
    scaled = [each for each in built.likelihood.observations if not each.scale.is_raw]
    for each in scaled:
        for row, changed in _altered(caller.table, [each.read]):
            with probing():
                others, before = each.elements[each.rows != row], built.graph.observed[each.variable]
                if not _same(caller.graph(changed).observed[each.variable].flat[others], before.flat[others]):
                    return True
    return False


def edges(built: Built, relearnt: bool) -> list[Edge]:
    """The priors' bounds that move with an extreme response, as `data.y.min()` does."""
    graph, found = built.graph, list[Edge]()
    caller: Caller = replace(built.caller, tape=Tape())
    before, labels = _bounds(graph), [label for name in graph.sampled for label in graph.labels[name]]
    for row, changed in _altered(caller.table, list(built.likelihood.responses)):
        with probing():
            after = _bounds(caller.graph(changed, graph))
            for side, at in np.argwhere(~np.isclose(before, after, rtol=1e-12, atol=0, equal_nan=True)):
                if abs(before[side, at]) < np.exp(FAR_OUT / 2):
                    found.append(Edge(label=labels[at], bound=before[side, at], row=row, relearnt=relearnt))
    return found


def _bounds(graph: Graph) -> Floats:
    """The two ends by the sampled scalars: their values at coordinates so far out that a bound is reached."""
    values = [graph.values[name] for name in graph.sampled]
    ends = (graph.at(values, np.full(len(graph.start), far)) for far in (-FAR_OUT, FAR_OUT))
    return np.array([np.concatenate([np.ravel(value) for value in end]) for end in ends])


def _altered(table: Table, responses: list[str]) -> Iterator[tuple[int, dict[str, Column]]]:
    """A row, and a response in which that row has the value of the other extreme."""
    for response in responses:
        values = as_observed(table.column(response))
        least, greatest = values.argmin(), values.argmax()
        for row, donor in [(greatest, least), (least, greatest)]:
            rows: Ints = np.where(np.arange(len(table)) == row, donor, np.arange(len(table)))
            yield int(row), {response: table.column(response).take(rows)}
