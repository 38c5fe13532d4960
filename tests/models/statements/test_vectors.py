"""Vectors, sorted vectors, the simplex and mixtures of many parts, against SciPy and closed forms."""

import math

import numpy as np
import pytest
from modelling import assert_gradient_is_right, build, log_jacobian, points, results
from scipy import special, stats

from bayeswf.core.errors import InputError

Y = np.array([-3.1, -2.2, 0.4, 0.1, 2.5, 3.3])
PARTS = "normal(mu[1], s[1]), normal(mu[2], s[2]), normal(mu[3], s[3])"
MIXTURE = f"""
w[1:3] ~ dirichlet([1, 2, 3])
mu[1:3] ~ normal(0, 5, ordered=true)
s[1:3] ~ normal(0, [1, 2, 3])
y ~ mixture(w, {PARTS})
"""


def vector(values, name, size=3):
    return np.array([values[f"{name}[{k + 1}]"] for k in range(size)])


def test_the_density_has_every_constant(tmp_path):
    model, rows = build(tmp_path, {"y": Y}, MIXTURE)
    density = model.density_on(rows)
    position = points(density, 1)
    assert_gradient_is_right(density, position)
    values = {name: each[0] for name, each in density.unfold(position).parameters().items()}
    w, mu, s = (vector(values, name) for name in ("w", "mu", "s"))
    expected = stats.dirichlet([1, 2, 3]).logpdf(w) + math.log(6) + stats.norm(0, 5).logpdf(mu).sum()
    expected += stats.halfnorm(0, [1, 2, 3]).logpdf(s).sum() + np.log(stats.norm(mu, s).pdf(Y[:, None]) @ w).sum()
    logp = density.entry().evaluate(position)[0][0]
    assert logp - log_jacobian(density, position[:, 0]) == pytest.approx(expected, abs=1e-5)


def test_draws_means_and_cdfs_are_those_of_the_laws(tmp_path):
    model, rows = build(tmp_path, {"y": Y}, MIXTURE)
    rng = np.random.default_rng(0)
    prior = model.prior(rows, 4000, rng)
    w, mu, s = (vector(prior.parameters(), name) for name in ("w", "mu", "s"))
    for k in range(3):
        assert stats.kstest(w[k], stats.beta(k + 1, 5 - k).cdf).pvalue > 1e-3
        assert stats.kstest(stats.norm(0, 5).cdf(mu[k]), stats.beta(k + 1, 3 - k).cdf).pvalue > 1e-3
    first = rows[:1]
    np.testing.assert_allclose(prior.expectation(first)["y"][0], (w * mu).sum(axis=0), atol=1e-12)
    np.testing.assert_allclose(
        np.exp(prior.log_cdf(first)["y"][1][0]), (w * stats.norm(mu, s).cdf(Y[0])).sum(axis=0), atol=1e-12
    )
    drawn = prior.simulate(first, rng)["y"][0]
    assert stats.kstest((w * stats.norm(mu, s).cdf(drawn)).sum(axis=0), "uniform").pvalue > 1e-3
    np.testing.assert_allclose(prior.evaluate("mean(mu) + sum(w[2:3])"), mu.mean(axis=0) + 1 - w[0])
    densities = prior.log_prior()
    np.testing.assert_allclose(densities["w[1]"] + densities["w[2]"], stats.dirichlet([1, 2, 3]).logpdf(w), atol=1e-6)


@pytest.mark.parametrize("concentration", [0.1, 2])
def test_a_simplex_has_the_conjugate_posterior_and_evidence(tmp_path, concentration):
    counts = np.array([7, 3, 1, 0])
    model = f"""w[1:4] ~ dirichlet({concentration})
    y ~ mixture(w, bernoulli(0), bernoulli(1), binomial(2, 1), binomial(3, 1))"""
    y = np.repeat(np.arange(4), counts)
    found = results(tmp_path, {"y": y}, {"m": model}, validation=["loo", "bayes_factor"])
    before, after = np.full(4, concentration), counts + concentration
    for summary, mean in zip(vector(found.models["m"].parameters, "w", 4), after / after.sum(), strict=True):
        assert abs(summary.mean - mean) < 5 * summary.mcse

    def log_beta(shapes):
        return special.gammaln(shapes).sum() - special.gammaln(shapes.sum())

    loo = found.validation["loo"].models["m"]
    assert abs(loo.elpd - np.log((after[y] - 1) / (after.sum() - 1)).sum()) < 4 * loo.mcse
    evidence = found.validation["bayes_factor"].models["m"].log_marginal_likelihood
    assert evidence == pytest.approx(log_beta(after) - log_beta(before), abs=0.1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("cut[1:2] ~ normal(0, 3, ordered=true)", "cut ~ normal(0, 3)"),
        (
            "p ~ beta(2, 2)\ny ~ mixture(p, poisson(1), poisson(3))",
            "p ~ beta(2, 2)\ny ~ mixture([2 * p, 2 - 2 * p], poisson(1), poisson(3))",
        ),
    ],
)
def test_two_spellings_have_one_density(tmp_path, first, second):
    logps = []
    for text in (first, second):
        ordinal = "\ngap = cut[2] - cut[1]\ny ~ ordered_logistic(0, cut)" if "cut" in text else ""
        model, rows = build(tmp_path, {"y": [1, 2, 3, 3]}, text + ordinal)
        density = model.density_on(rows)
        logps.append(density.entry().evaluate(points(density))[0])
    np.testing.assert_allclose(*logps)


def test_explained_statements_run_as_they_are(tmp_path):
    model, rows = build(tmp_path, {"y": Y}, MIXTURE)
    lines = model.statements(rows)
    assert "s[1:3] ~ normal(0, [1, 2, 3], lower=0)" in lines
    again, _ = build(tmp_path, {"y": Y}, "\n".join(lines))
    assert again.statements(rows) == lines
    assert again.widened(2).statements(rows)[0] == "w[1:3] ~ dirichlet([1 / 2^2, 2 / 2^2, 3 / 2^2])"


MU = "mu[1:3] ~ normal(0, 1)\n"
THREE = "normal(0, 1), normal(1, 1), normal(2, 1)"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MU + "y ~ normal(mu[4], 1)", "from 1 to 3"),
        (MU + "y ~ normal(mu, 1)", "takes one number here"),
        (MU + "y ~ normal(mu + 1, 1)", "is a vector of 3"),
        (MU + "y ~ normal(mu[g], 1)", "does not pick by a number"),
        (MU + "y ~ normal(mu[1], mu[2])", "rest of 'mu'"),
        (MU + "y ~ normal(sd(mu), 1)", "does not take a vector"),
        (MU + "mu ~ normal(0, 1)\ny ~ normal(mu[1], 1)", "declared twice"),
        (MU + "d[1:3] = mu[1]\ny ~ normal(mu[1], 1)", "cannot be defined"),
        (MU + f"y ~ mixture(mu, {THREE})", "sum to 1"),
        (MU + "g ~ ordered_logistic(0, mu)", "ordered=true"),
        ("mu[0:2] ~ normal(0, 1)\ny ~ normal(mu[1], 1)", "starts at 1"),
        ("mu[1:1e9] ~ normal(0, 1)\ny ~ normal(mu[1], 1)", "from 1 to 200"),
        ("mu[1:3] ~ normal([0, 1], 1)\ny ~ normal(mu[1], 1)", "list of 2"),
        ("mu[1:2] ~ normal([0, 1], 1, ordered=true)\ny ~ normal(mu[1], 1)", "share one prior"),
        ("mu[1:2] ~ normal(0, 1, ordered=yes)\ny ~ normal(mu[1], 1)", "true or false"),
        ("mu[g] ~ normal(0, 1, ordered=true)\ny ~ normal(mu, 1)", "sorts a vector"),
        ("w ~ dirichlet(1)\ny ~ normal(w, 1)", "Give its length"),
        ("w[1:2] ~ dirichlet([1, 0])\ny ~ normal(w[1], 1)", "concentration of dirichlet must be above 0"),
        ("w[1:2] ~ dirichlet(1, ordered=true)\ny ~ normal(w[1], 1)", "cannot be the prior of sorted"),
        (f"w[1:2] ~ dirichlet(1)\ny ~ mixture(w, {THREE})", "3 parts and 2 weights"),
        (f"p ~ beta(1, 1)\ny ~ mixture(p, {THREE})", "3 parts and 1 weight"),
        ("a ~ beta(1, 1)\ny ~ dirichlet(a)", "has several columns"),
    ],
)
def test_bad_uses_are_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, {"y": Y, "g": [1, 2, 3, 4, 1, 2]}, text)


def test_parts_that_only_swap_labels_are_advised_an_order(tmp_path):
    y = np.random.default_rng(0).normal(np.repeat([-4, 4], 15))
    model = "mu[1:2] ~ normal(0, 5)\ny ~ mixture(0.5, normal(mu[1], 1), normal(mu[2], 1))"
    found = results(tmp_path, {"y": y}, {"m": model}, sampling={"draws": 200})
    (finding,) = (each for each in found.findings if each.code == "labels-swap")
    assert "ordered=true" in finding.advice
