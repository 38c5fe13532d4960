"""A histogram of each coordinate, from which that coordinate alone can be drawn afresh.

Where several parameters have modes of their own, such as a spike each, the posterior has one for every combination.
No search lists them all and no mixture covers them, but jumps of one coordinate at a time lead to each.
"""

from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record

BINS = 100  # of equal mass, so that a spike with a fiftieth of the points has a bin to itself, however narrow it is


@record(eq=False)
class Margins:
    """`edges` is coordinates by `BINS + 1`."""

    edges: Floats

    @classmethod
    def fitted(cls, points: Floats) -> Self:
        return cls(np.quantile(points, np.linspace(0, 1, BINS + 1), axis=1).T)

    def draw_along(self, axis: int, rng: np.random.Generator, count: int) -> Floats:
        return np.interp(BINS * rng.random(count), np.arange(BINS + 1), self.edges[axis])

    def log_density_along(self, axis: int, values: Floats) -> Floats:
        """It is -inf outside the edges, and inf on a bin of no width, which copies of one point make."""
        edges = self.edges[axis]
        with np.errstate(divide="ignore"):
            heights = np.concatenate([[-np.inf], -np.log(BINS * np.diff(edges)), [-np.inf]])
        first, last = np.searchsorted(edges, values, "left"), np.searchsorted(edges, values, "right")
        return np.where(last - first > 1, np.inf, heights[last])
