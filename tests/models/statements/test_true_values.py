"""Imputed and mismeasured predictors, in models whose recorded values and responses are jointly normal."""

import numpy as np
import pandas as pd
import pytest
from modelling import assert_gradient_is_right, build, points, results, write
from scipy import stats

import bayeswf

RNG, SIZE = np.random.default_rng(5), 16
TRUE, ERRORS = 3 + RNG.normal(size=SIZE), np.array([0, 0.5, 1, 1.5] * 4)
DATA = {
    "x": TRUE + ERRORS * RNG.normal(size=SIZE),
    "sd": ERRORS,
    "gap": np.where(np.arange(SIZE) % 3, TRUE, np.nan),
    "z": RNG.normal(size=SIZE),
    "y": 2 * TRUE + RNG.normal(size=SIZE),
}
IMPUTED = """
m ~ normal(0, 4)
t[rows(gap, missing(gap))] ~ normal(m, 1)
gap ~ normal(m, 1, scored=false)
y ~ normal(2 * where(missing(gap), t, gap), 1)
"""
MEASURED = """
m ~ normal(0, 4)
t[rows(x, sd != 0)] ~ normal(m + (x - m) / (1 + sd^2), sd / sqrt(1 + sd^2))
x ~ normal(m, sqrt(1 + sd^2), scored=false)
y ~ normal(2 * where(sd != 0, t, x), 1)
"""


def log_density(recorded, errors, left_out):
    """Of the recorded predictors and the responses, without the responses at the positions `left_out`."""
    true = 16 + np.eye(SIZE)
    covariance = np.block([[true + np.diag(errors**2), 2 * true], [2 * true, 4 * true + np.eye(SIZE)]])
    values = np.concatenate([recorded, DATA["y"]])
    values[SIZE + np.array(left_out, dtype=int)] = np.nan
    kept = ~np.isnan(values)
    return stats.multivariate_normal.logpdf(values[kept], cov=covariance[np.ix_(kept, kept)])


@pytest.mark.parametrize(("model", "column", "errors"), [(IMPUTED, "gap", 0 * ERRORS), (MEASURED, "x", ERRORS)])
def test_scores_are_of_the_response_given_the_recorded_predictor(tmp_path, model, column, errors):
    found = results(tmp_path, DATA, {"m": model}, validation=["loo", "bayes_factor"])
    whole = log_density(DATA[column], errors, [])
    loo, evidence = (found.validation[method].models["m"] for method in ("loo", "bayes_factor"))
    exact = sum(whole - log_density(DATA[column], errors, [row]) for row in range(SIZE))
    assert loo.elpd == pytest.approx(exact, abs=4 * loo.mcse)
    given = whole - log_density(DATA[column], errors, range(SIZE))
    assert evidence.log_marginal_likelihood == pytest.approx(given, abs=4 * evidence.mcse + 0.01)
    assert "new-level" not in [finding.code for finding in found.findings]


def test_simulations_start_from_what_the_recorded_values_tell(tmp_path):
    model, rows = build(tmp_path, DATA, IMPUTED)
    recorded = DATA["gap"][~np.isnan(DATA["gap"])]
    precision, drawn = 1 / 16 + len(recorded), model.prior(rows, 1000, np.random.default_rng(0)).parameters()["m"]
    assert drawn.mean() == pytest.approx(recorded.sum() / precision, abs=5 / np.sqrt(precision * 700))
    assert drawn.var() * precision == pytest.approx(1, abs=5 * np.sqrt(2 / 700))


@pytest.mark.slow
@pytest.mark.parametrize("column", ["gap", "x"], ids=["with gaps", "with none"])
def test_gaps_do_not_reach_the_gradient(tmp_path, column):
    model, rows = build(tmp_path, DATA, {"formula": [f"y ~ mi({column}) * z", f"{column} | mi() ~ z"]})
    density = model.density_on(rows)
    assert_gradient_is_right(density, points(density, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "column", "term"),
    [(["y ~ mi(gap) + z", "gap | mi() ~ z"], "gap", "mi(gap)"), ("y ~ me(x, sd) + z", "x", "me(x, sd)")],
)
def test_an_effect_is_that_of_the_true_value_and_holds_it_fixed(tmp_path, formula, column, term):
    run = bayeswf.run_workflow(
        write(tmp_path, DATA, {"m": {"formula": formula}}, effects=[column, "z"]), out=tmp_path / "run"
    )
    found = run.results.models["m"]
    assert found.effects[column].slope.mean == pytest.approx(found.parameters[f"b_{term}"].mean, abs=1e-4)
    assert found.effects["z"].slope.mean == pytest.approx(found.parameters["b_z"].mean, abs=1e-4)
    new = pd.DataFrame({"gap": [3, np.nan], "x": 3, "sd": [0, 2], "z": 0})
    table = bayeswf.predict_rows(tmp_path / "run", new).table
    exact, uncertain = table["predicted_high"] - table["predicted_low"]
    assert exact < uncertain
