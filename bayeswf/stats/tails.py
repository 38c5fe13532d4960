"""What draws say of their own tails. `x` is quantities by draws."""

import numpy as np

from bayeswf.arrays import Floats, blocks
from bayeswf.stats.psis import smooth_in_place


@np.errstate(all="ignore")
def kurtosis(x: Floats) -> Floats:
    """3 for a normal and 9 for an exponential; NaN for a constant."""
    found = np.empty(len(x))
    for block in blocks(len(x), x.shape[1]):
        squares = np.square(x[block] - x[block].mean(axis=1, keepdims=True))
        found[block] = x.shape[1] * np.vecdot(squares, squares) / squares.sum(axis=1) ** 2
    return found


@np.errstate(all="ignore")
def pareto_shape(x: Floats) -> Floats:
    """The Pareto k of the distance from the median (Vehtari et al. 2024). Moments of order 1 / k and up are infinite.

    NaN where there are too many ties to fit a tail, as for an indicator.
    """
    k = np.empty(len(x))
    for block in blocks(len(x), x.shape[1]):
        distance = np.abs(x[block] - np.median(x[block], axis=1, keepdims=True))
        k[block] = smooth_in_place(distance / distance.max(axis=1, keepdims=True))
    return np.where(np.isfinite(k), k, np.nan)
