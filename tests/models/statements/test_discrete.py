"""Discrete parameters against enumeration with SciPy, and against closed forms."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.capabilities import summed_log_lik
from tests.modelling import assert_gradient_is_right, build, fit, log_jacobian, points, results

RNG = np.random.default_rng(3)
SITE = np.tile(np.arange(6), 3)
X = RNG.normal(size=18).round(2)
SEEN = np.array([1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0])
COUNT = np.concatenate([RNG.poisson(5, 8), RNG.poisson(1, 10)])
COLUMNS = {"site": SITE, "x": X, "t": np.arange(1, 19), "height": SITE / 3, "seen": SEEN, "count": COUNT}
T, ONE_GROUP = COLUMNS["t"], np.zeros(18, dtype=int)

OCCUPANCY = "psi ~ beta(2, 2)\np ~ beta(2, 2)\nz[site] ~ bernoulli(psi)\nseen ~ bernoulli(z[site] * p)"
CHANGE = "k ~ discrete_uniform(1, 17)\na ~ gamma(2, 1)\nb ~ gamma(2, 1)\ncount ~ poisson(where(t <= k, a, b))"
NORMALS = "a ~ normal(0, 1)\nb ~ normal(0, 1)\n"

# The text; the response; each row's group; the joint values; and given those and the other parameters, the log prior of
# each row's group and each row's distribution.
CASES = {
    "occupancy": (
        NORMALS + "z[site] ~ bernoulli_logit(a * height)\nseen ~ bernoulli(z[site] * inv_logit(b + x))",
        SEEN, SITE, [0, 1],
        lambda z, a, b: (stats.bernoulli(expit(a * SITE / 3)).logpmf(z), stats.bernoulli(z * expit(b + X))),
    ),
    "change point": (
        NORMALS + "k ~ discrete_uniform(1, max(t))\ncount ~ poisson_log(where(t <= k, a, b))",
        COUNT, ONE_GROUP, range(1, 19),
        lambda k, a, b: (-np.log(18), stats.poisson(np.exp(np.where(k >= T, a, b)))),
    ),
    "two change points and a hinge": (
        NORMALS + "j ~ discrete_uniform(1, 5)\nk ~ discrete_uniform(j + 1, 9)\n"
        "count ~ poisson_log(a * (t > j) + b * max(t - k, 0) / 9)",
        COUNT, ONE_GROUP, [(j, k) for j in range(1, 6) for k in range(j + 1, 10)],
        lambda v, a, b: (-np.log(5 * (9 - v[0])), stats.poisson(np.exp(a * (v[0] < T) + b * (T - v[1]).clip(0) / 9))),
    ),
    "classes": (
        NORMALS + "c[site] ~ categorical([1, exp(a), 2])\ncount ~ poisson_log(b * c[site])",
        COUNT, SITE, [1, 2, 3],
        lambda c, a, b: (np.log([1, np.exp(a), 2][c - 1] / (3 + np.exp(a))), stats.poisson(np.exp(b * c))),
    ),
    "abundance": (
        NORMALS + "N[site] ~ poisson(exp(a), upper=14)\ncount ~ binomial(N[site], inv_logit(b))",
        COUNT, SITE, range(15),
        lambda n, a, b: (
            stats.poisson.logpmf(n, np.exp(a)) - stats.poisson.logcdf(14, np.exp(a)), stats.binom(n, expit(b))
        ),
    ),
    "indicators in a normal model": (
        NORMALS + "g[1:2] ~ bernoulli(0.3)\nx ~ normal(g[1] * a + g[2] * b * height, 1)",
        X, ONE_GROUP, list(product([0, 1], [0, 1])),
        lambda g, a, b: (stats.bernoulli.logpmf(g, 0.3).sum(), stats.norm(g[0] * a + g[1] * b * SITE / 3)),
    ),
}  # fmt: skip


def enumerated(case, a, b):
    """Joint values by rows: the log prior, the log-likelihood and the CDF."""
    _, y, _, values, laws = CASES[case]
    parts = [laws(value, a, b) for value in values]
    log_lik = [law.logpmf(y) if hasattr(law, "logpmf") and y is not X else law.logpdf(y) for _, law in parts]
    return (
        np.array([prior + np.zeros(18) for prior, _ in parts]),
        np.array(log_lik),
        np.array([law.cdf(y) for _, law in parts]),
    )


@pytest.mark.parametrize("case", CASES)
def test_the_density_and_every_score_agree_with_enumeration(tmp_path, case):
    model, rows = build(tmp_path, COLUMNS, CASES[case][0])
    groups, training = CASES[case][2], rows[(rows % 6 != 4) & (rows != 7)]
    density = model.density_on(training, model.encode(rows))
    position = points(density, 2)
    assert density.collapsed is None
    assert_gradient_is_right(density, position)
    sample = density.unfold(position)
    a, b = (sample.parameters()[name][0] for name in "ab")
    prior, log_lik, cdf = enumerated(case, a, b)

    def log_joint(row, given):
        return prior[:, row] + log_lik[:, given[groups[given] == groups[row]]].sum(axis=1)

    def evidence(given):
        return sum(logsumexp(log_joint(row, given)) for row in np.unique(groups, return_index=True)[1])

    whole = evidence(training) + stats.norm.logpdf([a, b]).sum() + log_jacobian(density, position[:, 0])
    assert density.entry().evaluate(position)[0][0] == pytest.approx(whole)
    others = np.array([log_joint(row, training[training != row]) for row in rows]).T
    others -= logsumexp(others, axis=0)
    np.testing.assert_allclose(sample.log_lik(rows)[:, 0], logsumexp(others + log_lik, axis=0))
    ((_, through),) = sample.log_cdf(rows).values()
    np.testing.assert_allclose(np.exp(through[:, 0]), (np.exp(others) * cdf).sum(axis=0))
    unit = np.array([0, 3, 4, 6, 7])
    joint = evidence(np.union1d(training, unit)) - evidence(np.setdiff1d(training, unit))
    assert summed_log_lik(sample.offers.pointwise, unit)[0] == pytest.approx(joint)


def test_values_are_drawn_given_the_rows_and_held_out_rows_are_predicted_without_their_own(tmp_path):
    model, rows = build(tmp_path, COLUMNS, OCCUPANCY)
    size = 20_000
    sample = model.density_on(rows).unfold(np.zeros((2, size)))  # both are 0.5
    within = 4 * 0.5 / np.sqrt(size)
    assert sample.parameters()["z[0]"].min() == 1
    assert sample.parameters()["z[1]"].mean() == pytest.approx(1 / 9, abs=within)
    # Site 0 has one sighting, in the first row.
    own = np.array([0, 6])
    each = sample.offers.tied_rows.blind_to_each().expectation(own)["seen"].mean(axis=1)
    np.testing.assert_allclose(each, [0.5 / 5, 0.5], atol=within)
    together = sample.offers.tied_rows.blind_to(own).expectation(own)["seen"].mean(axis=1)
    np.testing.assert_allclose(together, [0.5 / 3] * 2, atol=within)


def test_changed_rows_average_over_the_chances_that_their_predictors_give(tmp_path):
    model, rows = build(tmp_path, COLUMNS, CASES["occupancy"][0])
    sample = model.density_on(rows).unfold(np.array([[0.4], [-0.2]]))
    expected = expit(0.4 * SITE / 3) * expit(X - 0.2)
    for forecaster in (sample.offers.new_rows, sample.offers.new_rows.typical()):
        np.testing.assert_allclose(forecaster.means(rows)["seen"].expected[:, 0], expected)


def test_a_class_picks_from_vectors(tmp_path):
    text = "w[1:3] ~ dirichlet(2)\nmu[1:3] ~ normal(0, 1, ordered=true)\ns[1:3] ~ exponential(1)\n"
    models = [
        text + "c[t] ~ categorical(w)\nx ~ normal(mu[c[t]], s[c])",
        text + "x ~ mixture(w, normal(mu[1], s[1]), normal(mu[2], s[2]), normal(mu[3], s[3]))",
    ]
    (latent, rows), (mixed, _) = (build(tmp_path, COLUMNS, each) for each in models)
    one, other = latent.density_on(rows), mixed.density_on(rows)
    position = points(one)
    for ours, theirs in zip(one.entry().evaluate(position), other.entry().evaluate(position), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    np.testing.assert_allclose(one.unfold(position).log_lik(rows), other.unfold(position).log_lik(rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z[site] ~ bernoulli(0.5)\nv[t] ~ bernoulli(0.5)\ncount ~ poisson(1 + z + v)", "different indices"),
        ("g[1:20] ~ bernoulli(0.5)\ncount ~ poisson(1 + sum(g))", "The limit is 5,000 values"),
        ("k ~ discrete_uniform(1, 1e12)\ncount ~ poisson(k)", "The limit is 5,000 values"),
        ("k ~ discrete_uniform(1.2, 1.8)\ncount ~ poisson(k)", "No whole number"),
        ("n ~ poisson(3)\ncount ~ poisson(n)", "needs fixed bounds"),
        ("u ~ uniform(1, 5)\nn ~ discrete_uniform(1, u)\ncount ~ poisson(n)", "needs fixed bounds"),
        ("p ~ beta(1, 1)\nsene ~ bernoulli(p)\ncount ~ poisson(p)", "nothing reads it"),
        ("g ~ bernoulli(0.5)\nb ~ normal(0, 1 + g)\nx ~ normal(b, 1)", "The prior of 'b' depends"),
        ("z[t] ~ bernoulli(0.5)\nx ~ normal(z + lag(z, 1, fill=0), 1)", "read through a lag"),
        ("z ~ bernoulli(0.5)\nmu[1:2] ~ normal(0, 1)\nx ~ normal(mu[z], 1)", "positions are 1 to 2, and it can be 0"),
        ("z ~ uniform(1, 2)\nmu[1:2] ~ normal(0, 1)\nx ~ normal(mu[z], 1)", "'z' is not discrete"),
        ("k[1:2] ~ discrete_uniform(1, 5, ordered=true)\nx ~ normal(sum(k), 1)", "cannot sort discrete"),
    ],
)
def test_what_cannot_be_summed_out_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, COLUMNS, text, {"time": "t"})


def change_point_evidence(kept):
    """For each k, with both rates integrated out."""

    def stretch(y):
        return gammaln(2 + y.sum()) - (2 + y.sum()) * np.log(1 + len(y)) - gammaln(y + 1).sum()

    return np.array([stretch(COUNT[kept & (k >= T)]) + stretch(COUNT[kept & (k < T)]) for k in range(1, 18)]) - np.log(
        17
    )


@pytest.mark.slow
def test_a_change_point_has_its_closed_forms(tmp_path):
    found = results(tmp_path, COLUMNS, {"m": CHANGE}, validation=["loo", "bayes_factor"])
    by_k = change_point_evidence(T > 0)
    whole, k = logsumexp(by_k), found.models["m"].parameters["k"]
    assert k.mean == pytest.approx(np.exp(by_k - whole) @ np.arange(1, 18), abs=4 * k.mcse)
    loo = found.validation["loo"].models["m"]
    assert loo.elpd == pytest.approx(sum(whole - logsumexp(change_point_evidence(t != T)) for t in T), abs=4 * loo.mcse)
    evidence = found.validation["bayes_factor"].models["m"]
    assert evidence.log_marginal_likelihood == pytest.approx(whole, abs=4 * evidence.mcse)


@pytest.mark.slow
def test_a_new_group_has_both_its_effect_and_its_discrete_value_integrated_out(tmp_path):
    text = "u[site] ~ normal(0, 1)\nz[site] ~ bernoulli_logit(u)\nseen ~ bernoulli(z * inv_logit(u + x))"
    score = results(tmp_path, COLUMNS, {"m": text}, validation={"lgo": {"group": "site"}}).validation["lgo"].models["m"]
    u, weights = np.polynomial.hermite_e.hermegauss(60)
    expected = 0
    for own in (site == SITE for site in range(6)):
        present = stats.bernoulli.pmf(SEEN[own, None], expit(u + X[own, None])).prod(axis=0)
        expected += np.log((expit(u) * present + expit(-u) * (not SEEN[own].any())) @ weights / weights.sum())
    assert score.elpd == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("text", [OCCUPANCY, CHANGE], ids=["occupancy", "change point"])
def test_the_ranks_of_the_truth_are_uniform(tmp_path, text):
    sampling = {"chains": 2, "draws": 400}
    found = results(tmp_path, COLUMNS, {"m": text}, checks={"sbc": {"simulations": 30}}, sampling=sampling)
    assert found.models["m"].checks["sbc"].passed


def test_a_point_null_is_scored_by_its_likelihood_in_every_method(tmp_path):
    methods = ["loo", "waic", "aic", "dic", {"kfold": {"k": 2}}, {"lgo": {"group": "site"}}, "bayes_factor"]
    found = results(tmp_path, COLUMNS, {"m": "count ~ poisson(3)"}, validation=methods, sampling={"draws": 100})
    scores = {name: each.models["m"] for name, each in found.validation.items()}
    expected = stats.poisson.logpmf(COUNT, 3).sum()
    assert scores.pop("bayes_factor").log_marginal_likelihood == pytest.approx(expected)
    assert [score.elpd for score in scores.values()] == pytest.approx([expected] * 6)
    assert all(score.reliable for score in scores.values())


def test_a_model_of_discrete_parameters_alone_has_its_exact_posterior(tmp_path):
    draws = fit(tmp_path, COLUMNS, "k ~ discrete_uniform(1, 6)\ncount ~ poisson(k)").parameters()["k"]
    log_lik = stats.poisson.logpmf(COUNT[:, None], np.arange(1, 7)).sum(axis=0)
    shares = np.bincount(draws.astype(int), minlength=7)[1:] / len(draws)
    np.testing.assert_allclose(shares, np.exp(log_lik - logsumexp(log_lik)), atol=4 * 0.5 / np.sqrt(len(draws)))


def test_coefficients_share_a_hyperprior(tmp_path):
    priors = {"b": "normal(m, tau)", "tau": "normal(0, top)", "top": "gamma(2, 2)", "m": "normal(0, 3)"}
    priors |= {"Intercept": "normal(0, 2)"}
    model, rows = build(tmp_path, COLUMNS, {"formula": "count ~ x + height", "family": "poisson", "priors": priors})
    density = model.density_on(rows)
    position = points(density, 1)
    at = {name: values[0] for name, values in density.values(position).items()}
    expected = (
        stats.poisson.logpmf(COUNT, np.exp(at["Intercept"] + at["b_x"] * X + at["b_height"] * SITE / 3)).sum()
        + stats.norm.logpdf([at["b_x"], at["b_height"]], at["m"], at["tau"]).sum()
        + stats.halfnorm.logpdf(at["tau"], scale=at["top"])
        + stats.gamma.logpdf(at["top"], 2, scale=0.5)
        + stats.norm.logpdf([at["m"], at["Intercept"]], 0, [3, 2]).sum()
    )
    assert density.entry().evaluate(position)[0][0] == pytest.approx(expected + log_jacobian(density, position[:, 0]))


def test_a_hyperprior_that_no_prior_reads_is_refused(tmp_path):
    with pytest.raises(InputError, match="'tau' matches no parameter"):
        build(tmp_path, COLUMNS, {"formula": "x ~ height", "priors": {"b": "normal(0, 1)", "tau": "half_normal(1)"}})
