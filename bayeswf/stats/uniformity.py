"""A simultaneous test of uniformity on the ECDF (Säilynoja, Bürkner and Vehtari 2022), with exact coverage."""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record

# Every 5%, and finer in the tails, where too narrow a prediction shows first.
GRID = np.array([0.01, 0.025, *(np.arange(1, 20) / 20), 0.975, 0.99])
_RARE = 1e-6  # below this, Bonferroni's bound is more accurate than one minus the coverage


def log_factorials(n: int) -> Floats:
    return np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, n + 1)))])


def binomial_tails(n: int, chance: float) -> tuple[Floats, Floats]:
    """P(X <= k) and P(X >= k) for k from 0 to n."""
    k, logs, chance = np.arange(n + 1), log_factorials(n), min(max(chance, 1e-300), 1 - 1e-16)
    mass = np.exp(logs[n] - logs - logs[::-1] + k * np.log(chance) + (n - k) * np.log1p(-chance))
    return np.minimum(np.cumsum(mass), 1), np.minimum(np.cumsum(mass[::-1])[::-1], 1)


def counts_below(values: Floats) -> Ints:
    """How many values along the last axis are at most each point of `GRID`."""
    return np.stack([(values <= point).sum(axis=-1) for point in GRID], axis=-1)


@record
class Uniformity:
    """The ECDF of `n` independent uniform values, as counts at the points of `GRID`."""

    n: int

    @cached_property
    def _tails(self) -> Floats:
        """Points by counts: the smaller of the two binomial tails."""
        return np.array([np.minimum(*binomial_tails(self.n, point)) for point in GRID])

    def gamma(self, counts: Ints) -> Floats:
        """The least pointwise tail probability along the last axis: the smaller, the less uniform."""
        return self._tails[np.arange(len(GRID)), counts].min(axis=-1)

    def p_value(self, gamma: float) -> float:
        """The chance that uniform values give a gamma at most this."""
        bonferroni = 2 * len(GRID) * gamma
        if bonferroni < _RARE:
            return bonferroni
        inside = self._tails > gamma * (1 + 1e-9)
        return min(1.0, 1 - self._coverage(*self._limits(inside))) if inside.any(axis=1).all() else 1.0

    def band(self, level: float) -> tuple[Ints, Ints]:
        """The least and greatest count at each point, which uniform values leave with a chance of at most `level`."""
        low, high = level / (2 * len(GRID)), level
        for _ in range(16):
            middle = (low * high) ** 0.5
            if self.p_value(middle) <= level:
                low = middle
            else:
                high = middle
        return self._limits(self._tails > low)

    def _limits(self, inside: Bools) -> tuple[Ints, Ints]:
        return inside.argmax(axis=1), self.n - inside[:, ::-1].argmax(axis=1)

    def _coverage(self, lower: Ints, upper: Ints) -> float:
        """Uniform values are a Poisson process given its total, so each step is a convolution."""
        n, logs = self.n, log_factorials(self.n)

        def poisson(counts: Ints, mean: float) -> Floats:
            return np.where(counts < 0, 0, np.exp(counts * np.log(mean) - mean - logs[np.abs(counts)]))

        mass, first = np.ones(1), 0
        for width, low, high in zip(np.diff([0, *GRID, 1]), [*lower, n], [*upper, n], strict=True):
            steps = np.arange(low - first - len(mass) + 1, high - first + 1)
            mass, first = np.convolve(poisson(steps, n * width), mass, "valid"), low
        return float(mass[0] / poisson(np.array([n]), n)[0])


def fractional_ranks(truths: Floats, draws: Floats, rng: np.random.Generator) -> Floats:
    """Each truth's place among its draws (quantities by draws), with ties broken at random.

    Where truth and draws are exchangeable this is exactly uniform on 0 to 1. An undefined value ranks highest.
    """
    truths, draws = (np.where(np.isnan(values), np.inf, values) for values in (truths[:, None], draws))
    below, ties = (draws < truths).sum(axis=1), (draws == truths).sum(axis=1)
    return (below + rng.random(len(draws)) * (ties + 1)) / (draws.shape[1] + 1)
