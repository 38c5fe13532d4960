"""Conditionally normal models at their edges: conflicts, vague priors and heavy tails. The data are simulated."""

import threading

import numpy as np
import pytest
from modelling import build, fit, results
from scipy import stats
from scipy.special import logsumexp

from bayeswf.inference.collapsed import attempt
from bayeswf.inference.threads import Cores, Pool

ERRORS = 4.5  # Monte Carlo errors


def crossed(offset):
    rng, at = np.random.default_rng(0), np.arange(60)
    g, h = at % 6, at // 12
    return {"y": offset + (rng.normal(size=6)[g] + rng.normal(size=5)[h] + rng.normal(size=60)) / 2, "g": g, "h": h}


def share_at_the_data(data, freedom):
    """By quadrature over the intercept's mixing precision and the SD, from the means of `h`, which are sufficient."""
    means = np.bincount(data["h"], data["y"]) / 12
    log_mixing, log_tau = np.meshgrid(np.linspace(-25, 4, 300), np.linspace(-8, 14, 300))
    within, shared = np.exp(2 * log_tau) + 0.25 / 12, 5 * np.exp(-log_mixing)
    heights = stats.gamma.logpdf(np.exp(log_mixing), freedom / 2, scale=2 / freedom) + log_mixing
    heights += stats.halfcauchy.logpdf(np.exp(log_tau)) + log_tau
    heights -= (4 * np.log(within) + 5 * means.var() / within) / 2
    heights -= (np.log(within + shared) + 5 * means.mean() ** 2 / (within + shared)) / 2
    return np.exp(logsumexp(heights[shared > within]) - logsumexp(heights))


@pytest.mark.parametrize(("offset", "freedom"), [(30, 10), (300, 6), (1e4, 10)])
def test_either_of_two_scales_may_take_up_a_conflict(offset, freedom, tmp_path):
    """The intercept lies at the data, in its prior's tail, or else the effects do. No axis leads between."""
    data = crossed(offset)
    text = f"a ~ student_t({freedom}, 0, 1)\ntau ~ half_cauchy(1)\nv[h] ~ normal(0, tau)\ny ~ normal(a + v[h], 0.5)"
    posterior, exact = fit(tmp_path, data, text), share_at_the_data(data, freedom)
    assert (posterior.health.method, posterior.health.reliable) == ("collapsed", True)
    error = np.sqrt(exact * (1 - exact) / posterior.health.min_ess) + 1 / posterior.size
    assert abs(np.mean(posterior.parameters()["a"] > offset / 2) - exact) < ERRORS * error


def test_a_row_that_only_vague_priors_predict_keeps_its_digits(tmp_path):
    g = np.r_[np.arange(12) % 3, 3, 4]
    y = g + np.random.default_rng(0).normal(size=14) / 16
    text = "a ~ normal(0, 1000)\nu[g] ~ normal(0, 1000)\ny ~ normal(a + u[g], 0.0625)"
    score = results(tmp_path, {"y": y, "g": g}, {"m": text}, validation="loo").validation["loo"].models["m"]
    # Four other groups leave the intercept a fifth of its variance, and a new effect adds its own.
    exact = stats.norm.logpdf(0, 0, 1000 * np.sqrt(1 + 1 / 5))
    assert score.reliable and score.mcse < 0.06
    np.testing.assert_allclose(score.pointwise.elpd[-2:], exact, atol=ERRORS * score.mcse + 1e-3)


@pytest.mark.parametrize(("prior", "is_whole"), [("normal(a, 1)", True), ("student_t(3, a, 1)", False)])
def test_effects_with_heavy_tails_are_not_taken_for_integrated(prior, is_whole, tmp_path):
    """A level's mixing precision has seen its row, and stays among the scales."""
    model, rows = build(tmp_path, crossed(0), f"a ~ cauchy(0, 1)\nu[g] ~ {prior}\ny ~ normal(u[g], 1)")
    assert model.density_on(rows).collapsed.system.has_all_levels == is_whole


def near_zero(folder):
    """A third of the posterior lies so near to 0 that the precision of `a` is lost to rounding."""
    y = 5 + np.repeat(stats.norm.ppf(np.arange(0.05, 1, 0.1)), 6)
    text = "a ~ normal(0, 10)\ntau ~ gamma(0.07, 1)\nu[g] ~ normal(a, tau)\ny ~ normal(u[g], 1)"
    model, rows = build(folder, {"y": y, "g": np.arange(60) % 6}, text)
    return model.density_on(rows), model.sampling


def test_rounding_makes_no_peak_where_a_scale_nears_zero(tmp_path):
    collapsed = near_zero(tmp_path)[0].collapsed
    scales = collapsed.scales(np.linspace(-30, 0, 2000)[None])
    integrals = collapsed.system.log_integral(scales.factors)
    assert np.isfinite(integrals[-1]) and np.nanmax(integrals) < integrals[-1] + 2


@pytest.mark.parametrize("seed", range(3))
def test_a_posterior_that_rounding_cuts_off_is_left_to_the_general_sampler(seed, tmp_path):
    with Pool(1) as pool:
        assert attempt.sample(*near_zero(tmp_path), seed, Cores(pool, threading.Event()), lambda *_: None) is None


@pytest.mark.slow
def test_the_collapsed_sampler_is_calibrated(tmp_path):
    at = np.arange(24)
    data = {"y": np.sin(at), "x": np.cos(at), "g": np.r_[at[:22] % 4, 4, 5], "h": at % 3}
    text = (
        "a ~ student_t(3, 0, 1)\nb ~ normal(0, 1)\ns ~ lognormal(0, 0.5)\n"
        "tau ~ half_normal(1)\nomega ~ exponential(2)\nu[g] ~ normal(a, tau)\nz[h] ~ normal(0, 1)\n"
        "y ~ normal(u[g] + (b + omega * z[h]) * x, s)"
    )
    found = results(tmp_path, data, {"m": text}, checks=[{"sbc": {"simulations": 100}}]).models["m"]
    assert found.health.method == "collapsed"
    assert found.checks["sbc"].passed, found.checks["sbc"].summary
