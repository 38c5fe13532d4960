"""A density that is written in Python, one point at a time."""

from abc import abstractmethod

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats
from bayeswf.inference.density import Density

DIFFERENCE_STEP = 6e-6  # the cube root of the machine's precision, which balances rounding against curvature


class NumpyDensity(Density):
    """A subclass gives `size`, `log_density` and `values`, and `gradient` if it has one.

    Each call holds the interpreter's lock, so chains take turns. A compiled `Density.entry` is far quicker.
    """

    @abstractmethod
    def log_density(self, point: Floats) -> float:
        """Log prior plus log-likelihood plus log Jacobian, with every constant; -inf or NaN where it is undefined."""

    def gradient(self, point: Floats) -> Floats:
        """By default, central differences. Their error slows a sampler, which accepts by the density, with no bias."""
        steps = DIFFERENCE_STEP * np.maximum(np.abs(point), 1)
        rises = [self.log_density(point + shift) - self.log_density(point - shift) for shift in np.diag(steps)]
        return np.array(rises) / (2 * steps)

    def entry(self) -> Entry:
        return Entry.calling(self.size, self._with_gradient)

    @np.errstate(all="ignore")  # samplers try points far out in the tails
    def _with_gradient(self, point: Floats) -> tuple[float, Floats]:
        log_density = self.log_density(point)
        return log_density, self.gradient(point) if np.isfinite(log_density) else np.zeros(self.size)
