"""Whether new rows are predicted far worse than the model's own uncertainty allows.

A row's surprise is minus the log of the two-sided tail probability of its response. If the model is right it is a
standard exponential, whatever the family and however wide the prediction; a normal residual of z SDs has about z^2 / 2.
"""

from dataclasses import dataclass

import numpy as np

from bayeswf.arrays import Floats, Ints
from bayeswf.protocol import Draws

PAR_DRAWS = 8  # a density over its own tail changes slowly with the parameters, so a few draws settle it

# benchmarks/gate.py measures the error rates that these give.
ALLOWANCE = 2.0  # times the surprise that the rows should have: no model is quite right
LIMIT = 25.0  # of surprise beyond that: one row of about 7.5 SDs, or eight of 2.8
OUTLIER_CREDIT, MOST_CREDIT = 4.0, 75.0  # the limit rises with the worst row of the baseline, for data with outliers
ORDINARY_WORST = 4.0  # the surprise of the worst of a few dozen rows, which earns no credit


@np.errstate(all="ignore")
def par(fit: Draws, rows: Ints) -> Floats:
    """For each row, the log score at which it would be no surprise: its log density less its log tail probability.

    That ratio is set by the width and the shape of the prediction, and little by where the response falls in it. So it
    can be taken from the fit to all rows, and par less a held-out score is the held-out surprise. It is NaN for a model
    without a CDF, and where a tail underflows. A count has half of its own probability in each tail.
    """
    draws = fit.select(np.linspace(0, fit.size - 1, PAR_DRAWS).astype(np.int64))
    cdfs = {} if fit.model.lacks & {"log_cdf", "log_lik"} else draws.log_cdf(rows)
    if len(cdfs) < len(fit.model.responses):
        return np.full(len(rows), np.nan)
    total = np.log(np.exp(draws.log_lik(rows)).mean(axis=1))
    for below, through in cdfs.values():
        lower, upper = np.exp(below) + np.exp(through), -np.expm1(below) - np.expm1(through)
        total -= np.log(np.minimum(lower.mean(axis=1), upper.mean(axis=1)))
    return np.where(np.isfinite(total), total, np.nan)


def surprises(scores: Floats, pars: Floats, usual: float) -> Floats:
    """From each unit's score and par, both for one row, and the `usual` score of a row in the baseline.

    A row is surprising only if it also scores worse than usual, which is all there is to go by where par is NaN.
    """
    return np.maximum(np.fmin(pars - scores, 1 + usual - scores), 0)


@dataclass(frozen=True)
class Excess:
    """The `count` most surprising units have `amount` more surprise than they are allowed."""

    amount: float
    count: int
    limit: float

    @property
    def passed(self) -> bool:
        return self.amount <= self.limit


def excess(new: Floats, shared: Floats, worst_before: float) -> Excess:
    """The largest excess of the k greatest surprises, so that one wild row and a mild drift of many both count.

    The k greatest of n standard exponentials sum to about k (1 + log(n / k)). A model that its `shared` rows already
    surprise more than that is allowed as much more.
    """
    counts = np.arange(1, len(new) + 1)
    scale = max(1.0, float(np.minimum(shared, LIMIT).mean())) if len(shared) else 1.0
    beyond = np.cumsum(np.sort(new)[::-1]) - ALLOWANCE * scale * counts * (1 + np.log(len(new) / counts))
    at = int(beyond.argmax())
    credit = min(OUTLIER_CREDIT * max(worst_before - ORDINARY_WORST, 0), MOST_CREDIT)
    return Excess(float(beyond[at]), at + 1, LIMIT + credit)
