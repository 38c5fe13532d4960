"""Whether two models' scores look like densities of one response on two scales, such as y and log y."""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.stats.compare import SMALL_DIFFERENCE

# Each rule asks that the mean gap be this many of the gap's SDs. `benchmarks/scale.py` counts their errors.
STEADY_IF_ALIKE, STEADY_IF_VAST = 1.5, 3
# Two models predict alike if both the correlation of their scores and the slope of the lower on the higher reach this.
ALIKE = 0.5
# A gap in log density that rival models seldom reach: predictions 20 times as sharp.
VAST = 3


def looks_rescaled(first: Floats, second: Floats) -> bool:
    """For two models' finite log predictive densities of the same units, whether the gap is large and nearly constant.

    Transforming the response adds a log Jacobian to each score, and leaves the models finding the same rows hard. A
    model that is truly far worse must spread its mass widely, and so is all but blind to the rows that trouble the
    better one.
    """
    high, low = sorted((first, second), key=np.sum, reverse=True)
    gap = high - low
    if len(gap) < 3 or gap.sum() < SMALL_DIFFERENCE:
        return False
    covariance = np.cov(high, low)
    alike = covariance[0, 1] >= ALIKE * max(covariance[0, 0], np.sqrt(covariance[0, 0] * covariance[1, 1]))
    mean, spread = gap.mean(), gap.std(ddof=1)
    return bool((alike and mean > STEADY_IF_ALIKE * spread) or (mean > VAST and mean > STEADY_IF_VAST * spread))
