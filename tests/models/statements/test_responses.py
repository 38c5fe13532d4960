"""The left side of a formula as brms and lme4 users write it, and the dot."""

import numpy as np
import pandas as pd
import pytest
from modelling import assert_gradient_is_right, build, points, write
from scipy import stats

import bayeswf
from bayeswf.core.errors import InputError

RNG = np.random.default_rng(5)
X = RNG.normal(size=24).round(2)
N = RNG.integers(5, 20, 24)
DEAD = RNG.binomial(N, 1 / (1 + np.exp(-X)))
TRIALS = {"dead": DEAD, "alive": N - DEAD, "n": N, "x": X}
KINDS = np.array(["none", "right", "left", "interval"] * 6)
Y = RNG.integers(1, 6, 24)
CENSORED = {
    "y": Y,
    "upper": np.where(KINDS == "interval", Y + 2, np.nan),
    "kind": KINDS,
    "short": [kind[0].upper() for kind in KINDS],
    "code": [0, 1, -1, 2] * 6,
}


def at(model, rows, **values):
    return model.prior(rows, 1, np.random.default_rng(0), values)


@pytest.mark.parametrize(
    "left", ["cbind(dead, alive)", "dead | trials(dead + alive)", "cbind(dead, n - dead)", "cbind(n - alive, alive)"]
)
def test_successes_and_failures_are_a_binomial_whose_trials_stay_fixed(tmp_path, left):
    model, rows = build(tmp_path, TRIALS, {"formula": f"{left} ~ x", "family": "binomial"})
    draw = at(model, rows, Intercept=0.3, b_x=1)
    p = 1 / (1 + np.exp(-0.3 - X))
    np.testing.assert_allclose(draw.log_lik(rows)[:, 0], stats.binom.logpmf(DEAD, N, p))

    (response,) = model.responses
    share = p if response == "dead" else 1 - p
    many = model.prior(rows, 2000, np.random.default_rng(0), {"Intercept": 0.3, "b_x": 1})
    simulated = many.simulate(rows, np.random.default_rng(1))[response]
    assert (np.abs(simulated.mean(axis=1) - N * share) < 4 * np.sqrt(N * p * (1 - p) / 2000)).all()

    fake = model.with_responses(rows, {response: simulated[:, 0]})
    scores = at(fake, rows, Intercept=0.3, b_x=1).log_lik(rows)[:, 0]
    np.testing.assert_allclose(scores, stats.binom.logpmf(simulated[:, 0], N, share))


@pytest.mark.parametrize(
    ("formula", "family", "law"),
    [
        ("y | cens(kind, upper)", "normal", stats.norm(1, 2)),
        ("y | cens(code, y2=upper)", "lognormal", stats.lognorm(2, scale=np.e)),
        ("log(y) | cens(short, log(upper))", "normal", stats.lognorm(2, scale=np.e)),
        ("y | cens(kind, upper)", "poisson", stats.poisson(np.e)),
    ],
)
def test_each_kind_of_censoring_scores_its_range(tmp_path, formula, family, law):
    model, rows = build(tmp_path, CENSORED, {"formula": f"{formula} ~ 1", "family": family}, {"missing": "drop"})
    counted = family == "poisson"
    values = {"Intercept": 1} if counted else {"Intercept": 1, "sigma": 2}
    exact = law.pmf(Y) if counted else law.pdf(Y)
    chances = np.choose(np.arange(24) % 4, [exact, law.sf(Y - counted), law.cdf(Y), law.cdf(Y + 2) - law.cdf(Y)])
    draw = at(model, rows, **values)
    np.testing.assert_allclose(draw.log_lik(rows)[:, 0], np.log(chances))
    below, above = draw.log_cdf(rows)["y"]
    np.testing.assert_allclose((np.exp(above) - np.exp(below))[KINDS != "none", 0], chances[KINDS != "none"])
    density = model.density_on(rows)
    assert_gradient_is_right(density, points(density))


def test_fake_data_stay_censored_only_inside_the_range(tmp_path):
    model, rows = build(tmp_path, CENSORED, {"formula": "y | cens(kind, upper) ~ 1"})
    for shift, kinds in [(1, [0, 1, 0, 2]), (3, [0, 1, 0, 0]), (-1, [0, 0, -1, 0])]:
        fake = model.with_responses(rows, {"y": Y + float(shift)})
        assert fake.censored(rows)["y"].tolist() == kinds * 6
        assert (fake.observed(rows)["y"] == np.where(kinds * 6, Y, Y + shift)).all()


@pytest.mark.parametrize(
    ("dotted", "written"),
    [
        ("dead ~ .", "dead ~ alive + n + x"),
        ("dead ~ . - n - 1", "dead ~ 0 + alive + x"),
        ("log1p(dead) | se(n) ~ .^2", "log1p(dead) | se(n) ~ alive * x"),
        ("dead ~ (. - x) * x", "dead ~ (alive + n) * x"),
    ],
)
def test_a_dot_is_every_column_that_the_left_side_does_not_name(tmp_path, dotted, written):
    (first, rows), (second, _) = (build(tmp_path, TRIALS, {"formula": formula}) for formula in (dotted, written))
    assert first.statements(rows) == second.statements(rows)


def test_a_saved_run_predicts_for_the_trials_of_the_new_rows(tmp_path):
    columns = {"id": [f"r{k}" for k in range(24)], "dead": DEAD, "alive": N - DEAD, "x": X}
    models = {"m": {"formula": "cbind(dead, alive) ~ . - id", "family": "binomial"}}
    run = bayeswf.run_workflow(write(tmp_path, columns, models), out=tmp_path / "run")
    pd.DataFrame({"dead": [0, 30], "alive": [100, 70], "x": 0}).to_csv(tmp_path / "new.csv", index=False)
    predicted = bayeswf.predict_rows(tmp_path / "run", tmp_path / "new.csv").table
    chance = np.mean(1 / (1 + np.exp(-run.fits["m"].parameters()["Intercept"])))
    np.testing.assert_allclose(predicted["expected"], 100 * chance, rtol=0.02)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"formula": "y | cens(kind) ~ 1"}, "line 5.*no upper end"),
        ({"formula": "y | cens(x) ~ 1"}, "line 2.*not a kind of censoring"),
        ({"formula": "y | cens(place) ~ 1"}, "'home' is not a kind of censoring"),
        ({"formula": "y | cens(kind, y) ~ 1"}, "line 5.*must end above"),
        ({"formula": "y | cens(abs(code) + 1, upper) ~ 1"}, "is 3"),
        ({"formula": "y | cens(2, upper) ~ 1"}, "line 2.*lacks its upper end"),
        ({"formula": "zero | cens(kind, upper) ~ 1", "family": "lognormal"}, "from 0 is left-censored"),
        ({"formula": "log(y) | cens(kind, upper) ~ 1"}, r"Write log\(upper\)"),
        ({"formula": "cbind(dead, alive) ~ alive", "family": "binomial"}, "gives 'dead' away"),
        ({"formula": "cbind(dead, alive) ~ dead", "family": "binomial"}, "depends on itself"),
        ({"formula": "cbind(dead, alive) ~ x"}, "family: binomial"),
        ({"formula": "y ~ x - idd"}, "no column 'idd'"),
        ({"formula": "y ~ log(.)"}, "only as a term"),
        ({"formula": "y ~ cs(x)"}, "does not have the term 'cs'.\n.*family: categorical"),
        ({"formula": "y ~ car(W)"}, "does not have the term 'car'"),
        ({"formula": "y | rate(n) ~ x"}, "does not have the term 'rate'"),
        ({"formula": "y ~ 0 + Intercept + x"}, "Remove 0 \\+ Intercept"),
        ({"formula": "y ~ x", "family": "zero_inflated_beta_binomial"}, r"mixture\(zi"),
        ({"formula": "y ~ x", "family": "student()"}, "name alone"),
        ({"formula": "y ~ x", "priors": {"b": "lasso(1)"}}, "does not have the distribution 'lasso'"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_what_to_write(tmp_path, model, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, TRIALS | CENSORED | {"place": ["home"] * 24, "zero": 0}, model)
