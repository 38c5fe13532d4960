"""Format 1 kept a statement model and a Python model each in a form of its own. Both reopen from today's one."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from paths import FIXTURES
from records import HEALTHY

import bayeswf
from bayeswf.core.protocols.fit import Fit
from bayeswf.core.table import Column, Table
from bayeswf.store import migration
from bayeswf.store.fits import variables

FIXTURE = FIXTURES / "format-1-models"
RUN = FIXTURE / "run"


def assert_means_are_the_reported(run, model):
    reported = {name: summary.mean for name, summary in run.results.models[model].parameters.items()}
    assert {name: draws.mean() for name, draws in run.fits[model].parameters().items()} == pytest.approx(reported)


def test_correlated_effects_give_the_stored_log_likelihood():
    run, tree = bayeswf.load_run(RUN), bayeswf.load_draws(RUN, "correlated")
    fit = run.fits["correlated"]
    assert_means_are_the_reported(run, "correlated")
    np.testing.assert_allclose(fit.log_lik(fit.rows).T, tree.log_likelihood["height"].values.reshape(fit.size, -1))


def test_known_and_unseen_levels_are_predicted_as_they_were():
    found = bayeswf.predict_rows(RUN, FIXTURE / "new.csv", model="correlated").table
    stored = pd.read_csv(FIXTURE / "predicted.csv")
    columns = ["expected", "expected_low", "expected_high"]
    np.testing.assert_allclose(found[columns][:2], stored[columns][:2])
    sd = (stored.expected_high[2] - stored.expected_low[2]) / 3.29  # the unseen tray's effects are drawn afresh
    errors = np.array([1, 2.1, 2.1]) * sd * np.sqrt(2 / 480)  # of the gap between two means, or two 5% points
    assert (np.abs(found[columns].iloc[2] - stored[columns].iloc[2]) < 4 * errors).all()


def test_a_python_model_reopens_without_its_code(tmp_path):
    run = bayeswf.load_run(shutil.copytree(RUN, tmp_path / "run"))
    fit = run.fits["coded"]
    assert_means_are_the_reported(run, "coded")
    assert list(fit.parameters(defined=False)) == [*(f"level[{tray}]" for tray in "ABCDEF"), "sigma"]
    np.testing.assert_allclose(fit.evaluate("gap + level[A]"), fit.parameters()["level[B]"])
    assert fit.health.figures == {"divergent": "0", "E-BFMI": "1.02"}
    assert bayeswf.load_draws(run, "coded").sample_stats["diverging"].dtype == bool


def test_levels_keep_their_names_whatever_the_order_of_the_results(tmp_path):
    copy = shutil.copytree(RUN, tmp_path / "run")
    content = json.loads((copy / "results.json").read_text())
    model = content["models"]["correlated"]
    model["parameters"] = dict(reversed(model["parameters"].items()))
    (copy / "results.json").write_text(json.dumps(content))
    assert_means_are_the_reported(bayeswf.load_run(copy), "correlated")


def test_two_levels_that_share_a_name_keep_their_own_draws():
    cells = {"n": ["1", "2", "3"], "b": ["w", "y,z", "z"], "a": ["q", "x", "x,y"]}
    columns = {name: Column(text=np.array(labels)) for name, labels in cells.items()}
    table = Table(columns, np.full(3, "data.csv", dtype=object), np.arange(3) + 2, {})
    names = migration._named_by_cells("u", np.arange(3), table, {"u[q,w]", "u[x,y,z]"})
    assert names == ["u[q,w]", "u[x,y,z]", "u[x,y,z]"]
    values = np.arange(3.0)[:, None]
    fit = Fit(variables=variables(names, values), health=HEALTHY, sample_stats={}, rows=np.arange(3))
    np.testing.assert_array_equal(fit.draws_of(names), values)
