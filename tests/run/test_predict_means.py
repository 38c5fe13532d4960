"""Means of responses that read others, extrapolated curves, and new levels in selected draws. Data are simulated."""

import numpy as np
import pytest
from modelling import build
from run.test_predict import Case, codes
from scipy import special, stats

from bayeswf.models.statements.prediction.means import INNER_DRAWS
from bayeswf.models.statements.prediction.simulation import forecast
from bayeswf.models.statements.structure.design import Simulated


def outcomes(folder, text, size=200):
    """Draws of `a`, and the forecast of two rows from the prior."""
    columns = {name: [0, 1] for name in "uvw" if f"{name} ~" in text or f"({name}) ~" in text}
    model, rows = build(folder, columns, "a ~ normal(0, 0.3)\n" + text)
    rng = np.random.default_rng(0)
    sample = model.prior(rows, size, rng)
    path = Simulated(np.arange(2), {name: np.zeros((2, size)) for name in model.responses}, feedback=True)
    return sample.parameters()["a"], forecast(sample, rows, rng, path)


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("u ~ normal(a, 1)\nw ~ normal(1 + 1.4 * (u - a), 1)", lambda a: 1 + 0 * a),
        ("u ~ normal(a, 1)\nv ~ normal(2 * u, exp(a))\nm = u + v\nw ~ normal(m, exp(u + a))", lambda a: 3 * a),
        ("u ~ normal(a, 1)\nw ~ normal(u * u, 1)", lambda a: a**2 + 1),
        ("u ~ normal(a, 1)\nw ~ poisson(exp(u))", lambda a: np.exp(a + 0.5)),
        ("u ~ normal(a, 1)\nw ~ bernoulli(Phi(u))", lambda a: stats.norm.cdf(a / 2**0.5)),
        ("u ~ bernoulli(inv_logit(a))\nw ~ normal(exp(u), 1)", lambda a: 1 + (np.e - 1) * special.expit(a)),
        ("u ~ poisson(exp(a))\nw ~ normal(u^2, 1)", lambda a: np.exp(a) + np.exp(2 * a)),
    ],
)
def test_a_mean_averages_over_the_responses_that_it_reads(tmp_path, text, mean):
    a, found = outcomes(tmp_path, text)
    np.testing.assert_allclose(found["w"].expected, [mean(a)] * 2, rtol=1e-5, atol=1e-9)


def test_a_mean_that_is_curved_in_two_responses_is_simulated_and_the_draws_stay_joint(tmp_path):
    a, found = outcomes(tmp_path, "u ~ normal(a, 1)\nv ~ normal(0 * a, 1)\nw ~ normal(u * (1 + v), 0.001 * exp(a))")
    errors = (found["w"].expected - a) / np.sqrt((2 + a**2) / INNER_DRAWS)
    assert abs(errors.mean()) < 4 / errors.size**0.5
    assert errors.std() == pytest.approx(1, abs=4 / (2 * errors.size) ** 0.5)
    np.testing.assert_allclose(found["w"].drawn, found["u"].drawn * (1 + found["v"].drawn), atol=0.01)


def test_predict_names_the_rows_where_a_curve_is_extrapolated(tmp_path_factory):
    x = np.linspace(1, 10, 30)
    formulas = {"spline": "bs(x, df=4)", "poly": "poly(log(x), 2)", "square": "x + I(x^2)", "line": "x"}
    models = {name: {"formula": f"y ~ {terms}"} for name, terms in formulas.items()}
    case = Case(tmp_path_factory, {"x": x, "y": np.random.default_rng(0).normal(np.sin(x))}, models)
    for name in formulas:
        assert "extrapolated" not in codes(case.predict({"x": [1, 5, 10]}, model=name))
        message = codes(case.predict({"x": [0.5, 5, 18]}, model=name)).get("extrapolated", "")
        assert ("(lines 2, 4)" in message.replace(" and", ",")) == (name != "line")


def test_each_selected_draw_gives_an_unseen_level_an_effect_of_its_own(tmp_path):
    text = "tau ~ half_normal(1)\nu[g] ~ normal(0, tau)\ny ~ normal(u[g], 1)"
    model, rows = build(tmp_path, {"g": [*"abc"], "y": [0, 1, 2]}, text)
    sample, new = model.prior(rows[:2], 300, np.random.default_rng(0)), rows[2:]
    effects = [sample.select(np.array([k])).value("u", new).item() for k in range(sample.size)]
    assert stats.kstest(effects / sample.parameters()["tau"], "norm").pvalue > 0.001
    assert sample.select(np.array([7])).value("u", new).item() == effects[7]
