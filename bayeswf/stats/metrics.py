"""Errors and coverage of held-out predictions, on the scale of the response."""

import math

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.stats.compare import total_se

KINDS = ("count", "rmse", "mae", "rmse_draws", "mae_draws", "coverage", "noise")
TAIL = 0.05  # on each side of the 90% interval whose coverage is reported
STEADY = 0.02  # Monte Carlo noise may make this share of the squared error, and so 1% of the RMSE


@np.errstate(all="ignore")
def row_errors(observed: Floats, means: Floats, replicates: Floats, weights: Floats) -> Floats:
    """Rows by `KINDS`: what each row adds to each metric. The other inputs are rows by draws; weights sum to 1.

    A row is covered where it lies between the 5% and 95% quantiles of its replicates, both included. The
    noise is the Monte Carlo variance of its predictive mean.
    """
    means, replicates = (np.where(weights > 0, values, 0) for values in (means, replicates))  # they may overflow there
    mean, misses = np.vecdot(weights, means), replicates - observed[:, None]
    error, noise = mean - observed, np.vecdot(weights**2, (means - mean[:, None]) ** 2)
    covered = np.minimum(np.vecdot(weights, misses <= 0), np.vecdot(weights, misses >= 0)) >= TAIL
    squared_miss, absolute_miss = np.vecdot(weights, misses**2), np.vecdot(weights, np.abs(misses))
    counts = np.ones(len(observed))
    return np.column_stack([counts, error**2, np.abs(error), squared_miss, absolute_miss, covered, noise])


def is_steady(errors: Floats) -> bool:
    """Whether the predictive means are known well enough to have errors. Under very heavy tails there is no mean."""
    totals = dict(zip(KINDS, errors.sum(axis=0), strict=True))
    return bool(totals["noise"] <= STEADY * totals["rmse"] < math.inf)


@np.errstate(all="ignore")
def estimate(metric: str, errors: Floats, overlap: int = 0) -> tuple[float, float]:
    """A metric over all rows and its standard error, from units by `KINDS`.

    Units, not rows, count as independent. The error of a root is by the delta method.
    """
    counts, sums = errors[:, 0], errors[:, KINDS.index(metric)]
    mean = sums.sum() / counts.sum()
    se = total_se(sums - mean * counts, overlap) / counts.sum()
    if not metric.startswith("rmse"):
        return mean, se
    root = math.sqrt(mean)
    return root, 0.0 if se == 0 else se / (2 * root)
