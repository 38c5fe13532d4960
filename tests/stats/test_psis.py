"""PSIS, pointwise estimates and moment matching, against R, ArviZ and closed forms."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import signal, stats

from bayeswf.evaluate.validation import score_matrix
from bayeswf.stats import elpd, psis
from bayeswf.stats.moment_match import match

DRAWS = 4000
QUANTILES = stats.norm.logpdf(np.array([[0], [1], [3], [6]]), 0.4 * stats.norm.ppf((np.arange(DRAWS) + 0.5) / DRAWS))


def normal_mean(y, rng, correlation=0.0):
    """Draws of the mean of N(mean, 1) data under a flat prior, the log-likelihood, and the exact LOO scores."""
    noise = signal.lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=DRAWS + 100))[100:]
    n, mean = len(y), y.mean() + noise / math.sqrt(len(y))
    exact = stats.norm.logpdf(y, (y.sum() - y) / (n - 1), math.sqrt(n / (n - 1)))
    return mean, -((y[:, None] - mean) ** 2 + math.log(2 * math.pi)) / 2, exact


@pytest.mark.parametrize(
    ("r_eff", "scores", "shapes"),
    [
        (1, [-1.006064, -1.601430, -6.355645, -22.268200], [0.179568, 0.255816, 0.501836, 0.922565]),
        (0.25, [-1.006054, -1.601397, -6.356838, -22.319654], [0.181695, 0.246587, 0.524814, 1.011205]),
    ],
)
def test_psis_gives_the_numbers_of_r_loo_2_9(r_eff, scores, shapes):
    log_weights, k = psis.smooth(-QUANTILES, r_eff)
    assert np.log(np.exp(log_weights + QUANTILES).sum(axis=1)) == pytest.approx(scores, abs=1e-5)
    assert k == pytest.approx(shapes, abs=1e-5)


def test_waic_gives_the_numbers_of_r_loo_2_9():
    assert elpd.waic(QUANTILES).elpd == pytest.approx([-1.005880, -1.596902, -6.325310, -22.297178], abs=1e-5)


def test_psis_agrees_with_arviz_on_benign_input():
    from arviz_stats.base import array_stats

    log_ratios = np.random.default_rng(0).normal(size=(6, 3600))  # a square, as ArviZ rounds the tail's length down
    log_weights, k = psis.smooth(log_ratios)
    theirs, their_k = array_stats.psislw(-log_ratios, r_eff=1)
    assert log_weights == pytest.approx(theirs, abs=1e-8)
    assert k == pytest.approx(their_k, abs=1e-8)


def test_a_unit_does_not_depend_on_the_others_in_its_block():
    log_ratios, r_eff = np.random.default_rng(8).normal(size=(4, DRAWS)), np.array([1, 0.05, 0.3, 0.9])
    log_weights, k = psis.smooth(log_ratios, r_eff)
    for at in range(4):
        alone, own_k = psis.smooth(log_ratios[at], r_eff[at])
        assert alone == pytest.approx(log_weights[at])
        assert own_k == pytest.approx(k[at])


@pytest.mark.parametrize("scale", [0.1, 1, 30, 1000])
def test_the_quick_form_of_leaving_out_equals_the_general_one(scale):
    log_lik = -2000 - scale * np.random.default_rng(1).exponential(size=(5, DRAWS))
    quick, general = elpd.leave_out(log_lik, 4)[0], elpd.weighted(log_lik, -log_lik, 4)[0]
    assert np.isfinite(quick.elpd).all()
    for field in ("elpd", "lpd", "k", "ess", "influence"):
        assert getattr(quick, field) == pytest.approx(getattr(general, field), rel=1e-5, abs=1e-7)


def test_rows_that_no_parameter_affects_are_exact_and_raise_no_alarm():
    saturated = -np.exp(-30 + 3 * np.random.default_rng(2).normal(size=DRAWS))
    estimates, _ = elpd.leave_out(np.array([np.full(DRAWS, math.log(0.5)), np.full(DRAWS, -2000), saturated]), 4)
    assert estimates.elpd == pytest.approx([math.log(0.5), -2000, 0], abs=1e-9)
    assert (estimates.k <= 0).all()
    assert estimates.mcse == pytest.approx(0, abs=1e-8)


def test_a_tail_tied_by_a_stuck_chain_is_bad():
    log_ratios = np.random.default_rng(3).normal(size=DRAWS)
    log_ratios[:1000] = 4
    assert psis.pareto_k(log_ratios) == np.inf


def test_few_draws_lower_the_threshold_and_too_few_have_no_k():
    assert (psis.threshold(100), psis.threshold(4000)) == (0.5, 0.7)
    assert psis.pareto_k(np.random.default_rng(4).normal(size=(2, 12))).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_the_error_of_a_total_allows_for_shared_and_correlated_draws(correlation):
    rng = np.random.default_rng(5)
    y, misses, errors = rng.normal(size=20), [], []
    for _ in range(60):
        _, log_lik, exact = normal_mean(y, rng, correlation)
        score, _ = score_matrix("m", log_lik.__getitem__, len(y), DRAWS, 4)
        misses.append(score.elpd - exact.sum())
        errors.append(score.mcse)
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(np.mean(errors), rel=0.3)


def test_relative_efficiency_of_an_autoregression():
    draws = np.array([normal_mean(np.zeros(2), np.random.default_rng(seed), 0.6)[0] for seed in range(30)])
    assert elpd.relative_efficiency(draws, 4).mean() == pytest.approx((1 - 0.6) / (1 + 0.6), rel=0.15)


def test_the_whole_matrix_is_never_held():
    rng = np.random.default_rng(6)
    y, mean = rng.normal(size=30_000), rng.normal(size=500) / 100
    tracemalloc.start()
    score, _ = score_matrix("m", lambda rows: -((y[rows, None] - mean) ** 2) / 2, len(y), len(mean), 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score.p == pytest.approx(len(y) * mean.var(), rel=0.05)
    assert peak < len(y) * len(mean) * 8 / 3


def test_a_matrix_names_the_rows_that_it_cannot_score():
    rng = np.random.default_rng(7)
    log_lik = normal_mean(np.append(rng.normal(size=9), 25), rng)[1]
    log_lik[2, 100] = np.nan
    score, findings = score_matrix("m", log_lik.__getitem__, 10, DRAWS, 4, labels=list("abcdefghij"))
    messages = {finding.code: finding.message for finding in findings}
    assert math.isnan(score.elpd)
    assert not score.reliable
    assert "1 of 10 rows [c]" in messages["score-not-finite"]
    assert "[j" in messages["high-pareto-k"]
    assert sum(band.count for band in score.bands) == 10


@pytest.mark.parametrize(("leverage", "warned"), [(0.05, False), (0.6, True)])
def test_many_rows_of_high_leverage_draw_a_warning(leverage, warned):
    log_lik = -leverage * np.random.default_rng(9).normal(size=(120, DRAWS)) ** 2 / 2
    _, findings = score_matrix("m", log_lik.__getitem__, 120, DRAWS, 4)
    assert ("many-borderline-k" in {finding.code for finding in findings}) == warned


@pytest.mark.parametrize("seed", range(4))
def test_moment_matching_leaves_out_an_outlier_that_psis_cannot(seed):
    rng = np.random.default_rng(seed)
    y = np.append(rng.normal(size=9), 18)
    mean, log_lik, exact = normal_mean(y, rng)

    def terms(position, draws=None):
        return -len(y) * (position[0] - y.mean()) ** 2 / 2, stats.norm.logpdf(y[-1], position[0])

    found = match(mean[None], *terms(mean[None]), terms)
    repaired, _ = elpd.weighted(found.log_lik[None], found.log_ratios[None], 4)
    assert elpd.leave_out(log_lik[-1:], 4)[0].elpd[0] > exact[-1] + 0.5
    assert repaired.mcse[0] < 0.1
    assert repaired.elpd[0] == pytest.approx(exact[-1], abs=4 * repaired.mcse[0])
