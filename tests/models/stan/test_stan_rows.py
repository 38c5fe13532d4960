"""Rows that a fit has not seen: their scores, their own parameters, and their predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from stan_programs import DATA, GROUP, LEVELS, ROWS, X, Y, build, draws, grouped, line

from bayeswf.core.errors import InputError
from bayeswf.core.table import Column

TRAIN, HELD = np.delete(ROWS, [1, 7]), np.array([7, 1])
SERIES = {"mean": "a + b * (n > 1 ? y[n - 1] : 0)"}


def with_test_rows(folder, text, **keys):
    pd.DataFrame({"y": [1.5, 2.5], "x": [1.0, 9.0], "site": ["aa", "b"], "t": [12, 13]}).to_csv(folder / "test.csv")
    return build(folder, text, validation={"holdout": {"path": "test.csv"}}, **keys)


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        (line(), {"inputs": {"x": "scale(x)"}}),
        (line(fixed="vector[N] c = (x - mean(x)) / sd(x);", mean="a + b * c[n]"), {}),
    ],
)
def test_held_out_rows_keep_the_centres_of_the_training_rows(tmp_path, text, spec):
    fit = draws(build(tmp_path, text, spec=spec), TRAIN)
    values, centred = fit.parameters(), (X[HELD, None] - X[TRAIN].mean()) / X[TRAIN].std(ddof=1)
    exact = stats.norm.logpdf(Y[HELD, None], values["a"] + values["b"] * centred, values["s"])
    np.testing.assert_allclose(fit.offers.pointwise.log_lik(HELD), exact, atol=1e-9)


def test_a_program_whose_parameters_change_their_meaning_is_refused_other_rows(tmp_path):
    text = line(fixed="vector[N] c = x / sqrt(dot_self(x));", mean="a + b * c[n]")
    assert build(tmp_path, text).offers.pointwise
    with pytest.raises(InputError, match="change their meaning"):
        build(tmp_path, text, validation="kfold")
    with pytest.raises(InputError, match="change their meaning"):
        with_test_rows(tmp_path, grouped(declared="sum_to_zero_vector[J] u;"))
    with pytest.raises(InputError, match="change their meaning"):
        with_test_rows(tmp_path, grouped("u ~ normal(0, 1); sum(u) ~ normal(0, 0.01);"))


def test_a_series_can_lose_only_its_last_rows(tmp_path):
    with pytest.raises(InputError, match="depends on the order of its rows"):
        build(tmp_path, line(**SERIES), validation="kfold")
    model = build(tmp_path, line(**SERIES), data={"time": "t"}, validation={"lfo": {"min_history": 8}})
    fit = draws(model, ROWS[:8])
    values = fit.parameters()
    exact = stats.norm.logpdf(Y[9], values["a"] + values["b"] * Y[8], values["s"])
    np.testing.assert_allclose(fit.offers.pointwise.log_lik(np.array([9]))[0], exact, atol=1e-9)


@pytest.mark.parametrize(
    ("declared", "prior", "law"),
    [
        ("vector[J] u;", "u ~ normal(3, 0.7);", stats.norm(3, 0.7)),
        ("array[J] real<lower=0> u;", "u ~ gamma(2, 3);", stats.gamma(2, scale=1 / 3)),
    ],
)
def test_a_new_level_is_drawn_from_its_prior_and_integrated_over_it(tmp_path, declared, prior, law):
    fit, new = draws(with_test_rows(tmp_path, grouped(prior, declared)), count=400), np.array([12])
    values = fit.parameters()
    assert "u[5]" not in values
    means = fit.offers.means.expectation(np.array([12, 13]))["y"] - values["a"] - values["b"] * [[1.0], [9.0]]
    assert stats.kstest(means[0], law.cdf).pvalue > 1e-4
    np.testing.assert_allclose(means[1], values["u[2]"], atol=1e-9)

    grid, step = np.linspace(-25, 12, 2001, retstep=True)
    terms = fit.select(np.arange(20)).offers.effects.effects(new).terms(grid[None], np.zeros(len(grid), dtype=int))
    rest, sd = 1.5 - values["a"][0] - values["b"][0], values["s"][0]
    exact = integrate.quad(lambda u: stats.norm.pdf(rest, u, sd) * law.pdf(u), 0 if law.a == 0 else -9, 15)[0]
    assert special.logsumexp(terms.sum(axis=0)) + np.log(step) == pytest.approx(np.log(exact), abs=5e-3)


def test_a_new_level_with_a_flat_prior_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"u\[5\], which cannot be drawn"):
        with_test_rows(tmp_path, grouped(prior=""))


@pytest.mark.parametrize(("declared", "at"), [("array[N] vector[2] u;", "n, {}"), ("matrix[N, 2] u;", "n, {}"),
                                              ("matrix[2, N] u;", "{}, n")])  # fmt: skip
def test_the_parameters_of_rows_follow_their_rows(tmp_path, declared, at):
    first, second = f"u[{at.format(1)}]", f"u[{at.format(2)}]"
    priors = f"s ~ normal(0, 1); for (n in 1:N) {{ {first} ~ normal(0, 1); {second} ~ normal({first}, 0.5); }}"
    fit = draws(build(tmp_path, line(parameters=declared, priors=priors, mean=f"a + {second}")), TRAIN, count=500)
    values = fit.parameters()
    own = fit.offers.means.expectation(ROWS)["y"] - values["a"]
    np.testing.assert_allclose(own[2], values[f"u[{at.format(2).replace('n', '2').replace(' ', '')}]"], atol=1e-9)
    assert stats.kstest(own[HELD].ravel(), stats.norm(0, 1.25**0.5).cdf).pvalue > 1e-4
    assert set(fit.offers.effects.own_effects(ROWS)) == set(ROWS)


def test_the_mean_of_a_logged_response_is_that_of_the_lognormal(tmp_path):
    fit = draws(build(tmp_path, grouped(), spec={"inputs": LEVELS | {"y": "log(y)"}}))
    values = fit.parameters()
    mu = values["a"] + values["b"] * X[:, None] + np.array([values[f"u[{level + 1}]"] for level in GROUP])
    law = stats.lognorm(values["s"], scale=np.exp(mu))
    np.testing.assert_allclose(fit.offers.new_rows.means(ROWS)["y"].expected, law.mean(), rtol=1e-8)
    np.testing.assert_allclose(fit.offers.cdfs.log_cdf(ROWS)["y"][1], law.logcdf(Y[:, None]), atol=1e-9)


def test_a_mean_without_a_formula_uses_the_same_random_numbers_in_every_row(tmp_path):
    fit = draws(build(tmp_path, line(draw="a + b * x[n] + s * normal_rng(0, 1)")))
    means = fit.offers.new_rows.means(ROWS[:2])["y"].expected
    np.testing.assert_allclose(means[1] - means[0], fit.parameters()["b"] * (X[1] - X[0]), atol=1e-9)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        ("skew_normal_rng(1, 2, 3)", stats.skewnorm(3, 1, 2)),
        ("beta_proportion_rng(0.25, 8)", stats.beta(2, 6)),
        ("ordered_logistic_rng(0.5, [-1, 1]')", stats.logistic(0.5)),
        ("ordered_probit_rng(0.5, [-1, 1]')", stats.norm(0.5)),
    ],
)
def test_the_replicates_that_stanli_lacks_follow_their_laws(tmp_path, draw, law):
    simulation = draws(build(tmp_path, line(draw=draw)), count=300).offers.simulation
    values = simulation.simulate(ROWS, np.random.default_rng(0))["y"].ravel()
    if draw.startswith("ordered"):
        expected = len(values) * np.diff(law.cdf([-np.inf, -1, 1, np.inf]))
        assert stats.chisquare(np.bincount(values.astype(int))[1:], expected).pvalue > 1e-4
    else:
        assert stats.kstest(values, law.cdf).pvalue > 1e-4


def test_the_chances_of_ordered_labels_are_exact(tmp_path):
    parts = {
        "response": "int K; array[N] int y;",
        "parameters": "ordered[K - 1] c;",
        "likelihood": "y ~ ordered_logistic(b * x, c);",
        "score": "ordered_logistic_lpmf(y[n] | b * x[n], c)",
        "draw": "ordered_logistic_rng(b * x[n], c)",
    }
    keys = {"columns": DATA | {"y": ["low", "mid", "high"] * 4}, "data": {"levels": {"y": ["low", "mid", "high"]}}}
    fit = draws(build(tmp_path, line(**parts), spec={"inputs": {"K": "levels(y)"}}, **keys))
    values, chances = fit.parameters(), fit.offers.new_rows.means(ROWS)["y"].chances
    np.testing.assert_allclose(chances[:, :, 0], special.expit(values["c[1]"] - values["b"] * X[:, None]))
    np.testing.assert_allclose(chances[:, :, 2], special.expit(values["b"] * X[:, None] - values["c[2]"]))


def test_a_forecast_feeds_its_lags(tmp_path):
    model = build(tmp_path, line(), spec={"inputs": {"x": "lag(y, 1)"}}, data={"time": "t"})
    fit, table = draws(model, ROWS[1:], count=200), model.table.take(np.array([*ROWS, 0, 0]))
    table = table.with_columns({"t": Column(np.arange(14.0)), "y": Column(np.array([*Y, np.nan, np.nan]))})
    (found,) = fit.offers.new_rows.on(table, 0).forecast([np.array([12, 13])], np.random.default_rng(0))
    values, forecast = fit.parameters(), found["y"]
    before = np.array([np.full(200, Y[-1]), forecast.drawn[0]])
    np.testing.assert_allclose(forecast.expected, values["a"] + values["b"] * before, atol=1e-9)
    assert stats.kstest(((forecast.drawn - forecast.expected) / values["s"]).ravel(), "norm").pvalue > 1e-4


def test_a_response_of_labels_is_simulated_as_their_positions(tmp_path):
    parts = {
        "response": "array[N] int<lower=0, upper=1> y;",
        "likelihood": "y ~ bernoulli_logit(a + b * x);",
        "score": "bernoulli_logit_lpmf(y[n] | a + b * x[n])",
        "draw": "bernoulli_logit_rng(a + b * x[n])",
    }
    model = build(tmp_path, line(**parts), columns=DATA | {"y": np.where(Y > 2, "yes", "no")})
    fit = draws(model)
    chance = special.expit(fit.parameters()["a"] + fit.parameters()["b"] * X[:, None])
    assert (model.categories, model.discrete) == ({"y": ("no", "yes")}, {"y"})
    np.testing.assert_allclose(fit.offers.new_rows.means(ROWS)["y"].chances[:, :, 1], chance)
    np.testing.assert_allclose(np.exp(fit.offers.pointwise.log_lik(ROWS)), np.where(Y[:, None] > 2, chance, 1 - chance))
