"""Rows are lagged before any is dropped: in fits, test files, stored runs and forecasts. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from modelling import build, write
from models.statements.test_ode import ode, solution
from run.test_predict import Case

from bayeswf import InputError
from bayeswf.run.runner import prepare

PANEL = {"time": "t", "series": "s", "missing": "drop"}
PRIOR = "b ~ normal(0, 1)\n"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("lags", [(1,), (2,), (1, 3)])
def test_lags_are_those_that_pandas_takes_before_it_drops_rows(tmp_path, seed, lags):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"s": np.repeat([*"abc"], 20), "t": np.tile(range(20), 3)})
    for name in "xy":
        frame[name] = np.where(rng.random(60) < 0.1, np.nan, rng.normal(size=60))
    whole = frame.y.where(frame.x.notna())
    frame["mean"] = frame.x + sum(whole.groupby(frame.s).shift(k) for k in lags) + 0 * frame.y
    frame = frame.sample(frac=1, random_state=seed)
    terms = " + ".join(f"lag(y, {k})" for k in lags)
    model, rows = build(tmp_path, frame, PRIOR + f"y ~ normal(b * x + {terms}, 1)", PANEL)
    np.testing.assert_allclose(solution(model, rows, b=1), frame["mean"].dropna())


@pytest.mark.parametrize("lacking", ["y", "t", "s"])
def test_a_fill_serves_the_start_of_a_series_and_not_a_gap(tmp_path, lacking):
    columns = {"s": [*"aaaaabb"], "t": [1, 2, 3, 4, 5, 1, 2], "y": [1, 2, 3, 4, 5, 6, 7]}
    columns[lacking][2] = ""
    model, rows = build(tmp_path, columns, PRIOR + "y ~ normal(b * lag(y, 1, fill=0), 1)", PANEL)
    assert solution(model, rows, b=1).tolist() == [0, 1, 4, 0, 6]


def test_no_lag_of_a_test_row_crosses_a_row_dropped_from_either_file(tmp_path):
    pd.DataFrame({"s": "a", "t": range(5, 10), "y": [5, 6, None, 8, 9]}).to_csv(tmp_path / "test.csv", index=False)
    columns, models = (
        {"s": "a", "t": range(5), "y": [0, 1, 2, 3, None]},
        {"m": {"model": PRIOR + "y ~ normal(b * lag(y, 1), 1)"}},
    )
    study = prepare(write(tmp_path, columns, models, PANEL, validation={"holdout": {"path": "test.csv"}})).study
    assert study.table.numbers("t")[study.test_rows].tolist() == [6, 9]


def test_equations_start_at_the_first_row_even_if_it_is_dropped(tmp_path):
    equations = ode(PRIOR + "y ~ normal(x, 1)", x=(1, "-b * x"))
    del equations["ode"]["start"]
    model, rows = build(tmp_path, {"s": [*"aaabb"], "t": [0, 1, 2, 5, 6], "y": [None, 1, 1, 1, 1]}, equations, PANEL)
    np.testing.assert_allclose(solution(model, rows, b=1), np.exp([-1, -2, 0, -1]), rtol=1e-5)


def test_a_stored_run_forecasts_through_a_dropped_last_row_and_not_over_it(tmp_path_factory):
    y = [1, 2, None, 4, 5, 6, 8, None]
    case = Case(
        tmp_path_factory, {"s": "a", "t": range(8), "y": y}, {"m": PRIOR + "y ~ normal(b + lag(y, 1), 1)"}, PANEL
    )
    assert case.run.study.table.numbers("t")[case.run.study.rows].tolist() == [1, 4, 5, 6]
    drift = case.run.fits["m"].parameters()["b"].mean()
    assert case.predict({"s": "a", "t": [7, 8]}).table.expected[0] == pytest.approx(8 + drift)
    assert case.predict({"s": "a", "t": [8, 9], "y": [20, None]}).table.expected[1] == pytest.approx(20 + drift)
    with pytest.raises(InputError, match="was dropped"):
        case.predict({"s": "a", "t": [8, 9]})
