"""In NumPy: each group's log joint density with some rows, for each joint value of its discrete parameters and draw."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayeswf.compiler.enumeration import Plane
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.statements.discrete.grid import Grid
from bayeswf.models.statements.values import Values

_SHORT_ROW = 200  # cells, for which a call of NumPy costs more than its work
_LONG_ROW = 1000  # cells, for which it costs less than copying them would


@record(eq=False)
class Tally:
    """Groups by joint values by draws: the sum of the `finite` terms, and the count of `walls`, which rule a value out.

    The two are kept apart so that a row's term can be taken out again. `groups` is sorted. If there is no wall, one
    column of `walls` serves all the draws.
    """

    grid: Grid
    groups: Ints
    finite: Floats
    walls: NDArray[np.float32]

    @classmethod
    def of(cls, sample: Values, sites: Ints, rows: Ints, prior: bool = True) -> Self:
        """For the groups of `sites`: perhaps their prior, and `rows`, which all belong to them."""
        grid, design = Grid.of(sample), sample.design
        groups, firsts = np.unique(design.cells(grid.summation.index, sites), return_index=True)
        shape = grid.planes, len(groups), grid.count, sample.size
        finite, walls = np.zeros(shape), np.zeros((*shape[:3], 1), dtype=np.float32)
        for term, own in zip(grid.summation.terms, (sites[firsts] if prior else sites[:0], rows), strict=True):
            runs = grid.runs(sample, term, own)
            owners = np.searchsorted(groups, design.cells(grid.summation.index, own))
            at, cells = np.nonzero(runs.used)[0], grid.cells(runs, owners, len(groups))[runs.used]
            values = runs.first[runs.used]
            for block in blocks(len(at), sample.size):
                terms = at_values(sample, term.graph, own[at[block]], values[block])
                if not terms.min(initial=0) > -np.inf:  # or is NaN
                    is_wall = ~(terms > -np.inf)
                    terms = np.where(is_wall, 0, terms)
                    walls = walls if walls.shape == shape else np.zeros(shape, dtype=np.float32)
                    _add_rows(walls, cells[block], is_wall)
                _add_rows(finite, cells[block], terms)
        return cls(grid, groups, _folded(finite), _folded(walls))

    def plus(self, other: "Tally", sign: int = 1) -> Self:
        """With the terms of another tally of the same groups added, or taken out."""
        return replace(self, finite=self.finite + sign * other.finite, walls=self.walls + sign * other.walls)

    @property
    def log_evidence(self) -> Floats:
        """Of all the groups, in each draw."""
        return log_sum(self.log_joint()).sum(axis=0)

    def log_joint(self, walls: int = 0) -> Floats:
        """Of the joint values that just so many terms rule out, leaving those terms aside. It may be no copy."""
        is_counted = self.walls == walls
        return self.finite if is_counted.all() else np.where(is_counted, self.finite, -np.inf)

    @cached_property
    def open_runs(self) -> Floats:
        """Cells by draws: the log of the joint density summed over each run."""
        return self._by_run(self.log_joint())

    @cached_property
    def walled_runs(self) -> Floats:
        """The same for a run that one row rules out, without that row."""
        return self._by_run(self.log_joint(walls=1))

    def _by_run(self, alone: Floats) -> Floats:
        if self.grid.planes == 1:
            return alone.reshape(-1, alone.shape[-1])
        onward = np.logaddexp.accumulate(alone[:, ::-1], axis=1)[:, ::-1]
        return np.array([alone, onward, np.logaddexp.accumulate(alone, axis=1)]).reshape(-1, alone.shape[-1])


def at_values(sample: Values, graph: Node, sites: Ints, values: Ints) -> Floats:
    """A graph of the summation at these sites, each with its own joint value: sites by draws."""
    (found,) = sample.compute([graph], sites, Grid.of(sample).given(values[:, None]))
    return np.broadcast_to(found, (len(sites), sample.size))


@np.errstate(all="ignore")
def log_sum(terms: Floats) -> Floats:
    """The log-sum-exp along the second of three axes. A NaN term counts for nothing."""
    top = np.fmax(np.fmax.reduce(terms, axis=1), -np.finfo(float).max)
    return top + np.log(np.fmax(np.exp(terms - top[:, None]), 0).sum(axis=1))


@np.errstate(all="ignore")
def choose(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """A position along the second of three axes, in proportion to its weight."""
    mass = log_weights - log_weights.max(axis=1, keepdims=True)
    _accumulate(np.add, np.exp(mass, out=mass))
    return (mass[:, :-1] <= mass[:, -1:] * rng.random(mass[:, -1:].shape)).sum(axis=1)


def _add_rows(target: np.ndarray, cells: Ints, rows: np.ndarray) -> None:
    """Where a cell comes up again, in a further round. That is several times quicker than `np.add.at`."""
    flat = target.reshape(-1, target.shape[-1])
    if flat.shape[1] >= _LONG_ROW:
        for cell, row in zip(cells.tolist(), rows, strict=True):
            flat[cell] += row
        return
    order = np.argsort(cells, kind="stable")
    rounds = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    for chosen in np.split(order[np.argsort(rounds, kind="stable")], np.bincount(rounds).cumsum()[:-1]):
        flat[cells[chosen]] += rows[chosen]


def _folded[T: np.generic](planes: NDArray[T]) -> NDArray[T]:
    if len(planes) == 1:
        return planes[Plane.ALONE]
    alone, onward, up_to = planes
    for running in (onward, up_to[:, ::-1]):
        _accumulate(np.add, running)
    total = alone + onward
    total += up_to
    return total


def _accumulate(function: np.ufunc, terms: np.ndarray) -> None:
    """In place, along the second of three axes. NumPy's own would stride through memory, and take far longer."""
    if terms[:, 0].size < _SHORT_ROW:
        function.accumulate(terms, axis=1, out=terms)
        return
    for at in range(1, terms.shape[1]):
        function(terms[:, at - 1], terms[:, at], out=terms[:, at])
