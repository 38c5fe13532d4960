"""Where in its series each dropped row stood, so that no lag reaches across it."""

from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.table import Table


def keep_rows(table: Table, kept: Bools) -> Table:
    """These rows, and in `Table.dropped` the place of each other one."""
    shorter = table.take(np.flatnonzero(kept))
    if table.time is None:
        return shorter
    labels, has_series = _series(table)
    times = _times(table.numbers(table.time), labels)
    lost = ~kept & has_series & ~np.isnan(times)
    return replace(shorter, dropped=(*table.dropped, *zip(labels[lost].tolist(), times[lost].tolist(), strict=True)))


def _neighbours(known: Bools) -> tuple[Ints, Ints]:
    """The nearest known position at or before each, and at or after it; or else the first and the last."""
    positions = np.arange(len(known))
    before = np.maximum.accumulate(np.where(known, positions, 0))
    after = np.minimum.accumulate(np.where(known, positions, len(known) - 1)[::-1])[::-1]
    return before, after


def _series(table: Table) -> tuple[np.ndarray, Bools]:
    """Each row's series, and whether that is known. A row without one is of the series on both sides of it."""
    if table.series is None:
        return np.full(len(table), ""), np.ones(len(table), dtype=bool)
    column = table.column(table.series)
    before, after = _neighbours(~column.missing)
    is_known = ~column.missing[before] & (column.labels[before] == column.labels[after])
    return np.where(is_known, column.labels[before], ""), is_known


def _times(times: Floats, labels: np.ndarray) -> Floats:
    """A row without a time lies between its series' rows on both sides of it, if no other row does."""
    ranks = np.argsort(np.lexsort((times, labels)))
    order = np.argsort(labels, kind="stable")
    before, after = _neighbours(~np.isnan(times[order]))
    share = (np.arange(len(order)) - before) / np.maximum(after - before, 1)
    first, last = order[before], order[after]
    is_between = (labels[first] == labels[last]) & (np.abs(ranks[first] - ranks[last]) == 1)
    filled = times.copy()
    filled[order[is_between]] = (times[first] + share * (times[last] - times[first]))[is_between]
    return filled
