"""Every constant counts: marginal likelihoods from the engine, against answers that use none of its code."""

import numpy as np
import pytest
from modelling import build
from scipy import integrate, special, stats

from bayeswf.evaluate.validation.marginal import refitted
from bayeswf.run.context import RunContext

Y = np.array([0.4, 2.9, 1.1, 0.7, 1.9, 3.6, 0.2, 1.4])
X = np.array([-1.0, 1.5, 0.0, -0.5, 0.5, 1.0, -1.5, 0.3])
W = np.array([0.5, -1.0, 1.0, 0.2, -0.3, 1.2, 0.0, -0.8])
GROUP = np.array([0, 0, 0, 1, 1, 2, 2, 2])
COUNT = np.array([0, 0, 1, 0, 0, 0, 0, 0])
RANK = np.array([1, 3, 2, 1, 2, 3, 1, 3])
SAME = GROUP[:, None] == GROUP


def quadrature(likelihood, prior, low, high):
    """The log mean of the likelihood under the prior, cut to an interval."""
    mass = prior.cdf(high) - prior.cdf(low)
    return np.log(integrate.quad(lambda v: likelihood(v) * prior.pdf(v), low, high, epsabs=0)[0] / mass)


def around(mean, sd=1.0):
    return stats.norm.pdf(Y, mean, sd).prod()


def centred_normal(covariance, y=Y):
    """The density of y for each of a stack of covariance matrices."""
    square = (y * np.linalg.solve(covariance, y)).sum(-1)
    return np.exp(-(square + np.linalg.slogdet(covariance)[1] + len(y) * np.log(2 * np.pi)) / 2)


def cube(size):
    return stats.qmc.Sobol(size, seed=1).random_base2(14).T


def bound_on_a_parameter():
    def given(a):  # the likelihood is normal in b, so its mean over b > a is a ratio of tail areas
        precision = len(Y) + 1
        return stats.norm.sf(a, Y.sum() / precision, precision**-0.5) / stats.norm.sf(a)

    return np.log(centred_normal(np.eye(8) + 1)) + quadrature(given, stats.norm(1, 1), -6, 8)


def varying_intercept(noise):
    def given(sd):
        return centred_normal(noise**2 * np.eye(8) + 4 + sd**2 * SAME)

    return quadrature(given, stats.halfnorm(scale=1), 0, 10)


def correlated(design, eta):
    """Effects in closed form; LKJ through its partial correlations, which are independent betas."""
    count = len(design)
    u = cube(count + count * (count - 1) // 2)
    sd, partial = stats.halfnorm.ppf(u[:count]), iter(u[count:])
    lower = np.zeros((u.shape[1], count, count))
    for row in range(count):
        left = np.ones(u.shape[1])
        for column in range(row):
            shape = eta + (count - 2 - column) / 2
            lower[:, row, column] = (2 * stats.beta.ppf(next(partial), shape, shape) - 1) * np.sqrt(left)
            left -= lower[:, row, column] ** 2
        lower[:, row, row] = np.sqrt(left)
    loadings = np.transpose(design) @ (sd.T[:, :, None] * lower)
    return np.log(centred_normal(np.eye(8) + 4 + SAME * (loadings @ loadings.mT)).mean())


def ordered_cutpoints():
    u = cube(3)
    cuts = np.sort(stats.norm.ppf(u[:2], 0, 2), axis=0)
    edges = np.vstack([np.full(u.shape[1], -np.inf), cuts, np.full(u.shape[1], np.inf)])
    eta = X[:, None] * stats.norm.ppf(u[2])
    return np.log((special.expit(edges[RANK] - eta) - special.expit(edges[RANK - 1] - eta)).prod(0).mean())


def statements(*lines):
    return {"model": "\n".join(lines)}


def with_slopes(terms, eta):
    priors = {"Intercept": "normal(0, 2)", "sd": "half_normal(1)", "cor": f"lkj({eta})"}
    return {"formula": f"y | se(one) ~ 1 + ({terms} | group)", "priors": priors}


CASES = {
    "positive": (
        statements("rate ~ gamma(2, 3)", "y ~ exponential(rate)"),
        lambda: 2 * np.log(3) + special.gammaln(10) - 10 * np.log(3 + Y.sum()),
    ),
    "skewed": (
        statements("rate ~ gamma(0.5, 1)", "count ~ poisson(rate)"),
        lambda: special.gammaln(1.5) - special.gammaln(0.5) - 1.5 * np.log(9),
    ),
    "unit interval": (
        statements("p ~ beta(2, 5)", "rank ~ binomial(4, p)"),
        lambda: np.log(special.comb(4, RANK)).sum() + special.betaln(18, 21) - special.betaln(2, 5),
    ),
    "interval": (
        statements("m ~ uniform(-2, 1.5)", "y ~ normal(m, 1)"),
        lambda: quadrature(around, stats.uniform(-2, 3.5), -2, 1.5),
    ),
    "half prior": (
        statements("s ~ half_cauchy(2)", "y ~ normal(1, s)"),
        lambda: quadrature(lambda s: around(1, s), stats.halfcauchy(scale=2), 0, np.inf),
    ),
    "truncated prior": (
        statements("m ~ student_t(3, 0, 1, lower=1, upper=2)", "y ~ normal(m, 1)"),
        lambda: quadrature(around, stats.t(3), 1, 2),
    ),
    "prior truncated by its parameter's range": (
        {"formula": "y ~ 0 + offset(one)", "priors": {"sigma": "normal(0.5, 1)"}},
        lambda: quadrature(lambda s: around(1, s), stats.norm(0.5, 1), 0, 12),
    ),
    "bound that is a parameter": (
        statements("a ~ normal(1, 1)", "b ~ normal(0, 1, lower=a)", "y ~ normal(b, 1)"),
        bound_on_a_parameter,
    ),
    "transformed response and centred predictor": (
        {
            "formula": "log(y) ~ I(x + 5)",
            "priors": {"Intercept": "normal(0, 3)", "b": "normal(0, 1)", "sigma": "exponential(1)"},
        },
        lambda: (
            quadrature(
                lambda s: centred_normal(s**2 * np.eye(8) + 9 + np.outer(X + 5, X + 5), np.log(Y)),
                stats.expon(),
                0.01,
                30,
            )
            + np.log(stats.expon.sf(0.01))
            - np.log(Y).sum()
        ),
    ),
    "effects that the data pin down": (
        statements("m ~ normal(0, 2)", "t ~ half_normal(1)", "u[group] ~ normal(m, t)", "y ~ normal(u[group], 0.2)"),
        lambda: varying_intercept(0.2),
    ),
    "effects that the prior holds": (
        statements("m ~ normal(0, 2)", "t ~ half_normal(1)", "u[group] ~ normal(m, t)", "y ~ normal(u[group], 5)"),
        lambda: varying_intercept(5),
    ),
    "effects written non-centred": (
        statements(
            "m ~ normal(0, 2)", "t ~ half_normal(1)", "z[group] ~ normal(0, 1)", "y ~ normal(m + t * z[group], 5)"
        ),
        lambda: varying_intercept(5),
    ),
    "lkj with 2 effects": (with_slopes("x", 2), lambda: correlated([np.ones(8), X], 2)),
    "lkj with 3 effects": (with_slopes("x + w", 1.5), lambda: correlated([np.ones(8), X, W], 1.5)),
    "ordered cutpoints": (
        {
            "formula": "rank ~ x",
            "family": "ordered_logistic",
            "priors": {"cutpoint": "normal(0, 2)", "b": "normal(0, 1)"},
        },
        ordered_cutpoints,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_marginal_likelihood_keeps_every_constant(case, tmp_path):
    spec, truth = CASES[case]
    columns = {"y": Y, "x": X, "w": W, "group": GROUP, "count": COUNT, "rank": RANK, "one": np.ones(8)}
    model, rows = build(tmp_path, columns, spec, validation="bayes_factor")
    with RunContext(1) as context:
        found = refitted(model, rows, "test", context)
    assert found.mcse < 0.04
    assert abs(found.value - truth()) < 4 * found.mcse
