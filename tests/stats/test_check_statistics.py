"""The statistics behind the checks, against simulation, SciPy, ArviZ and closed forms."""

import numpy as np
import pytest
from scipy import stats

from bayeswf.stats import learning, power_scaling, residuals
from bayeswf.stats.uniformity import GRID, Uniformity, binomial_tails, counts_below, fractional_ranks


def assert_rate(events, rate):
    assert np.mean(events) == pytest.approx(rate, abs=4 * np.sqrt(rate * (1 - rate) / len(events)))


@pytest.mark.parametrize("n", [3, 20, 200, 100_000])
def test_the_simultaneous_p_value_and_band_are_exact(n):
    counts = np.random.default_rng(n).multinomial(n, np.diff([0, *GRID, 1]), 40_000).cumsum(axis=1)[:, :-1]
    test = Uniformity(n)
    gammas = test.gamma(counts)
    for gamma in np.quantile(gammas, [0.01, 0.1, 0.6], method="inverted_cdf"):
        assert_rate(gammas <= gamma * (1 + 1e-9), test.p_value(gamma))
    lower, upper = test.band(0.05)
    outside = ((counts < lower) | (counts > upper)).any(axis=1)
    assert test.p_value(gammas[outside].max()) <= 0.05 < test.p_value(gammas[~outside].min())


def test_binomial_tails_match_scipy():
    below, above = binomial_tails(50, 0.2)
    assert below == pytest.approx(stats.binom.cdf(np.arange(51), 50, 0.2), rel=1e-9)
    assert above == pytest.approx(stats.binom.sf(np.arange(51) - 1, 50, 0.2), rel=1e-9, abs=0)


def test_ranks_are_uniform_despite_ties():
    rng = np.random.default_rng(1)
    values = rng.poisson(0.5, (20_000, 5)).astype(float)
    ranks = fractional_ranks(values[:, 0], values[:, 1:], rng)
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert counts_below(ranks)[0] == np.count_nonzero(ranks <= GRID[0])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_power_scaling_matches_arviz():
    import xarray
    from arviz_stats import psense

    rng = np.random.default_rng(2)
    x = np.array([rng.normal(2, 0.5, 2000), rng.gamma(2, size=2000), rng.normal(size=2000)])
    log_prior = stats.norm.logpdf(x[0]) + stats.expon.logpdf(x[1], scale=3)

    def group(values):
        return xarray.Dataset({name: (("chain", "draw"), each.reshape(4, -1)) for name, each in values.items()})

    groups = {"posterior": group(dict(zip("abc", x, strict=True))), "log_prior": group({"a": log_prior})}
    theirs = psense(xarray.DataTree.from_dict(groups), group="prior")
    assert power_scaling.sensitivity(x, log_prior) == pytest.approx([float(theirs[name]) for name in "abc"], abs=0.003)


def test_power_scaled_weights_give_the_scaled_posterior():
    x = np.random.default_rng(3).normal(1, 0.5**0.5, 40_000)  # a N(0, 1) prior and one observation of 2
    weights, k = power_scaling.scaled_weights(stats.norm.logpdf(x), 1.25)
    assert k < 0.5
    assert weights @ x == pytest.approx(2 / 2.25, abs=4 * x.std() * np.sqrt(weights @ weights))


def test_prior_scores_are_normal_for_a_heavy_tailed_prior_and_give_the_normal_conflict():
    rng = np.random.default_rng(4)
    scale = learning.PriorScale.of(np.array([rng.standard_cauchy(100_000), rng.normal(3, 2, 100_000)]))
    scores = scale.scores(np.array([rng.standard_cauchy(20_000), rng.normal(6, 1, 20_000)]))
    assert scores[0].var() == pytest.approx(1, abs=0.1)
    assert learning.conflict(scores)[1] == pytest.approx(3 / np.sqrt(4 - 1), abs=0.05)


def test_tail_chance_continues_an_exponential_tail():
    ordered = np.tile(stats.expon.ppf((np.arange(10_000) + 0.5) / 10_000), (3, 1))
    truths = np.array([1.0, 12.0, 0.2])
    assert learning.tail_chance(truths, ordered) == pytest.approx(
        [*2 * np.exp([-1, -12]), 2 * -np.expm1(-0.2)], rel=0.05
    )


@pytest.mark.parametrize("count", [4, 3000])
def test_a_sum_is_found_among_any_number_of_parameters(count):
    rng = np.random.default_rng(count)
    prior, scores = rng.normal(size=(count, 1000)), rng.normal(0, 0.5, (count, 1000))
    scores[2] = rng.normal(size=1000)  # unlearnt, and yet tied to no other
    floors = np.full(count, 0.1)
    assert learning.confounded(scores, prior, floors) == []
    ridge = rng.normal(0, 0.5**0.5, 1000)
    scores[[0, 3]] = np.array([ridge, -ridge]) + rng.normal(0, 0.05, (2, 1000))
    assert [group.tolist() for group in learning.confounded(scores, prior, floors)] == [[0, 3]]


def test_each_residual_test_has_its_nominal_level():
    z, codes = np.random.default_rng(5).normal(size=(30, 40_000)), np.repeat(np.arange(6), [1, 1, 2, 3, 8, 15])
    ranks = residuals.centred_ranks(np.arange(30.0)[:, None] // 2)
    assert ranks[:, 0] == pytest.approx(stats.rankdata(np.arange(30) // 2) - 15.5)
    exact = [residuals.spread(z), residuals.largest(z)]
    for _, p_values in [*exact, residuals.correlation(residuals.sizes(z), ranks, 28)]:
        assert_rate(p_values < 0.002, 0.002)
    for _, p_values in [residuals.between_groups(residuals.sizes(z), codes), residuals.correlation(z[1:], z[:-1], 28)]:
        assert 0.0005 < np.mean(p_values < 0.002) < 0.002 + 4 * np.sqrt(0.002 / 40_000)
