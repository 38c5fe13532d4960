"""An order of elimination that keeps a Cholesky factor sparse, and the places of that factor's entries.

It is multiple minimum degree (Liu 1985), in rounds: each eliminates at once many coordinates that have few links and
none to each other. Nested levels then go before their parents with no fill, and a band takes a logarithmic number of
rounds. What is left once it is nearly full, as with crossed factors, is kept as one dense block.
"""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record

NEARLY_FULL = 0.4  # of the possible links: further rounds would each eliminate one coordinate, and save little


@record(eq=False)
class Ordering:
    """The pattern of L, where L L' is a symmetric matrix and L is lower triangular in the `order` of elimination.

    The k-th column to go is that of coordinate `order[k]`. Its entries lie from `starts[k]` to `starts[k + 1]`, the
    diagonal first, and `rows` has the coordinate of each. So no vector needs permuting.
    """

    order: Ints
    starts: Ints
    rows: Ints

    @classmethod
    def of(cls, size: int, one: Ints, other: Ints, last: Ints | None = None, most: float = np.inf) -> "Ordering":
        """For a matrix that is zero off its diagonal except at (`one`, `other`), in either triangle or in both.

        The coordinates `last` go last, in that order, as part of the dense block. Raises `TooFull` as soon as the
        factor is known to need more than `most` entries.
        """
        last = np.empty(0, dtype=np.int64) if last is None else last
        is_free = np.ones(size, dtype=bool)
        is_free[last] = False
        source, target = np.concatenate([one, other]), np.concatenate([other, one])
        links = distinct((source * size + target)[is_free[source] & (source != target)])
        tiebreak = np.random.default_rng(0).permutation(size)  # in their own order, a band would lose one a round
        gone, entries, count = [], [np.arange(size) * (size + 1)], size
        while True:
            source, target = np.divmod(links, size)
            degree, free = np.bincount(source, minlength=size), np.flatnonzero(is_free)
            if len(links) >= NEARLY_FULL * len(free) * (len(free) + len(last) - 1):
                break
            priority = np.where(is_free, degree * size + tiebreak, size**2)
            goes = is_free & (degree <= 2 * degree[free].min() + 2)
            goes[source[priority[target] < priority[source]]] = False
            leaving = goes[source]
            gone.append(np.flatnonzero(goes))
            entries.append(links[leaving])
            count += len(entries[-1])
            if count > most:
                raise TooFull
            is_free[goes] = False
            fill = _fill(size, source[leaving], target[leaving], is_free)
            links = distinct(np.concatenate([links[~leaving & ~goes[target]], fill]))
        block = np.concatenate([free[np.argsort(degree[free], kind="stable")], last])
        if count + len(block) * (len(block) - 1) // 2 > most:
            raise TooFull
        earlier, later = np.triu_indices(len(block), 1)
        entries.append(block[earlier] * size + block[later])
        return cls._sorted(np.concatenate([*gone, block]), *np.divmod(np.concatenate(entries), size))

    @classmethod
    def _sorted(cls, order: Ints, columns: Ints, rows: Ints) -> "Ordering":
        size, rank = len(order), np.argsort(order)
        column_ranks, row_ranks = np.divmod(np.sort(rank[columns] * size + rank[rows]), size)
        return cls(order, np.searchsorted(column_ranks, np.arange(size + 1)), order[row_ranks])

    @property
    def size(self) -> int:
        return len(self.order)

    @cached_property
    def rank(self) -> Ints:
        """Each coordinate's place in the order."""
        return np.argsort(self.order)

    @cached_property
    def columns(self) -> Ints:
        """The coordinate of each entry's column."""
        return np.repeat(self.order, np.diff(self.starts))

    @cached_property
    def diagonal(self) -> Ints:
        """The place of each coordinate's diagonal entry."""
        return self.starts[self.rank]

    def places(self, one: Ints, other: Ints) -> Ints:
        """Where these entries lie, whichever triangle they name. Each must be in the pattern."""
        first, second = self.rank[one], self.rank[other]
        wanted = np.minimum(first, second) * self.size + np.maximum(first, second)
        return np.searchsorted(self.rank[self.columns] * self.size + self.rank[self.rows], wanted)

    def gather(self, one: Ints, other: Ints, values: Floats) -> Floats:
        """A matrix in this pattern, as the sum of these entries. Name each pair off the diagonal in one triangle."""
        return np.bincount(self.places(one, other), values, len(self.rows)).astype(np.float64)


class TooFull(Exception):
    """The factor would have more entries than were allowed."""


def distinct(keys: Ints) -> Ints:
    """The keys in order, each once. On millions of integers this is ten times as fast as `np.unique`, which hashes."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=keys[:1] - 1) != 0]


def runs(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)


def _fill(size: int, pivots: Ints, neighbours: Ints, is_free: np.ndarray) -> Ints:
    """The links that eliminating the `pivots`, which are sorted, makes among the neighbours of each."""
    free = is_free[neighbours]
    starts = np.searchsorted(pivots, pivots[free])
    lengths = np.searchsorted(pivots, pivots[free], side="right") - starts
    source, target = np.repeat(neighbours[free], lengths), neighbours[runs(starts, lengths)]
    return (source * size + target)[source != target]
