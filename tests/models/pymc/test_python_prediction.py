"""Predictions and simulations of Python models, against what their own draws imply; and what is not done twice."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from modelling import write
from scipy import stats

import bayeswf
from bayeswf.compiler.jit import compilations
from bayeswf.core.errors import InputError
from bayeswf.models.pymc.sealed import sealed_key
from bayeswf.run.predict import prepare as predictor
from bayeswf.run.runner import prepare

RNG = np.random.default_rng(8)
X, G = RNG.normal(3, 2, 40).round(2), np.tile(list("bdfhj"), 8)
DATA = {"t": np.arange(40), "x": X, "g": G, "y": np.exp(RNG.normal(0.2 * X + np.tile(np.arange(5) / 4, 8), 0.3))}
SAMPLING = {"chains": 2, "draws": 1000}

GROUPS = """import numpy as np, pandas as pd, pymc as pm
def build(data):
    codes, levels = pd.factorize(data.g, sort=True)
    with pm.Model(coords={"g": levels}) as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 5), 0.7, dims="g")
        mean = a[codes] + pm.Normal("b", 0, 5) * (data.x - data.x.mean()).to_numpy()
        pm.Normal("y", mean, 0.3, observed=np.log(data.y))
    return model
"""
WALK = """import numpy as np, pymc as pm
def build(data):
    z = np.log(data.y.to_numpy())
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, 0.2, init_dist=pm.Normal.dist(), shape=len(z) - 1)
        pm.Normal("y", level + pm.Normal("phi", 0.8, 0.05) * z[:-1], 0.6, observed=z[1:])
    return model
"""


def workflow(folder, code, columns=DATA, **keys):
    (folder / "m.py").write_text(code)
    return write(folder, columns, {"m": {"python": "m.py:build"}}, {"time": "t"}, sampling=SAMPLING, **keys)


def drawn(folder, rows):
    """From the saved run: the means and the replicates, each rows by draws, and the codes of the findings."""
    pd.DataFrame(rows).to_csv(folder / "new.csv", index=False)
    made = predictor(bayeswf.load_run(folder / "run"), folder / "new.csv", "")
    frame = pd.concat(made.draws())
    columns = (frame.pivot(index="line", columns="draw", values=name).to_numpy() for name in ("expected", "predicted"))
    return *columns, [finding.code for finding in made.findings]


def assert_standard(values):
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-4


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    run = bayeswf.run_workflow(workflow(folder, GROUPS, validation="loo"), out=folder / "run")
    return folder, run.fits["m"].parameters()


@pytest.mark.slow
def test_new_rows_keep_the_centre_and_the_levels_and_come_back_on_the_raw_scale(groups):
    folder, draws = groups
    expected, predicted, codes = drawn(folder, {"x": [12, 14, 14], "g": ["h", "c", "c"]})
    centres, slope = np.log(expected) - 0.3**2 / 2, draws["b"]
    np.testing.assert_allclose(centres[0], draws["a[h]"] + slope * (12 - X.mean()), atol=1e-9)
    np.testing.assert_allclose(centres[1], centres[2])
    assert_standard((centres[1] - slope * (14 - X.mean()) - draws["mu"]) / 0.7)
    assert_standard((np.log(predicted) - centres) / 0.3)
    assert codes == ["new-level"]


@pytest.mark.slow
def test_typical_groups_stand_at_the_centre_of_their_population(groups):
    folder, draws = groups
    run = bayeswf.load_run(folder / "run")
    typical = run.fits["m"].offers.new_rows.typical()
    longer = run.study.table.take(np.append(np.arange(40), 3))
    expected = typical.on(longer, 0).means(np.array([40]))["y"].expected[0]
    np.testing.assert_allclose(np.log(expected), draws["mu"] + draws["b"] * (X[3] - X.mean()) + 0.3**2 / 2, atol=1e-9)
    assert typical.needs.columns == ["x"]


@pytest.mark.slow
def test_an_unchanged_workflow_and_its_report_do_without_pymc(groups):
    script = """import sys, bayeswf
from bayeswf.run.predict.curves import fitted
bayeswf.run_workflow("workflow.yaml", out="again")
assert not fitted(bayeswf.load_run("again").fits["m"], None) and "pymc" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=groups[0], check=True)


@pytest.mark.slow
def test_other_data_and_priors_compile_nothing(groups, tmp_path):
    """The rows follow the model, since the first repair of an outlier's score compiles a function of its own."""
    rng, g, before = np.random.default_rng(0), np.arange(70) % 7, compilations["python"]
    x = rng.uniform(0, 9, 70)
    more = {"t": np.arange(70), "x": x, "g": g, "y": np.exp(0.1 * x + g / 4 + rng.uniform(-0.4, 0.4, 70))}
    bayeswf.run_workflow(workflow(tmp_path, GROUPS.replace("0, 5", "0, 8"), more, validation="loo"))
    assert compilations["python"] == before


@pytest.mark.slow
def test_a_copied_project_predicts_with_its_own_code_and_records_no_path(groups, tmp_path):
    copy = shutil.copytree(groups[0], tmp_path / "copy")
    assert str(groups[0]) not in (copy / "run" / "results.json").read_text()
    (copy / "m.py").write_text(GROUPS.replace("0.7", "0.8"))
    with pytest.raises(InputError, match=r"copy/m\.py:build no longer gives"):
        drawn(copy, {"x": [1], "g": ["h"]})
    (copy / "m.py").write_text(GROUPS)
    np.testing.assert_array_equal(*(drawn(each, {"x": [1], "g": ["h"]})[0] for each in (copy, groups[0])))


@pytest.mark.slow
def test_an_effect_is_the_difference_of_the_raw_means(groups):
    folder, draws = groups
    table = bayeswf.estimate_effects(folder / "run", "g").table
    rest = np.exp(draws["b"] * (X - X.mean())[:, None] + 0.3**2 / 2).mean(axis=0)
    exact = rest * (np.exp(draws["a[j]"]) - np.exp(draws["a[b]"]))
    (found,) = table["mean"][(table.level == "j") & (table.quantity == "difference")]
    assert found == pytest.approx(exact.mean(), abs=4.5 * exact.std() / np.sqrt(1000))


@pytest.mark.slow
def test_the_checks_on_fake_data_pass_and_have_the_priors_spread(groups, tmp_path):
    checks = ["prior_predictive", {"fake_data": {"repeats": 2}}, {"sbc": {"simulations": 20}}]
    code = GROUPS.replace("0, 5", "1, 0.6")
    outcomes = bayeswf.run_workflow(workflow(tmp_path, code, checks=checks)).results.models["m"].checks
    assert [each.passed for each in outcomes.values()] == [True] * 3
    rng = np.random.default_rng(0)
    levels = rng.normal(rng.normal(1, 0.6, 4000), 0.7, (5, 4000))
    logs = rng.normal(np.tile(levels, (8, 1)) + rng.normal(1, 0.6, 4000) * (X - X.mean())[:, None], 0.3)
    median = outcomes["prior_predictive"].model_dump()["statistics"]["mean"]["median"]
    assert (np.exp(logs).mean(axis=0) < median).mean() == pytest.approx(
        0.5, abs=4.5 * np.sqrt(0.25 / 2000 + 0.25 / 4000)
    )


@pytest.mark.slow
def test_code_that_gives_another_model_does_not_predict(groups):
    folder = groups[0]
    (folder / "m.py").write_text(GROUPS.replace("data.x.mean()", "data.x.median()"))
    with pytest.raises(InputError, match="no longer gives the model"):
        drawn(folder, {"x": [1], "g": ["h"]})
    (folder / "m.py").write_text(GROUPS)


@pytest.mark.slow
def test_a_forecast_continues_a_latent_walk_and_feeds_its_own_lags(tmp_path):
    draws = (
        bayeswf.run_workflow(workflow(tmp_path, WALK, validation="none"), out=tmp_path / "run").fits["m"].parameters()
    )
    expected, predicted, _ = drawn(tmp_path, {"t": [42, 41, 40]})
    centres, logs = np.log(expected[::-1]) - 0.6**2 / 2, np.log(predicted[::-1])
    levels = centres - draws["phi"] * np.vstack([np.full(2000, np.log(DATA["y"][-1])), logs[:-1]])
    assert_standard(np.diff(np.vstack([draws["level[38]"], levels]), axis=0) / 0.2)
    assert_standard((logs - centres) / 0.6)
    with pytest.raises(InputError, match="counts rows"):
        drawn(tmp_path, {"t": [45]})


@pytest.mark.parametrize(
    ("line", "is_sealed"),
    [
        ("import widths", True),
        ("WIDTH = np.loadtxt('width.txt')", False),
        ("WIDTH = pd.read_parquet('width.parquet')", False),
        ("from numpy import load as get", False),
        ("import os", False),
        ("TODAY = pd.Timestamp('today')", False),
        ("import clock", False),
    ],
)
def test_only_code_that_can_read_nothing_else_is_spared_a_run(tmp_path, line, is_sealed):
    (tmp_path / "widths.py").write_text("WIDTH = 2")
    (tmp_path / "clock.py").write_text("import time")
    (tmp_path / "m.py").write_text(f"{GROUPS}{line}")
    assert (sealed_key(tmp_path / "m.py") is not None) == is_sealed


def test_validate_accepts_all_that_the_code_might_allow(tmp_path):
    keys = {"validation": {"kfold": {"metrics": ["rmse"]}}, "checks": ["prior_predictive", "sbc"], "effects": ["x"]}
    findings = prepare(workflow(tmp_path, "raise RuntimeError", **keys), run_code=False).findings
    assert [finding.code for finding in findings] == ["python-not-run"]
