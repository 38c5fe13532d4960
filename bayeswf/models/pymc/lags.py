"""How a function's arrays follow from earlier responses, so that simulated responses can be fed back in.

Calling the function for each draw and step would take hours. It is called twice for each row instead, to learn what
that row's response adds to each number. That covers shifts, rolling and weighted means, and those of logs or roots.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import pytensor.tensor as pt

from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints, members
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.prediction import Forecast
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.pymc import leaves
from bayeswf.models.pymc.caller import Caller
from bayeswf.models.pymc.graph import like, spans
from bayeswf.models.pymc.likelihood import Likelihood
from bayeswf.models.pymc.outline import as_observed, with_values
from bayeswf.models.pymc.predictive import Predictive
from bayeswf.models.pytensor_config import graph_work

CURVES: tuple[Callable[[Floats], Floats], ...] = (np.positive, np.log, np.log1p, np.sqrt, np.square)
AGREEMENT = 1e-7  # between the slopes that two changes of a response give


@record
class _Influence:
    """A response adds `slopes` times a curve of itself to these elements of the moving arrays."""

    curve: Callable[[Floats], Floats]
    elements: Ints
    slopes: Floats


class Lags:
    def __init__(self, caller: Caller, responses: tuple[str, ...]) -> None:
        self._caller = replace(caller, tape=caller.tape.overall(len(caller.columns)))
        self._responses = responses
        self._influences = cache(self._find_influences)

    @cached_property
    @graph_work()
    def _before(self) -> list[np.ndarray]:
        return leaves.numbers(self._caller.run()[0])

    @cached_property
    @graph_work()
    def moving(self) -> dict[int, slice]:
        """The leaves that change with the responses, by their place in `leaves`, and where they lie end to end."""
        table, rng, found = self._caller.table, np.random.default_rng(0), set[int]()
        for _ in range(2):
            changed = {name: table.column(name).take(rng.permutation(len(table))) for name in self._responses}
            pairs = zip(self._before, leaves.numbers(self._caller.run(changed)[0]), strict=True)
            found |= {at for at, (old, new) in enumerate(pairs) if not leaves.are_same([old], [new])}
        return spans({at: self._before[at].size for at in sorted(found)})

    def flat(self, numbers: list[np.ndarray]) -> Floats:
        return np.concatenate([np.zeros(0), *(numbers[at].ravel() for at in self.moving)])

    @graph_work()
    def _find_influences(self, response: str, row: int) -> list[_Influence]:
        column = self._caller.table.column(response)
        values = as_observed(column)
        distinct = np.unique(values)
        trials = [x for x in dict.fromkeys(distinct[[0, -1, len(distinct) // 2]]) if x != values[row]][:2]
        changes = []
        for trial in trials:
            model, _ = self._caller.run({response: with_values(column, np.array([row]), np.array([trial]))})
            changes.append(np.nan_to_num(self.flat(leaves.numbers(model)) - self.flat(self._before)))
        noise = leaves.EXACT * np.abs(np.nan_to_num(self.flat(self._before)))
        left, found = np.flatnonzero((np.abs(changes) > noise).any(axis=0)), []
        for curve in CURVES:
            with np.errstate(all="ignore"):
                steps = curve(np.array(trials)) - curve(values[row : row + 1])
                slopes = np.array(changes)[:, left] / steps[:, None]
                fits = (
                    np.abs(slopes[0] - slopes[-1]) <= AGREEMENT * np.abs(slopes[0]) + noise[left] / np.abs(steps).min()
                )
            if np.isfinite(steps).all() and steps.all() and fits.any():
                found.append(_Influence(curve, left[fits], slopes[0, fits]))
                left = left[~fits]
        if len(left):
            raise InputError(
                f"{self._caller.source.name} reads earlier values of '{response}' in a way that cannot be simulated.",
                self._caller.source.place,
                "Pass the lagged response to the model as it is, and transform it there with pm.math.",
            )
        return found

    def feed(self, flat: Floats, response: str, row: int, old: float, new: Floats) -> None:
        """In draws by moving elements, replace one row's response with a value for each draw."""
        for each in self._influences(response, row):
            with np.errstate(all="ignore"):
                flat[:, each.elements] += (each.curve(new) - each.curve(np.array([old])))[:, None] * each.slopes

    def numbers_on(self, numbers: list[np.ndarray], old: Table, new: Table) -> list[np.ndarray]:
        """The leaves of a model on the `old` table, as they would be with the responses of the `new`."""
        flat = self.flat(numbers)[None]
        for name in self._responses:
            before, after = as_observed(old.column(name)), as_observed(new.column(name))[: len(old)]
            for row in np.flatnonzero(before != after).tolist():
                self.feed(flat, name, row, before[row], after[row : row + 1])
        moved = {at: flat[0, span].reshape(numbers[at].shape) for at, span in self.moving.items()}
        return [moved.get(at, array) for at, array in enumerate(numbers)]


class Paths:
    """Simulates a model with lags one time after another."""

    def __init__(self, likelihood: Likelihood, lags: Lags) -> None:
        graph, self._lags, self._table = likelihood.graph, lags, likelihood.table
        with graph_work():
            variables, numbers = leaves.leaves(graph.model), leaves.numbers(graph.model)
            self._flat = lags.flat(numbers)
            point = pt.tensor("point", shape=(len(graph.start) + len(self._flat),), dtype="float64")
            swaps = {}
            for at, span in lags.moving.items():
                array = point[len(graph.start) :][span].reshape(numbers[at].shape)
                swaps[variables[at]] = like(variables[at], array if numbers[at].dtype.kind == "f" else pt.round(array))
            self._predictive = Predictive(likelihood, point, swaps)

    def follow(
        self, position: Floats, rows: Ints, fed: Ints, rng: np.random.Generator, with_means: bool = False
    ) -> Mapping[str, Forecast]:
        """By response, for `rows`. Later rows read what is drawn for those in `fed`, and the table's other values."""
        table, size = self._table, position.shape[1]
        steps = members(table.numbers(table.time)[rows] if table.time else rows)
        shape = len(rows), size
        found = {
            name: Forecast(
                np.full(shape, np.nan), np.full(shape, np.nan), np.full((*shape, len(form.outcomes)), np.nan)
            )
            for name, form in self._predictive.forms.items()
        }
        is_fed, width = np.isin(rows, fed), max(1, MEMO_CELLS // (len(position) + len(self._flat)))
        for draws in (slice(start, start + width) for start in range(0, size, width)):
            own = position[:, draws].T
            points = np.ascontiguousarray(np.hstack([own, np.tile(self._flat, (len(own), 1))]))
            for step in steps:
                for name, means in (self._predictive.means(points, rows[step]) if with_means else {}).items():
                    found[name].expected[step, draws], found[name].chances[step, draws] = means.expected, means.chances
                for name, drawn in self._predictive.simulate(points, rows[step], rng).items():
                    found[name].drawn[step, draws] = drawn
                    for at in np.flatnonzero(is_fed[step]) if step is not steps[-1] else ():
                        row = int(rows[step[at]])
                        self._lags.feed(points[:, len(position) :], name, row, table.numbers(name)[row], drawn[at])
        return found
