"""Models whose rows sit at an edge: a dose or a time of 0, an undefined argument, a far tail."""

import numpy as np
import pytest
from modelling import assert_gradient_is_right, build, points, write
from scipy import special, stats

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare

PRIORS = "a ~ lognormal(0, 0.3)\nb ~ lognormal(-0.3, 0.3)\n"
DOSE = np.array([0, 0, 0.5, 2, 9])
TRUTH = {"a": 1.3, "b": 0.6}


def at_truth(model, rows):
    return model.prior(rows, 1, np.random.default_rng(0), TRUTH)


@pytest.mark.parametrize(
    "hill",
    [
        "1 / (1 + (dose / a)^b)",
        "1 - 1 / (1 + (a / dose)^b)",
        "1 - 1 / (1 + (1.3 / dose)^b)",
        "1 - dose^b / (a^b + dose^b)",
        "1 / (1 + exp(b * log(dose / a)))",
        "inv_logit(b * (log(a) - log(dose)))",
        "where(dose > 0, inv_logit(b * (log(a) - log(dose))), 1)",
    ],
)
def test_a_hill_curve_takes_a_dose_of_zero_however_it_is_spelt(tmp_path, hill):
    model, rows = build(tmp_path, {"dose": DOSE, "y": np.linspace(1, 0, 5)}, f"{PRIORS}y ~ normal({hill}, 0.2)")
    np.testing.assert_allclose(at_truth(model, rows).expectation(rows)["y"][:, 0], 1 / (1 + (DOSE / 1.3) ** 0.6))
    assert_gradient_is_right(density := model.density_on(rows), points(density))


@pytest.mark.parametrize(
    "law", ["normal(a * log(dose), 1)", "poisson(exp(a + b * log(dose)))", "gamma(a, a / exp(b * log(dose)))"]
)
def test_the_log_of_zero_is_refused_where_nothing_can_come_of_it(tmp_path, law):
    with pytest.raises(InputError, match=r"log\(dose\) is -inf"):
        model, rows = build(tmp_path, {"dose": DOSE, "y": [1, 2, 3, 4, 5]}, f"{PRIORS}y ~ {law}")
        model.density_on(rows)


@pytest.mark.parametrize(
    ("initial", "rate", "mean"),
    [
        ("0", "sqrt(a * t) - b * N", "N"),
        ("0", "a * dose - b * N", "sqrt(N)"),
        ("0", "dose - N^b / (a^b + N^b)", "N"),
        ("1", "sqrt(a * dose * N) - b * N", "N"),
        ("1", "exp(b * log(a * dose) - N) - a * N", "N"),
    ],
)
def test_a_rate_or_a_state_at_zero_has_a_gradient(tmp_path, initial, rate, mean):
    columns = {"who": [*"aaabbb"], "dose": [0, 0, 0, 2, 2, 2], "t": [0, 1, 2] * 2, "y": np.linspace(0, 2, 6)}
    equations = {"start": 0, "states": {"N": {"initial": initial, "rate": rate}}}
    text = f"{PRIORS}y ~ normal({mean}, 0.5)"
    model, rows = build(tmp_path, columns, {"model": text, "ode": equations}, {"time": "t", "series": "who"})
    assert_gradient_is_right(density := model.density_on(rows), points(density), rtol=1e-3)


@pytest.mark.parametrize("mean", ["min(5, log(a - 2))", "min(log(a - 2), 5)", "max(0, 1, sqrt(a - 2))"])
def test_min_and_max_of_an_undefined_value_are_undefined(tmp_path, mean):
    model, rows = build(tmp_path, {"y": [1, 2]}, f"{PRIORS}y ~ normal({mean}, b)")
    assert np.isnan(at_truth(model, rows).log_lik(rows)).all()
    assert np.isneginf(model.density_on(rows).entry().evaluate(np.zeros((2, 1)))[0]).all()


def test_rounded_rounds_in_the_density_as_in_the_report(tmp_path):
    model, rows = build(tmp_path, {"y": [1.0]}, f"{PRIORS}m = rounded(a / 7)\ny ~ normal(m, b)")
    draws = at_truth(model, rows)
    assert draws.parameters()["m"][0] == 0.19
    assert draws.log_lik(rows)[0, 0] == pytest.approx(stats.norm.logpdf(1, 0.19, 0.6))


def test_a_censored_count_whose_probability_underflows_still_pulls_on_the_mean(tmp_path):
    model, rows = build(tmp_path, {"y": [1, 400]}, f"{PRIORS}y ~ poisson(a * b, censored=y > 9)")
    exact = special.logsumexp(stats.poisson.logpmf(np.arange(400, 450), 1.3 * 0.6))
    assert at_truth(model, rows).log_lik(rows)[1, 0] == pytest.approx(exact, rel=1e-12)
    assert_gradient_is_right(density := model.density_on(rows), points(density))


@pytest.mark.parametrize(("target", "sign"), [("sqrt(y)", 1), ("-sqrt(y)", -1)])
def test_the_unit_bins_of_a_root_start_at_zero_whichever_way_it_runs(tmp_path, target, sign):
    models = {
        "m": {"model": f"{PRIORS}{target} ~ normal({sign} * a, b)"},
        "counts": {"formula": "y ~ 1", "family": "poisson"},
    }
    study = prepare(write(tmp_path, {"y": [0, 1, 900]}, models)).study
    model, rows = study.models["m"], study.rows
    edges = stats.norm.logsf([[-np.inf, 0.5**0.5, 899.5**0.5], np.sqrt([0.5, 1.5, 900.5])], 1.3, 0.6)
    exact = edges[0] + np.log1p(-np.exp(edges[1] - edges[0]))
    np.testing.assert_allclose(at_truth(model, rows).log_lik(rows)[:, 0], exact, rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "whole"), [("poisson(a", stats.poisson(1.3)), ("neg_binomial(a, b", stats.nbinom(0.6, 0.6 / 1.9))]
)
def test_a_count_truncated_far_out_has_its_mean_and_its_draws(tmp_path, law, whole):
    model, rows = build(tmp_path, {"y": [301, 301], "least": [2, 300]}, f"{PRIORS}y ~ {law}, lower=least)")
    counts = np.array([[2], [300]]) + np.arange(200)
    exact = (counts * special.softmax(whole.logpmf(counts), axis=1)).sum(axis=1)
    np.testing.assert_allclose(at_truth(model, rows).expectation(rows)["y"][:, 0], exact, rtol=1e-10)
    fake = model.prior(rows, 1000, np.random.default_rng(0), TRUTH).simulate(rows, np.random.default_rng(1))["y"]
    assert (np.abs(fake.mean(axis=1) - exact) <= 4 * fake.std(axis=1) / np.sqrt(1000)).all()


@pytest.mark.parametrize(
    ("law", "lower", "excess"),
    [("gamma(2, a", 1000, 1302 / 1301 / 1.3), ("exponential(a", 1e4, 1 / 1.3), ("pareto(b, 5 * a", 1e5, 1e5 / 5.5)],
)
def test_a_continuous_law_truncated_far_out_has_its_mean(tmp_path, law, lower, excess):
    model, rows = build(tmp_path, {"y": [lower + 1]}, f"{PRIORS}y ~ {law}, lower={lower})")
    assert at_truth(model, rows).expectation(rows)["y"][0, 0] - lower == pytest.approx(excess, rel=1e-4)
