"""A run folder holds one run, and its draws serve ArviZ."""

import json
import shutil

import modelling
import numpy as np
import pytest
from paths import FIXTURES
from scipy import stats

import bayeswf

FORMAT_1 = FIXTURES / "format-1"
Y = np.random.default_rng(3).normal(1, 1, 25).round(3)
MODEL = "mu ~ normal(0, 0.5)\ny ~ normal(mu, 1)"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    workflow = modelling.write(folder, {"y": Y}, {"line": {"model": MODEL}}, checks=["prior_sensitivity"])
    for seed in (1, 2):
        bayeswf.run_workflow(workflow, out=folder / str(seed), seed=seed)
    return folder / "1", folder / "2"


def open_all(folder):
    return bayeswf.load_run(folder), bayeswf.load_draws(folder, "line")


@pytest.mark.parametrize("file", ["state.npz", "results.json", "line.nc", "bayeswf-run.json"])
@pytest.mark.parametrize("old", [False, True])
def test_a_file_of_another_run_is_refused(tmp_path, runs, file, old):
    copy = shutil.copytree(FORMAT_1 / "run" if old else runs[0], tmp_path / "run")
    shutil.copy(runs[1] / file, copy)
    with pytest.raises(bayeswf.InputError, match=r"another run's|different runs"):
        open_all(copy)


def test_results_whose_line_ends_or_layout_changed_are_the_same_results(tmp_path, runs):
    file = shutil.copytree(runs[0], tmp_path / "run") / "results.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=4, ensure_ascii=False), newline="\r\n")
    assert open_all(file.parent)[0].results.seed == 1


def test_arviz_gets_the_groups_that_it_needs(runs, monkeypatch):
    from arviz_stats import loo_pit, psense_summary

    monkeypatch.setattr("bayeswf.store.netcdf.MOST_LOG_LIK_CELLS", 0)
    tree = bayeswf.load_draws(runs[0], "line", groups=["posterior_predictive", "log_prior"])
    precision = 4 + len(Y) - 1
    exact = stats.norm.cdf(Y, (Y.sum() - Y) / precision, (1 + 1 / precision) ** 0.5)
    error = (0.25 / tree.posterior["mu"].size) ** 0.5
    assert loo_pit(tree)["y"].values == pytest.approx(exact, abs=5 * error)
    assert tree.log_prior["mu"].values == pytest.approx(stats.norm.logpdf(tree.posterior["mu"].values, 0, 0.5))
    own = bayeswf.load_results(runs[0]).models["line"].checks["prior_sensitivity"].parameters["mu"]
    theirs = psense_summary(tree).loc["mu"]
    assert [theirs["prior"], theirs["likelihood"]] == pytest.approx([own["prior"], own["likelihood"]], rel=0.05)
    with pytest.raises(bayeswf.InputError, match="Did you mean 'log_prior'"):
        bayeswf.load_draws(runs[0], "line", groups=["logprior"])


def test_replicates_are_censored_as_their_rows_were(tmp_path):
    columns = {
        "y": [*Y, 0.0, 0.0, 0.0],
        "upper": [*Y, 0, 0, 1.0],
        "kind": ["none"] * 25 + ["left", "right", "interval"],
    }
    run = bayeswf.run_workflow(modelling.write(tmp_path, columns, {"m": {"formula": "y | cens(kind, upper) ~ 1"}}))
    tree = bayeswf.load_draws(run, "m", groups=["posterior_predictive"])
    mu, sigma = (tree.posterior[name].values for name in ("Intercept", "sigma"))
    below, within = stats.norm.cdf(0, mu, sigma).mean(), stats.norm.cdf(1, mu, sigma).mean()
    at_zero = (tree.posterior_predictive["y"].values[..., 25:] == 0).mean(axis=(0, 1))
    assert at_zero == pytest.approx([below, 1 - below, within - below], abs=4 * (0.25 / mu.size) ** 0.5)
