"""The joint values of a group's discrete parameters, and the runs of them that a row cannot tell apart."""

from collections.abc import Mapping

import numpy as np

from bayeswf.compiler.enumeration import Plane
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.models.statements.summation import Summation, Term
from bayeswf.models.statements.values import Values

MOST_VALUES = 5_000  # joint ones, each held for every draw: two change points in 100 steps, or 12 indicators
MOST_CELLS = 30_000_000  # rows times joint values; every gradient may cost so many densities
FEW_VALUES = 8  # up to so many, running sums cost more than they save


@record(eq=False)
class Runs:
    """Sites by runs, padded where not `used`: the `first` joint value of each, and its cell's `plane` and `place`."""

    used: Bools
    first: Ints
    plane: Ints
    place: Ints


@record(eq=False)
class Grid:
    """`values` has, for each parameter, its part of every joint value."""

    summation: Summation
    values: Mapping[str, Floats]

    @staticmethod
    def of(sample: Values) -> "Grid":
        """Raises InputError if there are too many."""
        remembered = sample.design.remembered
        if Grid not in remembered:
            remembered[Grid] = _enumerated(sample)
        grid: Grid = remembered[Grid]
        return grid

    @property
    def count(self) -> int:
        return len(next(iter(self.values.values()), [0]))

    @property
    def planes(self) -> int:
        return len(Plane) if self.count > FEW_VALUES else 1

    def given(self, chosen: Ints) -> dict[Node, Floats]:
        """The parameters' columns at these joint values, in the shape of `chosen`."""
        return {self.summation.columns[name]: values[chosen] for name, values in self.values.items()}

    def runs(self, sample: Values, term: Term, sites: Ints) -> Runs:
        """A run is a single joint value, or all of those before the first change in the term, or after the last."""
        every = np.broadcast_to(np.arange(self.count), (len(sites), self.count))
        if self.planes == 1 or not len(sites):
            return Runs(every >= 0, every, np.zeros_like(every), every)
        ends = [self._ends(sample, term, sites[block]) for block in blocks(len(sites), self.count)]
        head, tail = np.hstack(ends)[:, :, None]
        step = np.arange((2 + tail - head).max())
        place = np.minimum(head - 1 + step, tail)
        plane = np.where(step == 0, Plane.UP_TO, np.where(place == tail, Plane.ONWARD, Plane.ALONE))
        return Runs(head - 1 + step <= tail, np.where(step == 0, 0, place), plane, place)

    def _ends(self, sample: Values, term: Term, sites: Ints) -> Ints:
        """For each site, the first and the last joint value at which the term changes, or 1 and 1 if it never does."""
        changes = np.zeros((len(sites), self.count - 1), dtype=bool)
        for part in sample.compute(term.telling, sites, self.given(np.arange(self.count)[None])):
            changes |= part[:, 1:] != part[:, :-1] if part.shape[1] > 1 else False
        last = np.where(changes.any(axis=1), self.count - 1 - changes[:, ::-1].argmax(axis=1), 1)
        return np.array([1 + changes.argmax(axis=1), last])

    def cells(self, runs: Runs, groups: Ints, group_count: int) -> Ints:
        """Sites by runs: the place among planes by groups by joint values. `groups` has each site's."""
        return (runs.plane * group_count + groups[:, None]) * self.count + runs.place


def _enumerated(sample: Values) -> Grid:
    """Each parameter runs between the widest of its bounds in any row, given those before it."""
    summation, structure = sample.model.compiled.summation, sample.design.structure
    assert summation
    sites = sample.design.representatives(summation.index, np.arange(len(sample.design.table)))
    grid = Grid(summation, {})
    for name, parameter in structure.discrete.items():
        bounds = summation.with_columns([edge for edge in sample.model.program.priors[name].dist.bounds() if edge])
        low, high = sample.compute(bounds, sites, grid.given(np.arange(grid.count)[None]))
        first, last = np.ceil(np.fmin.reduce(low, axis=0)), np.floor(np.fmax.reduce(high, axis=0))
        counts = np.broadcast_to(np.maximum(last - first + 1, 0), grid.count)
        count, names = counts.sum(), listing([f"'{each}'" for each in (*grid.values, name)])
        if not count > 0:
            raise InputError(f"No whole number lies between the bounds of '{name}'.", parameter.place, "Widen them.")
        if count > MOST_VALUES or count * len(sample.rows) > MOST_CELLS:
            raise InputError(
                f"Summing out {names} takes {count:,.0f} values for each of {len(sample.rows):,} rows. The limit is "
                f"{MOST_VALUES:,} values, and {MOST_CELLS:,} rows times values.",
                parameter.place,
                "Narrow the range, or use a continuous parameter: inv_logit((t - k) / width) for a change point, "
                "or a shrinking prior for many indicators.",
            )
        earlier = np.repeat(np.arange(grid.count), counts.astype(np.int64))
        steps = np.arange(len(earlier)) - np.searchsorted(earlier, earlier)
        values = {other: each[earlier] for other, each in grid.values.items()}
        grid = Grid(summation, values | {name: np.broadcast_to(first, grid.count)[earlier] + steps})
    return grid
