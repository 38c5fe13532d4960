"""The kernels of Gaussian processes, and the interpolation of a process from its values at a few knots."""

import math
from collections.abc import Sequence

import numpy as np

from bayeswf.compiler.graph import Node, exp, leaf, square
from bayeswf.compiler.interpret import run
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.structure.covariances import JITTER

_SCALED = leaf("scaled distance")

_FADING = 4  # how many widths of its jitter lie between a knot and the nearest other, which then gets none of it


def correlation(kernel: str, scaled: Node) -> Node:
    """At a distance in units of the length scale. The kernels are Stan's."""
    if kernel == "matern32":
        return (1 + math.sqrt(3) * scaled) * exp(-math.sqrt(3) * scaled)
    if kernel == "matern52":
        return (1 + math.sqrt(5) * scaled + 5 / 3 * square(scaled)) * exp(-math.sqrt(5) * scaled)
    return exp(-0.5 * square(scaled))


def correlations(kernel: str, scaled: Floats) -> Floats:
    return run([correlation(kernel, _SCALED)], lambda _: scaled)[0]


def distances(points: Floats, others: Floats) -> Floats:
    """Between two sets, each of points by inputs."""
    return np.sqrt(np.sum((points[:, None] - others) ** 2, axis=2))


def farthest_first(points: Floats, count: int) -> tuple[Ints, float]:
    """So many of the points, each the farthest from those before it, and how far from them any other point lies.

    Stored runs rest on this choice: they hold the values at these points alone.
    """
    chosen, nearest = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances(points, points[chosen[-1], None])[:, 0])
    return np.sort(chosen), float(nearest.max())


@record(eq=False)
class Kriging:
    """The best linear interpolation from `knots` for a process of variance 1 that has any of the length `scales`."""

    kernel: str
    scales: Sequence[float]
    knots: Floats

    def between(self, points: Floats, others: Floats) -> Floats:
        apart = distances(points, others)
        return np.mean([correlations(self.kernel, apart / scale) for scale in self.scales], axis=0)

    @property
    def _lower(self) -> Floats:
        return np.linalg.cholesky(self.between(self.knots, self.knots) + JITTER * np.eye(len(self.knots)))

    def _whitened(self, points: Floats) -> tuple[Floats, Floats]:
        """The Cholesky factor L of the knots' covariance, and its inverse times their covariance with the points."""
        from scipy.linalg import solve_triangular

        lower = self._lower
        return lower, solve_triangular(lower, self.between(self.knots, points), lower=True)

    def weights(self, points: Floats) -> Floats:
        """Points by knots. A point beside a knot shares its jitter, or the curve would jump there and have no slope."""
        from scipy.linalg import cho_solve

        gaps = (distances(self.knots, self.knots) + np.diag(np.full(len(self.knots), np.inf))).min(axis=1)
        shared = JITTER * np.exp(-((_FADING * distances(self.knots, points) / gaps[:, None]) ** 2))
        return np.asarray(cho_solve((self._lower, True), self.between(self.knots, points) + shared).T)

    def left(self, points: Floats) -> Floats:
        """The variance that the knots leave at each point."""
        return 1 - np.sum(self._whitened(points)[1] ** 2, axis=0)

    def errors(self, points: Floats, weights: Floats) -> Floats:
        """The variance of the error at each point, under `weights` that may have been made for other scales."""
        lower, whitened = self._whitened(points)
        return 1 - np.sum(whitened**2, axis=0) + np.sum((lower.T @ weights.T - whitened) ** 2, axis=0)

    def further(self, points: Floats, tolerance: float, most: int) -> Ints:
        """The points to take as knots too, so that none is left more variance than this (a pivoted Cholesky factor)."""
        count = len(self.knots)
        rows = np.vstack([self._whitened(points)[1], np.empty((min(most, len(points)), len(points)))])
        left, chosen = 1 - np.sum(rows[:count] ** 2, axis=0), list[int]()
        while count < len(rows) and left.max() > tolerance:
            chosen.append(pivot := int(left.argmax()))
            shared = self.between(points[pivot, None], points)[0] - rows[:count, pivot] @ rows[:count]
            rows[count] = shared / np.sqrt(left[pivot] + JITTER)
            left, count = left - rows[count] ** 2, count + 1
        return np.sort(np.array(chosen, dtype=np.int64))
