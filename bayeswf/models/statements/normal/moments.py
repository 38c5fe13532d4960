"""The mean and the variance of each row's residual over its SD, given all rows and each of some draws of the scales."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np

from bayeswf.compiler.pencil import BLAS_GAIN, Pencil
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.normal.residuals import Residuals
from bayeswf.models.statements.normal.system import System

INVERSE_WORK = 3  # of a factor and its inverse, in factors
PAIR_WORK = 10  # in multiplications, for NumPy to add one pair of products to a row's variance
KEPT_DIGITS = 1e3 * np.finfo(float).eps  # of the summands of a leverage; a rest above this is right to a thousandth
HIGH_LEVERAGE = 0.5  # a lower one leaves a rest that `System.is_faithful` vouches for

type Spread = Callable[[Callable[[slice], None], Sequence[slice]], Iterable[None]]


@record(eq=False)
class Moments:
    """Each array has a column for each draw. `means` are the vector's, with a 1 appended.

    `spreads` are its covariances for the pairs of coordinates that some rows read, or its variances in the basis of a
    pencil.
    """

    factors: Floats
    means: Floats
    spreads: Floats


@record(eq=False)
class Leverages:
    """Works out the `Moments` that some rows need, and from those their variances, which are their leverages."""

    system: System
    keys: Ints  # of the pairs of coordinates, in order

    @classmethod
    def of(cls, system: System, rows: Residuals) -> Self:
        if isinstance(system.vectors, Pencil):
            return cls(system, np.arange(system.size))
        cross = rows.cross_products()
        return cls(system, np.unique(_keys(cross.one, cross.other, system.size + 1)))

    def work(self, rows: Residuals) -> float:
        """For one draw, in multiplications."""
        vectors = self.system.vectors
        assert vectors
        if isinstance(vectors, Pencil):
            return vectors.work + 2 * len(rows) * vectors.size / BLAS_GAIN
        by_row = PAIR_WORK * len(rows.unsteady) * len(rows.products) + len(rows.products) ** 2 / BLAS_GAIN
        return INVERSE_WORK * vectors.work + self.system.weight_work + len(rows) * by_row

    def moments(self, factors: Floats) -> Moments:
        vectors, weights = self.system.vectors, self.system.weights(factors)
        assert vectors
        if isinstance(vectors, Pencil):
            means, spreads = vectors.means(weights), vectors.in_basis(weights)[1]
        else:
            means, spreads = vectors.moments(weights, vectors.ordering.places(*np.divmod(self.keys, vectors.size + 1)))
        return Moments(factors, np.vstack([means, np.ones(factors.shape[1])]), spreads)

    def in_pieces(self, factors: Floats, pieces: Sequence[slice], spread: Spread) -> Moments:
        """As `moments`, with these pieces of the draws for the threads. Each is put in its place at once."""
        count = factors.shape[1]
        whole = Moments(factors, np.empty((self.system.size + 1, count)), np.empty((len(self.keys), count)))

        def fill(piece: slice) -> None:
            own = self.moments(factors[:, piece])
            whole.means[:, piece], whole.spreads[:, piece] = own.means, own.spreads

        list(spread(fill, pieces))
        return whole

    def at(self, moments: Moments, rows: Residuals) -> Floats:
        """Rows by draws; NaN where rounding has spoilt what a leverage lacks of 1."""
        values, factor, coordinate = rows.steady
        moving = np.flatnonzero(coordinate < rows.size)
        values, own, coordinate = values[:, moving], moments.factors[factor[moving]], coordinate[moving]
        if isinstance(pencil := self.system.vectors, Pencil):
            return np.square(values @ pencil.basis[coordinate]) @ moments.spreads * own[0] ** 2
        total, places = np.zeros((len(rows), own.shape[1])), self._places(coordinate[:, None], coordinate)
        for at in range(len(moving)):  # each pair of coordinates once, and so doubled off the diagonal
            covariances = moments.spreads[places[at, at:]] * own[at:] * own[at]
            covariances[1:] *= 2
            total += (values[:, [at]] * values[:, at:]) @ covariances
        earlier = [(values[:, [at]] * own[at], coordinate[[at]]) for at in range(len(moving)) if rows.unsteady]
        for each in rows.unsteady:
            slope = each.values[:, None] * moments.factors[each.factor]
            shared = slope * moments.spreads[self._places(each.coordinate, each.coordinate)] / 2
            for other_slope, other in earlier:
                shared += other_slope * moments.spreads[self._places(each.coordinate, other)]
            total += 2 * slope * shared
            earlier.append((slope, each.coordinate))
        if len(high := np.flatnonzero(total.max(axis=1) > HIGH_LEVERAGE)):
            is_lost = 1 - total[high] < KEPT_DIGITS * self._summands(moments, rows.take(high))
            total[high] = np.where(is_lost, np.nan, total[high])
        return total

    def _summands(self, moments: Moments, rows: Residuals) -> Floats:
        """A bound on the size of a leverage's terms. They cancel where only vague priors tell coordinates apart."""
        total = np.zeros((len(rows), moments.means.shape[1]))
        for each in rows.products:
            variance = moments.spreads[self._places(each.coordinate, each.coordinate)]
            total += np.abs(each.values[:, None] * moments.factors[each.factor]) * np.sqrt(np.abs(variance))
        return total**2

    def _places(self, one: Ints, other: Ints) -> Ints:
        return np.searchsorted(self.keys, _keys(one, other, self.system.size + 1))


def _keys(one: Ints, other: Ints, count: int) -> Ints:
    return np.minimum(one, other) * count + np.maximum(one, other)
