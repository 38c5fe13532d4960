"""Minus the Hessian of a log density, by differences of its gradient, in as few of them as its sparsity allows."""

from functools import lru_cache

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.sparse_cholesky import Cholesky
from bayeswf.core.arrays import Floats, Ints
from bayeswf.inference.sparsity import Part

STEP = 1e-3  # of a difference, in conditional SDs: long enough to drown rounding, and short enough to be local
MAX_SPREAD = 3.0  # coordinates are in units of their prior, and no posterior is much wider than that or than its draws
CELLS_A_CALL = 2**13  # coordinates by points by steps: enough to drown the cost of a call, and to stay in the cache
RANDOM_PROBES = 12  # for a diagonal among unknown ties. The sampler adapts away what error they leave


@lru_cache(maxsize=4)
def _random_signs(count: int) -> Floats:
    """Coordinates by probes."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (RANDOM_PROBES, count)).T.astype(float)


class Curvature:
    """H, averaged over some points, which are coordinates by points."""

    def __init__(self, entry: Entry, points: Floats) -> None:
        self.entry, self.points = entry, points
        self.gradient = entry.evaluate(points)[1]
        size = np.sqrt(np.mean(self.gradient**2, axis=1))  # near 1 / the conditional SD
        self.unit = np.maximum(points.std(axis=1), 1)
        above_rounding = 1e-12 * np.abs(points).max(axis=1)
        self.step = np.maximum(STEP / np.maximum(np.nan_to_num(size), 1 / self.unit), above_rounding)

    def times(self, step: Floats) -> Floats:
        """H times a short step."""
        return self._times_each(step[:, None])[:, 0]

    def _times_each(self, steps: Floats) -> Floats:
        """H times each column. One call takes them all, since a small density costs less than calling it does."""
        offsets = np.stack([-steps, steps], axis=1)[..., None]
        moved = self.points[:, None, None] + offsets  # coordinates by sides by steps by points
        logp, slopes = self.entry.evaluate(moved.reshape(len(steps), -1))
        usable, slopes = np.isfinite(logp).reshape(moved.shape[1:]).all(axis=0), slopes.reshape(moved.shape)
        change = np.where(usable, slopes[:, 0] - slopes[:, 1], 0).sum(axis=2)
        return np.nan_to_num(change / (2 * np.maximum(usable.sum(axis=1), 1)), posinf=0, neginf=0)

    def _along_each(self, coordinates: Ints, signs: Floats) -> Floats:
        """As `along`, for each column of `signs`."""
        found = np.empty((len(self.step), signs.shape[1]))
        width = max(1, CELLS_A_CALL // self.points.size)
        for start in range(0, signs.shape[1], width):
            chosen = slice(start, start + width)
            steps = np.zeros_like(found[:, chosen])
            steps[coordinates] = signs[:, chosen] * self.step[coordinates, None]
            found[:, chosen] = self._times_each(steps)
        return found

    def along(self, coordinates: Ints, signs: Floats | float = 1.0) -> Floats:
        """H times the step in these coordinates, for every coordinate."""
        step = np.zeros_like(self.step)
        step[coordinates] = signs * self.step[coordinates]
        return self.times(step)

    def columns(self, coordinates: Ints) -> Floats:
        """The whole column of H for each of these coordinates."""
        return self._along_each(coordinates, np.eye(len(coordinates))) / self.step[coordinates]

    def diagonal(self, unlinked: Ints) -> Floats:
        """At coordinates of which no two share a term, so that one step serves them all."""
        return self.along(unlinked)[unlinked] / self.step[unlinked]

    def rough_diagonal(self, coordinates: Ints) -> Floats:
        """At any coordinates. Their ties cancel in steps of random signs (Bekas, Kokiopoulou and Saad 2007)."""
        signs = _random_signs(len(coordinates))
        return np.mean(signs * self._along_each(coordinates, signs)[coordinates], axis=1) / self.step[coordinates]

    def entries(self, part: Part) -> Floats:
        """H within a part, in the pattern of its factor, from one step for each colour (Powell and Toint 1979).

        What a colour does to a coordinate is due to one entry of that coordinate's column, and to entries of its
        row, which earlier columns give. Those are taken off.
        """
        ordering, colours, step = part.ordering, part.colours, self.step[part.coordinates]
        rows, columns, count = ordering.rows, ordering.columns, colours.max() + 1
        probes = [self.along(part.coordinates[colours == colour])[part.coordinates] for colour in range(count)]
        totals = np.array(probes)[colours[rows], columns] * step[columns]
        entry_at = np.full((count, ordering.size), -1)
        entry_at[colours[rows], columns] = np.arange(len(rows))
        counted_in = entry_at[colours[columns], rows]
        twice = np.flatnonzero((counted_in >= 0) & (rows != columns))
        entries, earlier = totals, np.zeros_like(totals)
        while not np.array_equal(entries, earlier, equal_nan=True):  # each pass settles one more round of the order
            entries, earlier = totals - np.bincount(counted_in[twice], entries[twice], len(rows)), entries
        return entries / (step[rows] * step[columns])

    def factor(self, part: Part) -> tuple[Cholesky, Floats]:
        """L, where L L' is near H within the part, also where that is indefinite or all but flat."""
        cholesky = Cholesky(part.ordering)
        least = (MAX_SPREAD * self.unit[part.coordinates]) ** -2
        return cholesky, cholesky.mended(self.entries(part), least)
