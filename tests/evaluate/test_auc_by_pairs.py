"""Under `loo`, `auc` leaves out each pair together. The data are simulated, and the answers are by quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bayeswf import run_workflow
from bayeswf.stats.metrics import lead_without_both

RNG = np.random.default_rng(3)
X, WON = RNG.normal(size=24), np.arange(24) % 3 == 0
INTERCEPT, SLOPE = (each.ravel() for each in np.meshgrid(np.linspace(-4, 3, 80), np.linspace(-4, 4, 80)))
CHANCE = special.expit(INTERCEPT + SLOPE * X[:, None])
LIKELIHOOD = np.where(WON[:, None], CHANCE, 1 - CHANCE)
PRIOR = stats.norm.pdf(INTERCEPT, 0, 2) * stats.norm.pdf(SLOPE, 0, 2)


def predicted(row, *left_out):
    return np.average(CHANCE[row], weights=PRIOR * np.delete(LIKELIHOOD, left_out, axis=0).prod(axis=0))


def leads(together):
    """Successes by failures."""
    found = np.empty((WON.sum(), (~WON).sum()))
    for at, success in enumerate(np.flatnonzero(WON)):
        for to, failure in enumerate(np.flatnonzero(~WON)):
            first, second = [(success, failure)] * 2 if together else [(success,), (failure,)]
            found[at, to] = np.sign(predicted(success, *first) - predicted(failure, *second))
    return found


def test_the_weights_of_two_rows_leave_out_both():
    weights = np.sqrt(PRIOR * LIKELIHOOD.prod(axis=0)) / LIKELIHOOD
    np.testing.assert_array_equal(lead_without_both(CHANCE, weights, WON), leads(together=True))


@pytest.mark.slow
def test_a_useless_predictor_is_not_marked_down_for_the_row_that_each_fit_lacks():
    model = "a ~ normal(0, 2)\nb ~ normal(0, 2)\nwon ~ bernoulli_logit(a + b * x)"
    workflow = {"data": pd.DataFrame({"won": WON.astype(int), "x": X}), "models": {"m": {"model": model}}}
    found = run_workflow(workflow | {"validation": [{"loo": {"metrics": ["auc"]}}]}).results.validation["loo"]
    exact, pooled = ((1 + leads(together).mean()) / 2 for together in (True, False))
    assert exact - pooled > 0.06
    assert found.models["m"].metrics["auc"].value == pytest.approx(exact, abs=0.025)
