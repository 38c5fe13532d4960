"""What draws say of their own tails. `x` holds the draws of each quantity, and is never copied whole."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeswf.core.arrays import Floats, blocks
from bayeswf.stats.psis import smooth_in_place


def _stacked(x: Sequence[Floats]) -> Iterator[tuple[slice, Floats]]:
    for block in blocks(len(x), len(x[0]) if len(x) else 0):
        yield block, np.array(x[block], dtype=float)


@np.errstate(all="ignore")
def kurtosis(x: Sequence[Floats]) -> Floats:
    """Each quantity's fourth standardised moment: 3 for a normal and 9 for an exponential; NaN for a constant."""
    found = np.empty(len(x))
    for block, draws in _stacked(x):
        squares = np.square(draws - draws.mean(axis=1, keepdims=True))
        found[block] = draws.shape[1] * np.vecdot(squares, squares) / squares.sum(axis=1) ** 2
    return found


@np.errstate(all="ignore")
def pareto_shape(x: Sequence[Floats]) -> Floats:
    """The Pareto k of the distance from the median (Vehtari et al. 2024). Moments of order 1 / k and up are infinite.

    NaN where there are too many ties to fit a tail, as for an indicator.
    """
    k = np.empty(len(x))
    for block, draws in _stacked(x):
        distance = np.abs(draws - np.median(draws, axis=1, keepdims=True))
        k[block] = smooth_in_place(distance / distance.max(axis=1, keepdims=True))
    return np.where(np.isfinite(k), k, np.nan)
