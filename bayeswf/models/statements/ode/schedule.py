"""The times at which equations are solved, and the doses that are given then."""

from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.structure.design import Design


@record(eq=False)
class Schedule:
    """The points, which are the distinct times of each series at which a state is wanted or a dose given, in order."""

    series_rows: Ints  # a row of each series
    bounds: Ints  # each series' first point, and then the number of points
    starts: Floats  # the time at which each series has its initial values
    times: Floats
    doses: Floats  # points by states
    rows: Ints  # those that have a point, sorted
    row_points: Ints

    @classmethod
    def of(cls, design: Design, wanted: Ints) -> Self:
        table, structure = design.table, design.structure
        assert table.time is not None
        series, times, amounts = table.series_codes, table.numbers(table.time), _dose_amounts(design)
        ends = np.full(series.max() + 1, -np.inf)
        np.maximum.at(ends, series[wanted], times[wanted])
        dosed = np.flatnonzero(amounts.any(axis=0) & (times <= ends[series]))
        rows = np.union1d(wanted, dosed)
        # Complex numbers sort by their real parts first, so these are pairs of a series and a time.
        points, row_points = np.unique(series[rows] + 1j * times[rows], return_inverse=True)
        present, first_points = np.unique(points.real.astype(np.int64), return_index=True)
        starts = table.series_starts if structure.start is None else np.full(len(ends), float(structure.start))
        _, first_wanted = np.unique(series[wanted], return_index=True)
        return cls(
            series_rows=wanted[first_wanted],
            bounds=np.append(first_points, len(points)),
            starts=starts[present],
            times=points.imag.copy(),
            doses=np.column_stack([np.bincount(row_points, amount[rows]) for amount in amounts]),
            rows=rows,
            row_points=row_points,
        )

    def points(self, rows: Ints) -> Ints:
        return self.row_points[np.searchsorted(self.rows, rows)]


def _dose_amounts(design: Design) -> Floats:
    """States by rows of the table. An empty cell is no dose."""
    states = design.structure.states.values()
    amounts = np.zeros((len(states), len(design.table)))
    for amount, state in zip(amounts, states, strict=True):
        for column in state.doses:
            amount += np.nan_to_num(design.table.numbers(column))
    return amounts
