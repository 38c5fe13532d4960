"""Integrals over a unit's effects, against closed forms and brute force."""

import math

import numpy as np
import pytest
from scipy import special, stats

from bayeswf.stats.cholesky import Pattern
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.integrate import integrate

DRAWS = 200


def standard(z):
    return -(z**2 + math.log(2 * math.pi)) / 2


def integral(terms, touches, draws=DRAWS):
    touches = np.array(touches)
    return integrate(Integrand(terms, touches, touches.max() + 1), draws, np.random.default_rng(1))


def brute_force(terms, low, high, points=40_001):
    grid = np.linspace(low, high, points)
    values = [terms(grid[None], np.full(points, draw)).sum(axis=0) for draw in range(0, DRAWS, 5)]
    return special.logsumexp(values, axis=1) + math.log(grid[1] - grid[0])


def nested(leaves, rows_each, likelihood, scales):
    """One shared effect, and an effect for each leaf."""
    leaf = np.repeat(np.arange(leaves), rows_each)

    def terms(z, draws):
        return np.vstack([likelihood(scales[0, draws] * z[0] + scales[1, draws] * z[1 + leaf]), standard(z)])

    return terms, [*([0, 1 + at] for at in leaf), [0, -1], *([-1, 1 + at] for at in range(leaves))]


@pytest.fixture
def scales():
    return np.random.default_rng(0).lognormal(0, 0.3, (2, DRAWS))


def test_sparse_cholesky_agrees_with_lapack_when_elimination_fills_in():
    rng = np.random.default_rng(0)
    links = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (2, 5)]
    pattern, dense, vector = Pattern(6, links), 4 * np.eye(6), rng.normal(size=(6, 1))
    packed = np.zeros((pattern.entries, 1))
    packed[:6] = 4
    for one, other in links:
        packed[pattern.entry(one, other)] = dense[one, other] = dense[other, one] = rng.uniform(-1, 1)
    lower = pattern.factor(packed)
    assert pattern.colour(lower, pattern.solve(lower, vector)) == pytest.approx(np.linalg.solve(dense, vector))
    assert pattern.whiten(lower, pattern.colour(lower, vector)) == pytest.approx(vector)
    assert 2 * np.log(lower[:6]).sum() == pytest.approx(np.linalg.slogdet(dense)[1])


@pytest.mark.parametrize("leaves", [1, 40])
def test_normal_effects_are_exact_in_as_many_points_however_many_are_nested(leaves, scales):
    y = np.random.default_rng(2).normal(1, 2, (2 * leaves, 1))
    terms, touches = nested(leaves, 2, lambda mean: standard(y - mean), scales)
    points = []
    result = integral(lambda z, draws: points.append(len(draws)) or terms(z, draws), touches)
    same_leaf = np.kron(np.eye(leaves), np.ones((2, 2)))
    for draw in (0, 77):
        covariance = scales[0, draw] ** 2 + scales[1, draw] ** 2 * same_leaf + np.eye(2 * leaves)
        assert result.log_value[draw] == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(y[:, 0]))
    assert sum(points) < 10 * DRAWS


@pytest.mark.parametrize(("shape", "successes"), [(5, [3]), (0.3, [0]), (0.03, [10]), (0.2, [0, 4, 10, 10, 7, 1])])
def test_beta_effects_give_the_beta_binomial(shape, successes, scales):
    y, (a, b) = np.array(successes)[:, None], shape * scales

    def terms(z, draws):
        log_p, log_q = -np.logaddexp(0, -z), -np.logaddexp(0, z)
        prior = a[draws] * log_p + b[draws] * log_q - special.betaln(a[draws], b[draws])
        return np.vstack([np.log(special.comb(10, y)) + y * log_p + (10 - y) * log_q, prior])

    result = integral(terms, [[at] for at in range(len(y))] * 2)
    assert result.log_value == pytest.approx(stats.betabinom.logpmf(y, 10, a, b).sum(axis=0), abs=0.02)
    assert result.error < 0.01


@pytest.mark.parametrize(("y", "sigma"), [([5.0], 0.01), ([4.5], 0.2), ([-2.0, 2.0], 0.05), ([0.2, 0.4, 9.0], 0.5)])
def test_a_student_t_likelihood_with_several_modes(y, sigma, scales):
    def terms(z, draws):
        return np.vstack([stats.t.logpdf(np.array(y)[:, None], 3, scales[0, draws] * z, sigma), standard(z)])

    result = integral(terms, [[0]] * (len(y) + 1))
    assert result.log_value[::5] == pytest.approx(brute_force(terms, -12, 12), abs=0.02)


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda mean: stats.poisson.logpmf(0, np.exp(3 * mean)),
        lambda mean: stats.poisson.logpmf(3000, np.exp(3 * mean)),
        lambda mean: stats.laplace.logpdf(1.3, mean, 0.2),
        lambda mean: stats.norm.logpdf(4, mean**2, 0.3),
    ],
    ids=["skewed", "narrow", "kinked", "mirrored"],
)
def test_awkward_likelihoods(likelihood, scales):
    def terms(z, draws):
        return np.vstack([likelihood(scales[0, draws] * z), standard(z)])

    assert integral(terms, [[0], [0]]).log_value[::5] == pytest.approx(brute_force(terms, -9, 9), abs=0.02)


@pytest.mark.parametrize("leaves", [1, 2, 12])
def test_nested_poisson_effects_against_iterated_quadrature(leaves, scales):
    y = np.random.default_rng(3).poisson(3, (3 * leaves, 1))
    result = integral(*nested(leaves, 3, lambda mean: y * mean - np.exp(mean), scales))
    grid = np.linspace(-7, 7, 201)
    log_weights = standard(grid) + math.log(grid[1] - grid[0])
    exact = []
    for shared, own in scales.T[::5]:
        mean = shared * grid[:, None] + own * grid
        inner = special.logsumexp(
            y.reshape(-1, 3).sum(1)[:, None, None] * mean - 3 * np.exp(mean) + log_weights, axis=2
        )
        exact.append(special.logsumexp(inner.sum(axis=0) + log_weights))
    gaps = result.log_value[::5] - exact
    assert abs(gaps.mean()) < 0.005 + 3 * gaps.std() / math.sqrt(len(gaps))
    assert gaps.var() < 0.01


@pytest.mark.parametrize(("mean", "undefined"), [(0.5, (0,)), (4, ())])
def test_an_effect_that_often_leaves_the_domain_has_no_integral(mean, undefined):
    def terms(z, draws):
        return np.vstack([standard((1 - np.log(mean + z)) / 0.2), standard(z)])

    result = integral(terms, [[0], [0]])
    assert result.undefined == undefined
    if undefined:
        assert np.isnan(result.log_value).all()
    else:
        assert result.log_value[::5] == pytest.approx(brute_force(terms, -3.999, 9), abs=0.005)
