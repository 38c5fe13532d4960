"""`auc` under `loo`, with each pair of a success and a failure predicted by one fit that saw neither.

The fit that lacks a success has a lower rate than the one that lacks a failure. Ranking their predictions together
would take a useless predictor well below 0.5 on few rows.
"""

import numpy as np

from bayeswf.core.arrays import Floats, Ints, thinned
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import MEANS, POINTWISE
from bayeswf.evaluate.validation.units import Outcomes, Units
from bayeswf.stats.metrics import lead_without_both

MOST_OF_EACH = 500  # successes, and failures. Their pairs stand for those of the rest, at a tenth of a second
LEAST_EFFECTIVE = 0.02  # of the draws, under the weights of one row. With fewer, those of a pair are too rough


@np.errstate(all="ignore")
def gain_by_pairs(
    posterior: Posterior, units: Units, outcomes: Outcomes, response: str, chances: Floats, twins: Ints
) -> float:
    """What that adds to the `auc` of these held-out `chances`, one for each row.

    A row that has effects of its own, or whose weights are too rough, keeps its place among the chances.
    """
    rows = units.rows(units.all)
    observed = posterior.model.observed(rows)[response]
    is_success = observed == observed.max()
    chosen = np.concatenate([thinned(np.flatnonzero(each), MOST_OF_EACH) for each in (is_success, ~is_success)])
    log_lik, won = POINTWISE.of(posterior).log_lik(rows[chosen]), is_success[chosen]
    weights = np.exp(log_lik.min(axis=1, keepdims=True) - log_lik)
    is_even = weights.mean(axis=1) ** 2 >= LEAST_EFFECTIVE * np.square(weights).mean(axis=1)
    usable = is_even & ~outcomes.whose_note(lambda note: bool(note.levels))[chosen]

    by_pairs = lead_without_both(MEANS.of(posterior).expectation(rows[chosen])[response], weights, won)
    successes, failures = chosen[won, None], chosen[~won]
    counted = usable[won, None] & usable[~won] & (twins[successes] != twins[failures]) & np.isfinite(by_pairs)
    pooled = np.sign(chances[successes] - chances[failures])
    return float(np.where(counted, by_pairs - pooled, 0).mean() / 2)
