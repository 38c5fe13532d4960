"""Comparing models by their pointwise scores, which are log predictive densities: higher is better."""

import math

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record

# Below either of these the normal approximation to a difference is poor (Sivula, Magnusson and Vehtari 2020).
SMALL_DIFFERENCE = 4  # in total elpd
FEW_UNITS = 100  # the rows, groups or origins that are scored

BARRIERS = np.geomspace(1e-2, 1e-10, 5)  # each starts from the optimum of the one before; the last moves no digit shown
MOST_NEWTON_STEPS = 200  # for each barrier; a damped step can halve a weight, so a hundredth takes about ten
SETTLED = 1e-3  # a relative step after which Newton's method has an error of about its square


@record
class Difference:
    """One model's elpd minus another's, its standard error, and the probability that the first predicts worse."""

    elpd_diff: float
    se_diff: float
    p_worse: float


def total_se(values: Floats, overlap: int = 0) -> float:
    """The standard error of `values.sum()`: `sqrt(n)` times their SD.

    Where each value shares data with the `overlap` that follow it, their autocovariances are added, with the
    small-sample correction of Harvey, Leybourne and Newbold (1997). They never make the error smaller.
    """
    n = len(values)
    if n < 2 or not np.isfinite(values).all():
        return math.nan
    centred, lags = values - values.mean(), min(overlap, n - 2)
    squares = centred @ centred
    products = sum(centred[lag:] @ centred[:-lag] for lag in range(1, lags + 1))
    return math.sqrt(max(squares, squares + 2 * products) * n**2 / ((n - lags) * (n - lags - 1)))


def difference(pointwise: Floats, reference: Floats, overlap: int = 0) -> Difference:
    """The total of `pointwise - reference`, each a score for the same units; negative where `pointwise` is worse.

    The error is that of paired values (Vehtari, Gelman and Gabry 2017), and `p_worse` its normal approximation.
    """
    paired = pointwise - reference
    total, se = float(paired.sum()), total_se(paired, overlap)
    if se == 0:
        return Difference(total, se, p_worse=(1 - float(np.sign(total))) / 2)  # 1, a half or 0
    return Difference(total, se, p_worse=math.erfc(total / se / math.sqrt(2)) / 2)


def stacking_weights(pointwise: Floats) -> Floats:
    """The mixture of models with the best total score (Yao, Vehtari, Simpson and Gelman 2018), from units by models.

    Each unit is centred, so that scores far below -700 do not underflow. Newton's method follows a vanishing log
    barrier, which shares the weight evenly among identical models.
    """
    densities = np.exp(pointwise - pointwise.max(axis=1, keepdims=True))
    weights = np.full(densities.shape[1], 1 / densities.shape[1])
    for barrier in BARRIERS:
        for _ in range(MOST_NEWTON_STEPS):
            step = _relative_step(densities, weights, barrier)
            weights = weights * (1 + step / (1 + np.abs(step).max()))
            if np.abs(step).max() < SETTLED:
                break
    return weights / weights.sum()


def _relative_step(densities: Floats, weights: Floats, barrier: float) -> Floats:
    """Newton's step, as a share of each weight, for `mean(log(densities @ w)) - sum(w) + barrier * sum(log(w))`."""
    shares = densities * weights / (densities @ weights)[:, None]
    curvature = shares.T @ shares / len(shares) + barrier * np.eye(len(weights))
    return np.linalg.solve(curvature, shares.mean(axis=0) - weights + barrier)
