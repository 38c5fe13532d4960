"""Whether new rows are predicted far worse than the model's own uncertainty allows.

A row's surprise is minus the log of the two-sided tail probability of its response. If the model is right it is a
standard exponential, whatever the family and however wide the prediction; a normal residual of z SDs has about z^2 / 2.
"""

import numpy as np

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import CDFS, FRESH_EFFECTS, POINTWISE
from bayeswf.core.records import record

PAR_DRAWS = 8  # a density over its own tail changes slowly with the parameters, so a few draws settle it
MIXED_DRAWS, MIXED_ROWS = 256, 4000  # a prediction that mixes over an effect's prior needs more, and is made in blocks

# benchmarks/gate.py measures the error rates that these give.
ALLOWANCE = 2.0  # times the surprise that the rows should have: no model is quite right
LIMIT = 25.0  # of surprise beyond that: one row of about 7.5 SDs, or eight of 2.8
OUTLIER_CREDIT, MOST_CREDIT = 4.0, 75.0  # the limit rises with the worst row of the baseline, for data with outliers
ORDINARY_WORST = 4.0  # the surprise of the worst of a few dozen rows; that of n rows is about log(n / 2)


def par(fit: Draws, rows: Ints) -> Floats:
    """For each row, the log score at which it would be no surprise: its log density less its log tail probability.

    That ratio is set by the width and the shape of the prediction, and little by where the response falls in it. So it
    can be taken from the fit to all rows, and par less a held-out score is the held-out surprise. It is NaN for a model
    without a CDF, and where a tail underflows. A count has half of its own probability in each tail.

    A row that is alone in its group is the exception: held out, it is predicted with the effect drawn from its prior.
    """
    if not (fit.offers.cdfs and fit.offers.pointwise):
        return np.full(len(rows), np.nan)
    pars = _density_over_tail(_thinned(fit, PAR_DRAWS), rows)
    if not (fit.offers.effects and fit.offers.fresh_effects):
        return pars
    alone = np.flatnonzero(np.isin(rows, list(fit.offers.effects.own_effects(rows))))
    blocks = 2 + len(alone) // MIXED_ROWS  # interleaved, so that the effects which rows share are not forgotten too
    for block in (alone[start::blocks] for start in range(min(blocks, len(alone)))):
        pars[block] = _density_over_tail(FRESH_EFFECTS.of(_thinned(fit, MIXED_DRAWS)).forget(rows[block]), rows[block])
    return pars


def lean(fit: Draws, rows: Ints) -> Floats:
    """For each row, its mid-PIT under this fit less a half. NaN unless the model has one response, with a CDF."""
    if not fit.offers.cdfs or len(fit.model.responses) > 1:
        return np.full(len(rows), np.nan)
    for below, through in CDFS.of(_thinned(fit, PAR_DRAWS)).log_cdf(rows).values():
        return np.asarray((np.exp(below) + np.exp(through) - 1).mean(axis=1) / 2)
    return np.full(len(rows), np.nan)


def _thinned(fit: Draws, count: int) -> Draws:
    return fit.select(evenly_spaced(fit.size, count))


@np.errstate(all="ignore")
def _density_over_tail(draws: Draws, rows: Ints) -> Floats:
    cdfs = CDFS.of(draws).log_cdf(rows)
    if len(cdfs) < len(draws.model.responses):
        return np.full(len(rows), np.nan)
    total = np.log(np.exp(POINTWISE.of(draws).log_lik(rows)).mean(axis=1))
    for below, through in cdfs.values():
        lower, upper = np.exp(below) + np.exp(through), -np.expm1(below) - np.expm1(through)
        total -= np.log(np.minimum(lower.mean(axis=1), upper.mean(axis=1)))
    return np.where(np.isfinite(total), total, np.nan)


def surprises(scores: Floats, pars: Floats, usual: float) -> Floats:
    """From each unit's score and par, both for one row, and the `usual` score of a row in the baseline.

    A row is surprising only if it also scores worse than usual, which is all there is to go by where par is NaN. Beside
    a par that is only a guard, and a loose one, since a narrow prediction can be far out and still score near usual.
    """
    shortfall = usual - scores
    guarded = np.minimum(pars - scores, 1 + 2 * shortfall)
    return np.maximum(np.where(np.isnan(pars), 1 + shortfall, guarded), 0)


@np.errstate(all="ignore")
def expected(scores: Floats, pars: Floats) -> Floats:
    """Each unit's mean surprise if the model is right: 1, unless the response has only two values.

    Then every par is 0, a surprise is minus the score, and its mean is the entropy of the prediction, at most log(2).
    """
    if not np.allclose(pars, 0, atol=1e-6):
        return np.ones(len(scores))
    return np.nan_to_num(-np.exp(scores) * scores + np.expm1(scores) * np.log(-np.expm1(scores)))


@record
class Excess:
    """The `count` most surprising units have `amount` more surprise than they are allowed."""

    amount: float
    count: int
    limit: float

    @property
    def passed(self) -> bool:
        return self.amount <= self.limit


def outlier(earlier: Floats) -> float:
    """How much further the worst of the baseline's scores lies below their median than is ordinary among so many."""
    ordinary = max(ORDINARY_WORST, np.log(len(earlier) / 2))
    return max(float(np.median(earlier) - earlier.min() - ordinary), 0)


def excess(new: Floats, shared: Floats, outlier: float, mean: float = 1) -> Excess:
    """The largest excess of the k greatest surprises, so that one wild row and a mild drift of many both count.

    The k greatest of n standard exponentials sum to about k (1 + log(n / k)), and all n to n times their expected
    `mean`. A model that its `shared` rows already surprise more than that is allowed as much more.
    """
    counts = np.arange(1, len(new) + 1)
    scale = max(1.0, float(np.minimum(shared, LIMIT).mean())) if len(shared) else 1.0
    due = counts * (1 + np.log(len(new) / counts))
    due[-1] *= mean
    beyond = np.cumsum(np.sort(new)[::-1]) - ALLOWANCE * scale * due
    at = int(beyond.argmax())
    credit = min(OUTLIER_CREDIT * outlier, MOST_CREDIT)
    return Excess(float(beyond[at]), at + 1, LIMIT + credit)
