"""Effects as a paper needs them: over a census, by a column that no model reads, and again. All data are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from run.test_effects import assert_draws, one
from run.test_predict import Case
from scipy.special import expit

import bayeswf
from bayeswf import InputError, estimate_effects
from bayeswf.run.effects import recorded

RNG = np.random.default_rng(2)
X, ARM = RNG.normal(size=24).round(2), np.tile(["a", "b"], 12)
FRAME = {"x": X, "arm": ARM, "site": np.repeat(["p", "q", "r"], 8), "y": X + (ARM == "b") + RNG.normal(size=24)}
LINE = {"formula": "y ~ x * arm"}


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    frame = pd.DataFrame(FRAME).assign(x=np.where(np.arange(24) == 2, np.nan, X), age=np.arange(24) // 12)
    validation = {"loo": {"by": "site"}}
    return Case(tmp_path_factory, frame, {"m": LINE}, {"missing": "drop"}, validation=validation, effects=["arm"])


def difference(case, rows):
    draws = case.run.fits["m"].parameters()
    return draws["b_arm[b]"] + draws["b_x:arm[b]"] * rows.x.mean()


def test_the_column_that_split_the_scores_splits_an_effect(gappy):
    found = one(estimate_effects(gappy.run, "arm", by="site"), "difference", site="p")
    assert_draws(found, difference(gappy, gappy.frame.query("site == 'p'")))


def test_the_data_file_serves_though_rows_were_dropped(gappy):
    effects = estimate_effects(gappy.run, "arm", by="age", data=gappy.frame)
    assert effects.rows == 23
    assert_draws(one(effects, "difference", age="0"), difference(gappy, gappy.frame.query("age == 0")))
    with pytest.raises(InputError, match="is missing"):
        estimate_effects(gappy.run, "arm", data=gappy.frame.assign(people=2), weights="people")


def test_the_results_alone_draw_means_at_levels(gappy):
    page = bayeswf.write_report(gappy.run.results, gappy.folder / "page.html").read_text()
    assert "with arm set to each value" in page


@pytest.mark.slow
def test_a_census_does_not_count_a_cell_twice(tmp_path_factory):
    frame = {"x": X, "n": 10, "yes": RNG.binomial(10, expit(X))}
    case = Case(tmp_path_factory, frame, {"m": {"formula": "yes | trials(n) ~ x", "family": "binomial"}})
    census = pd.DataFrame({"x": [-1, 1], "n": [900, 100]})
    for data, weights in ((census, "n"), (census.rename(columns={"n": "people"}), "people")):
        with pytest.raises(InputError, match="--at n=1"):
            estimate_effects(case.run, data=data, weights=weights)
        draws = case.run.fits["m"].parameters()
        share = 0.9 * expit(draws["Intercept"] - draws["b_x"]) + 0.1 * expit(draws["Intercept"] + draws["b_x"])
        assert_draws(one(estimate_effects(case.run, data=data, weights=weights, at={"n": [1]}), "mean"), share)


@pytest.mark.slow
def test_successes_and_failures_are_set_to_one_trial(tmp_path_factory):
    frame = {"x": X, "s": RNG.binomial(10, expit(X)), "f": 5}
    case, census = (
        Case(tmp_path_factory, frame, {"m": {"formula": "cbind(s, f) ~ x", "family": "binomial"}}),
        pd.DataFrame({"x": [0]}),
    )
    with pytest.raises(InputError, match=r"(?=.*--at s=0)(?=.*--at f=1)"):
        estimate_effects(case.run, data=census)
    found = one(estimate_effects(case.run, data=census, at={"s": [0], "f": [1]}), "mean")
    assert_draws(found, expit(case.run.fits["m"].parameters()["Intercept"]))


def test_only_a_change_works_an_effect_out_again(tmp_path, monkeypatch):
    def run(frame, **data):
        pd.DataFrame(frame).to_csv(tmp_path / "data.csv", index=False)
        workflow = {"data": {"path": "data.csv", **data}, "models": {"m": LINE}, "effects": ["arm"]}
        (tmp_path / "w.yaml").write_text(json.dumps(workflow | {"validation": "none"}))
        return bayeswf.run_workflow(tmp_path / "w.yaml").results.models["m"].effects["arm"]

    first = run(FRAME)
    assert list(run(FRAME, levels={"arm": ["b", "a"]}).contrasts) == ["a"]
    assert run(FRAME | {"y": FRAME["y"] + 5}).means["a"].mean == pytest.approx(first.means["a"].mean + 5, abs=0.1)
    monkeypatch.setattr(recorded, "estimate", None)
    assert run(FRAME) == first


@pytest.mark.slow
def test_a_report_draws_a_python_models_effects_without_its_code(tmp_path):
    (tmp_path / "m.py").write_text(f"""import pathlib, pymc as pm
def build(data):
    pathlib.Path({str(tmp_path / "ran")!r}).touch()
    with pm.Model() as model:
        mean = pm.Normal("a") * data.x.to_numpy() + pm.Normal("b") * (data.arm == "b").to_numpy()
        pm.Normal("y", mean, 1, observed=data.y)
    return model
""")
    pd.DataFrame(FRAME).to_csv(tmp_path / "data.csv", index=False)
    workflow = {"data": "data.csv", "models": {"m": {"python": "m.py:build"}}, "effects": ["arm", "x"]}
    (tmp_path / "w.yaml").write_text(json.dumps(workflow | {"validation": "none"}))
    bayeswf.run_workflow(tmp_path / "w.yaml", out=tmp_path / "run")
    (tmp_path / "ran").unlink()
    page = bayeswf.write_report(tmp_path / "run").read_text()
    assert not (tmp_path / "ran").exists()
    assert "with arm set to each value" in page and "draws no curve of m" in page
