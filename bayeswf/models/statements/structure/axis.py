"""The labels that a parameter lives on, and the maps from rows to them.

`ability[home] - ability[away]` reads one axis through two columns. Each way of reading is a *view*, and view 0 is the
declared one. A *site* is a row seen in a view. It names a level, and the row in which that level's prior finds any
columns that it reads. A row is its own site in view 0.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Ints, members
from bayeswf.core.records import record
from bayeswf.core.table import Column
from bayeswf.workflow.tables.spelling import matched

_VIEW_STRIDE = 2**32  # more than any table's rows, so that a site keeps its number when rows are appended


class Gather(NamedTuple):
    """Which level a row takes: that of the row `lag` steps back, in this view. View 0 keeps a site's own."""

    lag: int = 0
    view: int = 0


def sites_of(rows: Ints, view: int | Ints) -> Ints:
    return rows + view * _VIEW_STRIDE


def rows_of(sites: Ints) -> Ints:
    return sites % _VIEW_STRIDE


def views_of(sites: Ints) -> Ints:
    return sites // _VIEW_STRIDE


@record(eq=False)
class Axis:
    """`positions` is views by rows: where each site's label stands in `labels`. A single view serves for all."""

    labels: NDArray[np.str_]
    positions: Ints

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        """The labels of all these columns, one for each view, spelt and sorted as if they stood in one column."""
        if len(columns) == 1:
            labels, codes = columns[0].factor
            return cls(labels, codes[None])
        spelt: list[str] = []
        places = []
        for column in columns:
            labels, codes = column.factor
            places.append(len(spelt) + codes)
            spelt += matched(labels.tolist(), list(dict.fromkeys(spelt)), by_value=False)
        declared = dict.fromkeys(label for column in columns for label in column.levels)
        labels, codes = Column(text=np.array(spelt, dtype=str), levels=tuple(declared)).factor
        return cls(labels, codes[np.array(places)])

    def labels_at(self, sites: Ints) -> NDArray[np.str_]:
        return self.labels[at_sites(self.positions, sites)]


def at_sites[T: np.generic](by_view: NDArray[T], sites: Ints) -> NDArray[T]:
    """Look up sites in an array of views by rows."""
    return by_view[views_of(sites) if len(by_view) > 1 else 0, rows_of(sites)]


def apart(used: Ints, count: int) -> list[Ints]:
    """Split the levels 0 to `count` - 1 into a few sets, such that no row uses two levels of one set.

    `used` has the levels of each row, with -1 for none. The colouring is greedy, and takes the most entangled first.
    """
    neighbours: dict[int, set[int]] = {}
    for one, other in combinations(used.T, 2):
        tied = (one >= 0) & (other >= 0) & (one != other)
        for first, second in zip(one[tied].tolist(), other[tied].tolist(), strict=True):
            neighbours.setdefault(first, set()).add(second)
            neighbours.setdefault(second, set()).add(first)
    colours: dict[int, int] = {}
    for level in sorted(neighbours, key=lambda level: -len(neighbours[level])):
        taken = {colours.get(other) for other in neighbours[level]}
        colours[level] = min(set(range(len(taken) + 1)) - taken)
    return members(np.array([colours.get(level, 0) for level in range(count)], dtype=np.int64))
