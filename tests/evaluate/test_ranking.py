"""Differences, stacking, metrics, and when a ranking is trusted."""

import math

import numpy as np
import pytest
from records import GOOD, POOR, score
from scipy import optimize, special, stats

from bayeswf.evaluate.validation import rank
from bayeswf.stats import metrics
from bayeswf.stats.compare import difference, stacking_weights, total_se


def codes(findings):
    return {finding.code for finding in findings}


def test_a_difference_is_paired():
    paired = POOR - GOOD
    found = difference(POOR[:9], GOOD[:9])
    assert found.elpd_diff == pytest.approx(paired[:9].sum())
    assert found.se_diff == pytest.approx(3 * paired[:9].std(ddof=1))
    assert found.p_worse == pytest.approx(stats.norm.cdf(-found.elpd_diff / found.se_diff))
    assert difference(GOOD, GOOD).p_worse == 0.5


def test_the_error_of_overlapping_windows_matches_their_spread():
    steps = np.random.default_rng(0).normal(size=(1000, 83))
    windows = np.lib.stride_tricks.sliding_window_view(steps, 4, axis=1).sum(axis=2)
    variance = np.mean([total_se(values, overlap=3) ** 2 for values in windows])
    assert math.sqrt(variance) == pytest.approx(windows.sum(axis=1).std(), rel=0.07)


@pytest.mark.parametrize("seed", range(6))
def test_stacking_finds_the_optimum(seed):
    rng = np.random.default_rng(seed)
    pointwise = rng.normal(size=(40, 2 + seed)) * rng.choice([0.05, 1, 10]) + rng.normal(size=2 + seed) / 3

    def loss(weights):
        return -special.logsumexp(pointwise, b=weights, axis=1).sum()

    weights = stacking_weights(pointwise)
    reference = optimize.minimize(lambda logits: loss(special.softmax(logits)), np.zeros(2 + seed))
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) <= reference.fun + 1e-6


def test_stacking_does_not_underflow_and_shares_among_twins():
    pointwise = np.array([[-800, -900, -900]] * 3 + [[-2000, -850, -850]], dtype=float)
    assert stacking_weights(pointwise) == pytest.approx([0.75, 0.125, 0.125], abs=1e-4)


def test_models_are_ordered_and_twins_tie_without_fault():
    validation, findings = rank({"poor": score(POOR), "good": score(GOOD), "twin": score(GOOD, mcse=0.5)})
    assert list(validation.models) == ["good", "twin", "poor"]
    assert validation.trusted
    assert validation.models["poor"].elpd_diff == pytest.approx(POOR.sum() - GOOD.sum())
    assert codes(findings) == {"small-difference"}
    assert "few-units" in codes(rank({"poor": score(POOR[:50]), "good": score(GOOD[:50])})[1])


@pytest.mark.parametrize(("doubt", "trusted"), [(5, True), (60, False), (math.nan, False)])
def test_an_unreliable_rival_matters_only_if_it_could_be_the_best(doubt, trusted):
    validation, findings = rank({"good": score(GOOD), "poor": score(POOR, reliable=False, doubt=doubt)})
    assert validation.trusted == trusted
    assert ("unreliable-contender" in codes(findings)) != trusted


def test_an_unreliable_best_is_not_trusted():
    assert not rank({"good": score(GOOD, reliable=False), "poor": score(POOR)})[0].trusted


@pytest.mark.parametrize("gap", [math.nan, -math.inf])
@pytest.mark.parametrize(("others", "trusted"), [(GOOD + 1, False), (POOR, True)])
def test_a_score_that_is_not_finite_is_never_ranked(gap, others, trusted):
    validation, _ = rank({"broken": score([gap, *others[1:]], reliable=False), "good": score(GOOD)})
    assert (validation.best, validation.trusted) == ("good", trusted)
    assert math.isnan(validation.models["broken"].elpd_diff)
    assert validation.models["good"].weight == 1
    assert rank({"broken": validation.models["broken"]})[0].best is None


def test_monte_carlo_error_that_spans_winning_and_clearly_losing_is_not_trusted():
    validation, findings = rank({"good": score(GOOD), "near": score(GOOD - 3 / len(GOOD), mcse=2)})
    assert not validation.trusted
    assert "monte-carlo-error" in codes(findings)


def test_metrics_of_a_standard_normal_prediction():
    observed = np.random.default_rng(1).normal(size=300)
    replicates = np.tile(stats.norm.ppf((np.arange(2000) + 0.5) / 2000), (300, 1))
    errors = metrics.row_errors(observed, np.zeros_like(replicates), replicates, np.full((1, 2000), 1 / 2000))

    def estimate(metric):
        measured = metrics.measure(metric, errors, np.arange(300))
        return measured.value, total_se(measured.influence)

    assert estimate("mae") == pytest.approx((np.abs(observed).mean(), stats.sem(np.abs(observed))))
    assert estimate("rmse")[0] == pytest.approx(math.sqrt(np.mean(observed**2)))
    assert estimate("rmse")[1] == pytest.approx(1 / math.sqrt(600), rel=0.25)
    assert estimate("rmse_draws")[0] == pytest.approx(math.sqrt(np.mean(observed**2) + 1), rel=1e-3)
    assert estimate("coverage")[0] == np.mean(np.abs(observed) < 1.645)
