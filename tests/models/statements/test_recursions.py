"""Definitions through their own lag, and ar(), against plain loops and a Kalman filter."""

import numpy as np
import pytest
from scipy import stats

from bayeswf.core.errors import InputError
from bayeswf.models.statements.prediction.forecaster import StatementForecaster
from bayeswf.run.runner import prepare
from tests.modelling import assert_gradient_is_right, build, points

PANEL = {"time": "t", "series": "g"}
ARMA = """
mu ~ normal(0, 1)
phi, theta ~ uniform(-0.9, 0.9)
sigma ~ lognormal(0, 0.3)
m = mu + phi * lag(y - mu, 1, fill=0) + theta * lag(e, 1, fill=0)
e = y - m
y ~ normal(m, sigma)
"""
GARCH = """
mu ~ normal(0, 1)
omega, start ~ lognormal(0, 0.3)
alpha, beta ~ uniform(0, 0.45)
v = omega + alpha * lag((y - mu)^2, 1, fill=0) + beta * lag(v, 1, fill=start)
y ~ normal(mu, sqrt(v))
"""
# Two recursions, one feeding the other. The second has two carried values, a seasonal lag and a row of history.
CHAINED = """
decay[g] ~ beta(2, 2)
b ~ normal(0, 1)
theta ~ uniform(-0.4, 0.4)
stock = x + decay[g] * lag(stock, 1, fill=0)
m = b * stock + 0.3 * lag(y, 1) + theta * lag(e, 3, fill=b) + 0.2 * lag(tanh(m), 1, fill=0)
e = y - m
y ~ normal(m, 1)
"""


def panel(lengths, seed=0):
    """Series of these lengths, in a shuffled file."""
    rng = np.random.default_rng(seed)
    g, t = np.repeat(list("abcd")[: len(lengths)], lengths), np.concatenate([np.arange(n) for n in lengths])
    order = rng.permutation(len(t))
    return {"g": g[order], "t": t[order], "x": rng.normal(size=len(t)), "y": rng.normal(size=len(t))}


def series_of(columns):
    for label in np.unique(columns["g"]):
        rows = np.flatnonzero(columns["g"] == label)
        yield label, rows[np.argsort(columns["t"][rows])]


def arma_loop(p, label, x, y):
    before, error = 0, 0
    for value in y:
        mean = p["mu"] + p["phi"] * before + p["theta"] * error
        before, error = value - p["mu"], value - mean
        yield mean, p["sigma"]


def garch_loop(p, label, x, y):
    square, variance = 0, p["start"]
    for value in y:
        variance = p["omega"] + p["alpha"] * square + p["beta"] * variance
        square = (value - p["mu"]) ** 2
        yield p["mu"], np.sqrt(variance)


def chained_loop(p, label, x, y):
    stock, mean, errors = x[0], 0, [p["b"]] * 3
    yield np.nan * p["b"], 1
    for t in range(1, len(y)):
        stock = x[t] + p[f"decay[{label}]"] * stock
        mean = p["b"] * stock + 0.3 * y[t - 1] + p["theta"] * errors[-3] + 0.2 * np.tanh(mean)
        errors.append(y[t] - mean)
        yield mean, 1


def standardised(loop, parameters, columns, y):
    """Each row's error over its SD, and that SD, as rows by draws."""
    z, sds = np.empty(y.shape), np.empty(y.shape)
    for label, rows in series_of(columns):
        for row, (mean, sd) in zip(rows, loop(parameters, label, columns["x"][rows], y[rows]), strict=True):
            z[row], sds[row] = (y[row] - mean) / sd, sd
    return z, sds


def looped_log_lik(loop, draws, columns):
    z, sds = standardised(loop, draws.parameters(), columns, np.tile(columns["y"][:, None], draws.size))
    return stats.norm.logpdf(z) - np.log(sds)


CASES = pytest.mark.parametrize(
    ("text", "loop"),
    [(ARMA, arma_loop), (GARCH, garch_loop), (CHAINED, chained_loop)],
    ids=["arma", "garch", "chained"],
)


@CASES
def test_scores_equal_a_plain_loop_in_whatever_order_rows_are_asked_for(tmp_path, text, loop):
    columns = panel([70, 2, 33])
    model, rows = build(tmp_path, columns, text, PANEL)
    draws = model.prior(rows, 5, np.random.default_rng(1))
    expected = looped_log_lik(loop, draws, columns)
    for part in (*np.array_split(rows, 30), rows):
        np.testing.assert_allclose(draws.log_lik(part), expected[part], rtol=1e-9)


@CASES
def test_the_kernel_scans_through_held_out_rows_and_has_the_right_gradient(tmp_path, text, loop):
    columns = panel([40, 2, 9])
    model, rows = build(tmp_path, columns, text, PANEL)
    whole, part = (
        model.density_on(rows),
        model.density_on(np.setdiff1d(rows, held := rows[columns["t"][rows] % 4 == 2])),
    )
    position = points(whole, 3)
    assert_gradient_is_right(part, position)
    gap = whole.entry().evaluate(position)[0] - part.entry().evaluate(position)[0]
    np.testing.assert_allclose(gap, looped_log_lik(loop, whole.unfold(position), columns)[held].sum(axis=0))


@CASES
def test_a_simulated_series_feeds_its_own_values_back(tmp_path, text, loop):
    columns = panel([45, 20])
    model, rows = build(tmp_path, columns, text, PANEL)
    draws = model.prior(rows, 300, np.random.default_rng(1))
    y = np.tile(columns["y"][:, None], draws.size)
    y[rows] = draws.simulate(rows, np.random.default_rng(2))["y"]
    z = standardised(loop, draws.parameters(), columns, y)[0][rows]
    assert abs(z.mean()) < 4 / np.sqrt(z.size)
    assert abs(z.var() - 1) < 4 * np.sqrt(2 / z.size)


def test_forecasts_in_blocks_equal_those_of_a_kalman_filter(tmp_path):
    phi, theta, sigma, past, ahead, size = 0.85, 0.6, 0.5, 30, 40, 3000
    columns = panel([past + ahead])
    rows = next(series_of(columns))[1]
    model, _ = build(tmp_path, columns, ARMA, PANEL)
    unknown = np.where(columns["t"] < past, columns["y"], np.nan)
    table = model.table.with_columns({"y": type(model.table.column("y"))(unknown)})
    fixed = {"mu": 0, "phi": phi, "theta": theta, "sigma": sigma}
    draws = model.on(table).prior(rows[:past], size, np.random.default_rng(0), fixed)
    parts = StatementForecaster(draws).forecast(np.array_split(rows[past:], 13), np.random.default_rng(1))
    drawn = np.vstack([part["y"].drawn for part in parts])

    move, noise = np.array([[phi, 1], [0, 0]]), sigma**2 * np.outer([1, theta], [1, theta])
    state, covariance = np.zeros(2), np.zeros((2, 2))
    for t, row in enumerate(rows):
        state, covariance = move @ state, move @ covariance @ move.T + noise
        if t < past:
            gain = covariance[0] / covariance[0, 0]
            state, covariance = (
                state + gain * (columns["y"][row] - state[0]),
                covariance - np.outer(gain, covariance[0]),
            )
        else:
            z = (drawn[t - past] - state[0]) / np.sqrt(covariance[0, 0])
            assert abs(z.mean()) < 4.5 / np.sqrt(size)
            assert abs(z.var() - 1) < 4.5 * np.sqrt(2 / size)


def test_a_recursion_starts_again_after_a_dropped_row(tmp_path):
    columns = panel([30])
    gapped = columns | {"y": np.where(columns["t"] == 11, np.nan, columns["y"])}
    model, rows = build(tmp_path, gapped, ARMA, PANEL | {"missing": "drop"})
    draws = model.prior(rows, 3, np.random.default_rng(1))
    split = {name: each[columns["t"] != 11] for name, each in columns.items()}
    split["g"] = np.where(split["t"] < 11, "a", "b")
    assert "recursion-restarts" in [finding.code for finding in prepare(tmp_path / "workflow.yaml").findings]
    assert 12 not in split["t"][rows]
    np.testing.assert_allclose(draws.log_lik(rows), looped_log_lik(arma_loop, draws, split)[rows])


def test_a_level_that_later_rows_inherit_is_fitted_and_belongs_to_no_row(tmp_path):
    text = (
        "z[t] ~ normal(0, 1)\ntau ~ lognormal(0, 1)\nlevel = lag(level, 1, fill=0) + tau * z[t]\ny ~ normal(level, 1)"
    )
    columns = panel([12])
    model, rows = build(tmp_path, columns, text, PANEL)
    held = np.isin(columns["t"], [4, 5, 6, 7])
    density = model.density_on(rows[~held])
    assert density.size == 13
    assert_gradient_is_right(density, position := points(density, 2))
    assert density.unfold(position).effects(rows[held]) is None


def test_ar_moves_the_mean_by_the_earlier_errors_of_its_series(tmp_path):
    def loop(p, label, x, y):
        errors = [0, 0]
        for t, value in enumerate(y):
            mean = p["Intercept"] + p["b_x"] * x[t]
            yield mean + p["ar[1]"] * errors[-1] + p["ar[2]"] * errors[-2], p["sigma"]
            errors.append(value - mean)

    columns = panel([9, 1, 5])
    model, rows = build(tmp_path, columns, {"formula": "y ~ x + ar(t, g, p=2)"}, PANEL)
    draws = model.prior(rows, 4, np.random.default_rng(1))
    np.testing.assert_allclose(draws.log_lik(rows), looped_log_lik(loop, draws, columns))
    again, _ = build(tmp_path, columns, "\n".join(model.statements(rows)), PANEL)
    position = points(model.density_on(rows))
    found, expected = (each.density_on(rows).entry().evaluate(position)[0] for each in (again, model))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("a ~ normal(0, 1)\nv = a * lag(v, 1)\ny ~ normal(v, 1)", "no value in the first row"),
        ("a ~ normal(0, 1)\nv = a * lag(v, 1, fill=v)\ny ~ normal(v, 1)", "depends on itself"),
        ("a ~ normal(0, 1)\nv[g] = a * lag(v, 1, fill=1)\ny ~ normal(v, 1)", "a value for each row"),
        ("a ~ normal(0, 1)\nv = y + a * lag(v, 1, fill=0)\ny ~ normal(v, 1)", "cannot help to predict itself"),
        ("a ~ normal(0, 1)\nv = a * lag(v, 1, fill=y)\ny ~ normal(v, 1)", "cannot help to predict itself"),
        ({"formula": "y ~ ar(2)"}, r"ar\(p=1\)"),
        ({"formula": "y ~ x:ar()"}, "a term by itself"),
        ({"formula": ["y ~ x", "sigma ~ ar()"]}, "formula of the response"),
        ({"formula": "t ~ ar()", "family": "poisson"}, "a family with sigma"),
    ],
)
def test_what_cannot_be_worked_out_is_refused(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, panel([6]), model, PANEL)
