"""New rows that are each only mildly surprising, and wrong together. All data are simulated."""

import modelling
import numpy as np
import pytest
from evaluate.gate.test_gate_refresh import ALL, OLD, POOL, SCORES, committed, failures, run, said
from records import model
from scipy import special, stats

from bayeswf.evaluate.gate import judge, pattern, surprise

NEW = np.arange(ALL) >= OLD


def refreshed(scores, leans, pars, **data):
    fitted = model().model_copy(update={"par": tuple(pars), "lean": tuple(leans)})
    old = committed(run(scores=scores, **data))
    return judge(run(np.arange(ALL), scores=scores, fields={"models": {"m": fitted}}, **data), old)


def test_the_lean_of_a_count_is_its_mid_pit(tmp_path):
    y, law = np.arange(8), stats.poisson(3)
    fit = modelling.fit(tmp_path, {"y": y}, "a ~ normal(3, 0.0001)\ny ~ poisson(a)")
    np.testing.assert_allclose(surprise.lean(fit, fit.rows), law.cdf(y) - law.pmf(y) / 2 - 0.5, atol=1e-3)


@pytest.mark.parametrize("fault", ["none", "inverted", "zero", "shuffled"])
def test_new_labels_must_follow_their_predictions(fault):
    rng, chance = np.random.default_rng(1), special.expit(1.5 * POOL["x"])
    clean = rng.random(ALL) < chance
    spoilt = {"none": clean, "inverted": ~clean, "zero": False, "shuffled": rng.permutation(clean)}
    y = np.where(NEW, spoilt[fault], clean)
    judged = refreshed(stats.bernoulli(chance).logpmf(y), (y - chance) / 2, np.zeros(ALL), y=y)
    assert failures(judged) == ([] if fault == "none" else [("new rows", "m")])


def test_a_few_counts_that_are_all_zero_are_one_sided():
    masses = np.full(30, stats.poisson(3).pmf(0))
    leans = masses / 2 - 0.5
    assert pattern.one_sided(leans, pattern.lean_errors(leans, masses, np.empty(0)))
    assert not pattern.one_sided(leans, pattern.lean_errors(leans, masses, np.sin(np.arange(200) / 5)))


@pytest.mark.parametrize("inverted", [False, True])
def test_new_rows_may_be_censored_more_often_only_as_the_model_expects(inverted):
    life, watched = np.random.default_rng(0).exponential(size=(2, ALL))
    watched *= 4 if inverted else np.where(NEW, 0.25, 4)
    y, censored = np.minimum(life, watched), (life > watched) ^ (NEW & inverted)
    leans = np.where(censored, 1 - np.exp(-y) / 2, 1 - np.exp(-y)) - 0.5
    judged = refreshed(-y, leans, -y - np.log(1 - 2 * np.abs(leans)), y=y, censored=censored)
    assert bool(failures(judged)) == inverted
    assert ("censoring flag" in said(judged)) == inverted


def test_new_rows_are_not_cleared_beside_a_failure():
    judged = judge(run(np.arange(ALL), scores=SCORES - 0.2), committed(run()))
    assert [(outcome.rule, outcome.passed) for outcome in judged.gate] == [("baseline", False), ("data", True)]
