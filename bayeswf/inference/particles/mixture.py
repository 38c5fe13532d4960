"""A mixture of multivariate Student t laws that follows a cloud of points. Points are coordinates by points."""

from collections.abc import Sequence
from functools import cached_property
from math import lgamma, log, pi
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.records import record

FREEDOM = 5  # the tails then outlast those of any density that falls exponentially
MOST_FITTED = 2000  # points; more would cost time and hardly change a proposal
DEEPEST = 5  # halvings of the cloud, for up to 32 parts
PROMISING = -0.1  # a cut's gain for each point. It is -0.19 in a normal cloud, and 0 in a long row of modes
PLAIN_GAIN = 0.1  # such a gain shows a gap in the cloud. A quick fit tries no other cut
RIDGE = 1e-12  # of each variance, so that rounding leaves a covariance positive
LEAST_WEIGHT = 0.1  # of an even share is added to each part's, so that light parts are still proposed


@record(eq=False)
class Part:
    """`root` times its transpose is the scale matrix."""

    centre: Floats
    root: Floats

    @classmethod
    def around(cls, points: Floats) -> Self:
        """Raises LinAlgError if the points span no volume."""
        centre = points.mean(axis=1)
        offsets = points - centre[:, None]
        covariance = offsets @ offsets.T / points.shape[1]
        root = np.linalg.cholesky(covariance + RIDGE * np.diag(covariance.diagonal()))
        if not np.isfinite(root).all():
            raise np.linalg.LinAlgError
        return cls(centre, root)

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.root)

    def log_density(self, points: Floats) -> Floats:
        size, white = len(points), self._inverse @ (points - self.centre[:, None])
        power = (FREEDOM + size) / 2
        constant = lgamma(power) - lgamma(FREEDOM / 2) - size / 2 * log(FREEDOM * pi) - self.log_volume
        return constant - power * np.log(1 + np.einsum("ij,ij->j", white, white) / FREEDOM)

    def widened(self, factor: float) -> "Part":
        return Part(self.centre, factor * self.root)


@record(eq=False)
class Mixture:
    parts: Sequence[Part]
    weights: Floats

    @classmethod
    def even(cls, parts: Sequence[Part]) -> Self:
        return cls(parts, np.full(len(parts), 1 / len(parts)))

    @classmethod
    def fitted(cls, points: Floats, least_gain: float = PROMISING, depth: int = DEEPEST) -> Self:
        """The cloud is cut in two again and again, and the cuts that do not pay by the BIC are undone."""
        if points.shape[1] > MOST_FITTED:
            points = points[:, evenly_spaced(points.shape[1], MOST_FITTED)]
        try:
            leaves, _ = _cut(points, Part.around(points), depth, least_gain)
        except np.linalg.LinAlgError:
            raise FitError("the particles collapsed to a point or flew apart, as under an improper posterior") from None
        counts = np.array([count for _, count in leaves], dtype=float)
        counts += LEAST_WEIGHT * counts.mean()
        return cls([part for part, _ in leaves], counts / counts.sum())

    def joined(self, parts: Sequence[Part], share: float) -> "Mixture":
        """With these parts too, which divide `share` of the weight evenly."""
        if not parts:
            return self
        weights = np.append((1 - share) * self.weights, np.full(len(parts), share / len(parts)))
        return Mixture([*self.parts, *parts], weights)

    def terms(self, points: Floats) -> Floats:
        """Parts by points: the log of each part's weighted density."""
        return np.array([part.log_density(points) for part in self.parts]) + np.log(self.weights)[:, None]

    def log_density(self, points: Floats) -> Floats:
        if len(self.parts) == 1:
            return self.parts[0].log_density(points)
        terms = self.terms(points)
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def owners(self, points: Floats) -> Ints:
        return self.terms(points).argmax(axis=0)

    def steps(self, rng: np.random.Generator, count: int) -> Floats:
        """Normal steps about 0, each in the shape of a part that is chosen at random."""
        return self._shaped(rng, count)[0]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        steps, chosen = self._shaped(rng, count)
        steps *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, count))
        return steps + np.array([part.centre for part in self.parts]).T.take(chosen, axis=1)

    def _shaped(self, rng: np.random.Generator, count: int) -> tuple[Floats, Ints]:
        steps = rng.standard_normal((len(self.parts[0].centre), count))
        if len(self.parts) == 1:
            return self.parts[0].root @ steps, np.zeros(count, dtype=np.int64)
        chosen = np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(count))
        for at, part in enumerate(self.parts):
            own = np.flatnonzero(chosen == at)
            steps[:, own] = part.root @ steps[:, own]
        return steps, chosen


def _cut(points: Floats, whole: Part, depth: int, least_gain: float) -> tuple[list[tuple[Part, int]], float]:
    """The parts with their numbers of points, and the penalised log-likelihood of that division, up to a constant."""
    size, count = points.shape
    uncut = [(whole, count)], count * (log(count) - whole.log_volume) - (size + 1) * (size + 2) / 4 * log(count)
    least = 15 + 5 * size  # points for a covariance, of which half may be copies
    if not depth or count <= 2 * least:
        return uncut
    below = _best_cut(points - whole.centre[:, None], least, least_gain)
    if below is None:
        return uncut
    try:
        left, right = (
            _cut(side, Part.around(side), depth - 1, least_gain) for side in (points[:, below], points[:, ~below])
        )
    except np.linalg.LinAlgError:
        return uncut
    return (left[0] + right[0], left[1] + right[1]) if left[1] + right[1] > uncut[1] else uncut


def _best_cut(offsets: Floats, least: int, least_gain: float) -> np.ndarray | None:
    """Which points lie below the cut across one coordinate that two normal laws fit best, if it gains enough."""
    count, ordered = offsets.shape[1], np.sort(offsets, axis=1)
    sums, squares = np.cumsum(ordered, axis=1), np.cumsum(ordered**2, axis=1)
    lower = np.arange(least, count - least, max(1, count // 200))
    sum_below, square_below, variance = sums[:, lower - 1], squares[:, lower - 1], squares[:, -1:] / count

    def gain(number: Ints, total: Floats, square: Floats) -> Floats:
        narrowing = np.maximum((square / number - (total / number) ** 2) / variance, RIDGE)
        return number * (np.log(number / count) - np.log(narrowing) / 2)

    gains = gain(lower, sum_below, square_below)
    gains += gain(count - lower, sums[:, -1:] - sum_below, squares[:, -1:] - square_below)
    axis, at = np.unravel_index(gains.argmax(), gains.shape)
    below = offsets[axis] < ordered[axis, lower[at]]
    return below if gains[axis, at] > least_gain * count and below.sum() >= least // 2 else None
