"""Penalised smooths, against brms's designs and SciPy's splines, and the calibration of each special term."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

from bayeswf.core.errors import InputError, Place
from bayeswf.language.parse import parse_expression
from bayeswf.models.statements.structure import spline_algebra
from bayeswf.models.statements.structure.splines import Spline
from tests.modelling import build, fit, points, results

BRMS = json.loads((Path(__file__).parents[2] / "fixtures" / "brms-smooths.json").read_text())
COLUMNS = {name: np.array(values) for name, values in BRMS["columns"].items()}
DATA = COLUMNS | {"g": ["clay", "sand"] * 20, "few": [1, 2, 3, 5, 8] * 8, "t": np.arange(40)}
DATA["y"] = np.sin(COLUMNS["x"]) + np.random.default_rng(0).normal(0, 0.3, 40)


def sets_of(text, training, at=None):
    """The unpenalised columns and each penalised set, as rows by columns."""
    spline = Spline.read(parse_expression(text, Place("test")), Place("test"))
    learnt = spline.learn([training[each.id] for each in spline.inputs])
    columns = spline.apply([(at or training)[each.id] for each in spline.inputs], learnt)
    return np.split(columns.T, np.cumsum(spline.widths)[:-1], axis=1)


@pytest.mark.parametrize("text", BRMS["covariances"])
def test_each_set_of_columns_has_the_prior_covariance_that_it_has_in_brms(text):
    expected = BRMS["covariances"][text]
    found = [each[0] @ each[:6].T for each in sets_of(text, COLUMNS)[-len(expected) :]]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("cyclic", [False, True])
def test_cubics_and_their_penalty_equal_those_of_scipy(cyclic):
    knots, grid = np.array([0, 1, 1.5, 4, 6, 7.0]), np.linspace(0, 7, 7001)
    curves, penalty = spline_algebra.cubic(knots, cyclic)
    weights = np.random.default_rng(0).normal(size=len(penalty))
    exact = CubicSpline(knots, curves.values @ weights, bc_type="periodic" if cyclic else "natural")
    np.testing.assert_allclose(curves.at(grid[:, None], cyclic) @ weights, exact(grid), atol=1e-12)
    assert weights @ penalty @ weights == pytest.approx(np.trapezoid(exact(grid, 2) ** 2, grid), rel=1e-5)
    beyond = exact(2.0) if cyclic else exact(7.0) + 2 * exact(7.0, 1)
    assert curves.at(np.array([[9.0]]), cyclic)[0] @ weights == pytest.approx(float(beyond))


def test_a_period_joins_the_last_hour_to_the_first():
    (_, columns) = sets_of('s(h, bs="cc", period=24)', {"h": np.arange(24.0)}, {"h": np.array([0, 24, 23, -1.0])})
    np.testing.assert_allclose(columns[[1, 3]], columns[[0, 2]], atol=1e-12)
    assert not np.allclose(columns[0], columns[2], atol=0.01)


@pytest.mark.parametrize("text", ["s(x)", 's(x, bs="cr")', "s(x, k=30)", "t2(x, z)"])
def test_columns_owe_nothing_to_the_order_or_the_units_of_the_rows(text):
    rng = np.random.default_rng(1)
    data = {"x": rng.uniform(size=700), "z": rng.normal(size=700)}
    order = rng.permutation(700)
    seconds = {"x": 1.7e9 + 3e7 * data["x"][order], "z": data["z"][order]}
    for own, other in zip(sets_of(text, data), sets_of(text, seconds), strict=True):
        np.testing.assert_allclose(other @ other.T, own[order] @ own[order].T, atol=1e-6)


@pytest.mark.parametrize("text", ["s(x)", 's(x, bs="cc")', "s(x, z)", "t2(x, z)", "s(x, by=z)"])
@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_a_fold_with_few_distinct_values_still_gives_finite_columns(text, distinct):
    training = {"x": np.arange(10.0) % distinct, "z": np.arange(10.0) % distinct}
    assert np.abs(np.hstack(sets_of(text, training, {"x": np.ones(1) / 2, "z": np.ones(1) / 2}))).max() < 1e3


def test_a_basis_is_learnt_and_centred_on_the_training_rows_alone(tmp_path):
    model, rows = build(tmp_path, DATA, {"formula": "y ~ s(x)"})
    training = rows[COLUMNS["x"] < 7]
    draws = model.prior(training, 3, np.random.default_rng(0))
    values = draws.parameters()
    coefficients = np.array([values["b_s(x)"], *(values[f"s_s(x)[{k}]"] for k in range(1, 9))])
    curve = np.hstack(sets_of("s(x)", {"x": COLUMNS["x"][training]}, COLUMNS)) @ coefficients
    np.testing.assert_allclose(draws.expectation(rows)["y"], values["Intercept"] + curve)
    np.testing.assert_allclose(curve[training].mean(axis=0), 0, atol=1e-10)


def test_each_level_has_a_curve_and_priors_go_by_name_or_class(tmp_path):
    priors = {"sds": "exponential(1)", "sds_s(x):g[sand]": "exponential(2)", "sigma_sds_s(few)": "exponential(3)"}
    spec = {"formula": ["y ~ g + s(x, by=g, k=4)", "sigma ~ s(few)"], "priors": priors}
    model, rows = build(tmp_path, DATA, spec)
    lines = model.statements(rows)
    for rate, name in enumerate(["sds_s(x):g[clay]", "sds_s(x):g[sand]", "sigma_sds_s(few)"], 1):
        assert f"`{name}` ~ exponential({rate})" in lines
    again, _ = build(tmp_path, DATA, "\n".join(lines))
    position = points(model.density_on(rows), spread=0.1)
    found, expected = (each.density_on(rows).entry().evaluate(position)[0] for each in (again, model))
    np.testing.assert_allclose(found, expected)


def test_gp_is_the_statement_for_each_level_with_a_length_scale_in_the_units_of_x(tmp_path):
    spec = {"formula": "y ~ gp(t, by=g, cov='matern32')", "priors": {"sdgp": "exponential(1)"}}
    model, rows = build(tmp_path, DATA, spec)
    lines = model.statements(rows)
    assert "`sdgp_gp(t):g[sand]` ~ exponential(1)" in lines
    assert f"`lscale_gp(t):g[sand]` ~ lognormal({np.log(39 / 5):.2g}, 0.8)  # default" in lines
    (process,) = (line for line in lines if line.startswith('`f_gp(t):g[sand]`[where(g == "sand", t, '))
    assert process.endswith('~ gp(`sdgp_gp(t):g[sand]`, `lscale_gp(t):g[sand]`, cov="matern32")')
    draws = model.prior(rows, 2, np.random.default_rng(0))
    values = draws.parameters()
    own = np.array([values[f"f_gp(t):g[{level}][{t}]"] for t, level in enumerate(DATA["g"])])
    np.testing.assert_allclose(draws.expectation(rows)["y"], values["Intercept"] + own)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(g)", "holds labels"),
        ("y ~ gp(g)", "holds labels"),
        ("y ~ gp(x, k=20)", "knots are chosen"),
        ("y ~ s(x, 20)", "then keywords"),
        ("y ~ s(few, k=8)", "Write k=5"),
        ("y ~ s(I(x > 5))", "at least 3 distinct"),
        ("y ~ s(x, bs='re')", r"\(1 \| group\)"),
        ("y ~ s(x, period=24)", "one cyclic variable"),
        ("y ~ t2(x, z, k=20)", "the limit is 200"),
        ("y ~ g * s(x)", "by=group"),
        ("y ~ (s(x) | g)", "by=group"),
    ],
)
def test_a_smooth_that_cannot_be_built_is_refused(tmp_path, formula, message):
    with pytest.raises(InputError) as caught:
        build(tmp_path, DATA, {"formula": formula})
    caught.match(message)


@pytest.mark.slow
def test_the_posterior_curve_equals_that_of_quadrature_over_the_scales(tmp_path):
    priors = {"Intercept": "normal(0, 3)", "b": "normal(0, 10)", "sds": "half_normal(10)", "sigma": "half_normal(1)"}
    draws = fit(tmp_path, DATA, {"formula": "y ~ s(x)", "priors": priors})
    flat, penalised = sets_of("s(x)", COLUMNS)
    logs, curves = [], []
    for sds in np.linspace(0.5, 35, 40):
        for sigma in np.linspace(0.15, 0.6, 25):
            signal = 9 + 100 * flat @ flat.T + sds**2 * penalised @ penalised.T
            whole = signal + sigma**2 * np.eye(40)
            logs.append(stats.multivariate_normal.logpdf(DATA["y"], cov=whole) - (sds / 10) ** 2 / 2 - sigma**2 / 2)
            curves.append(signal @ np.linalg.solve(whole, DATA["y"]))
    found = draws.expectation(draws.rows)["y"]
    errors = found.mean(axis=1) - np.average(curves, axis=0, weights=np.exp(logs - np.max(logs)))
    assert (np.abs(errors) < 4.5 * found.std(axis=1) / np.sqrt(draws.health.min_ess_bulk)).all()


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x)", "gp(x)", "gp(x, cov='matern32')"])
def test_the_average_slope_of_a_curve_is_recovered(tmp_path, term):
    data = DATA | {"y": DATA["y"] + COLUMNS["x"] / 2}
    slope = results(tmp_path, data, {"m": {"formula": f"y ~ {term}"}}, effects=["x"]).models["m"].effects["x"].slope
    assert abs(slope.mean - np.mean(0.5 + np.cos(COLUMNS["x"]))) < 3 * slope.sd < 0.4


SMOOTH = {"b": "normal(0, 2)", "sds": "lognormal(0.5, 0.5)"}
ARMA = """
mu ~ normal(0, 1)
phi, theta ~ uniform(0, 0.8)
m = mu + phi * lag(y - mu, 1, fill=0) + theta * lag(e, 1, fill=0)
e = y - m
y ~ normal(m, 1)
"""


def normal_model(formula, priors):
    return {"formula": formula, "priors": {"Intercept": "normal(0, 1)", "sigma": "lognormal(-0.5, 0.3)", **priors}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        normal_model("y ~ s(x, by=g, k=4) + s(z, bs='cc', k=5)", SMOOTH),
        normal_model("y ~ t2(x, z, k=3)", SMOOTH),
        normal_model("y ~ gp(few)", {"sdgp": "lognormal(0, 0.4)", "lscale": "lognormal(0.7, 0.3)"}),
        {"formula": "few ~ s(x, k=5)", "family": "poisson", "priors": {"Intercept": "normal(1, 0.3)", **SMOOTH}},
        normal_model("y ~ ar(p=1)", {"ar": "uniform(-0.9, 0.9)"}),
        ARMA,
    ],
    ids=["s", "t2", "gp", "counts", "ar", "recursion"],
)
def test_the_posterior_is_calibrated(tmp_path, model):
    found = results(tmp_path, DATA, {"m": model}, {"time": "t", "series": "g"}, checks=[{"sbc": {"simulations": 40}}])
    check = found.models["m"].checks["sbc"]
    assert check.passed, check.summary
