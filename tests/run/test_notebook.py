"""The Python API with what a notebook holds in memory gives what it gives with the same things in files."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayeswf
from bayeswf.core.errors import Place
from bayeswf.core.held import Held
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import read_table

RNG = np.random.default_rng(3)
MARKUP = "<img src=x>"
FRAME = pd.DataFrame(
    {"x": RNG.normal(size=24), "dose": pd.Categorical(["low", MARKUP] * 12, ["low", MARKUP])},
    index=pd.RangeIndex(100, 124, name="case"),
).assign(y=lambda frame: 2 * frame.x + RNG.normal(size=24))


def workflow(data, **keys):
    models = {"line": {"formula": "y ~ x + dose"}, "flat": {"formula": "y ~ 1"}}
    return {"data": {"path": data, "id": "case"}, "models": models, "sampling": {"chains": np.int64(2)}, **keys}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def run(folder):
    return bayeswf.run_workflow(workflow(FRAME), out=folder / "run")


def table_of(frame):
    return read_table(DataSpec(path="-"), None, Place("workflow"), held=Held("data", frame))


def test_a_frame_is_read_as_its_parquet_file_is(tmp_path):
    frame = pd.DataFrame(
        {
            "ordered": pd.Categorical(["mid", "low", None], ["low", "mid", "high"], ordered=True),
            "coded": pd.Categorical([3, 1, 3]),
            "day": pd.to_datetime(["2024-01-31", None, "2024-03-01"]),
            "zoned": pd.date_range("2024-01-01", periods=3, freq="h", tz="Europe/Paris"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "wait": pd.to_timedelta([1, 36, None], unit="h"),
            "count": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "single": np.array([0.1, 0.2, np.nan], np.float32),
            "plot": ["007", "1.10", None],
            "nested": [[1], [2], [3]],
        },
        index=pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]], names=["site", "visit"]),
    )
    frame.to_parquet(tmp_path / "data.parquet")
    found, filed = table_of(frame), read_table(DataSpec(path="data.parquet"), tmp_path, Place("workflow"))
    assert (found.columns.keys(), found.faults.keys()) == (filed.columns.keys(), filed.faults.keys())
    assert {"site", "visit", "month"} <= found.columns.keys()
    for name, column in filed.columns.items():
        np.testing.assert_equal(found.column(name).content, column.content)


def test_columns_that_parquet_cannot_hold_are_read_too():
    frame = pd.DataFrame({"band": pd.cut([12, 3, 7], [0, 5, 10, 20]), "mixed": [1, "2.5", None], 7: [1, 2, 3]})
    table = table_of(pd.concat([frame, frame[[7]].set_axis(["a"], axis=1), frame[[7]].set_axis(["a"], axis=1)], axis=1))
    assert table.column("band").present == ("(0, 5]", "(5, 10]", "(10, 20]")
    np.testing.assert_array_equal(table.numbers("mixed"), [1, 2.5, np.nan])
    np.testing.assert_array_equal(table.numbers("7"), [1, 2, 3])
    assert "More than one column" in str(table.faults["a"])


def test_a_dict_with_a_frame_runs_as_the_files_do(run, folder):
    FRAME.reset_index().to_parquet(folder / "data.parquet")
    filed = bayeswf.run_workflow(workflow(folder / "data.parquet"), baseline=run, models="line")
    assert filed.results.models["line"].parameters == run.results.models["line"].parameters
    assert f"b_dose[{MARKUP}]" in filed.results.models["line"].parameters
    assert filed.results.gate and bayeswf.exit_status(filed) == 0


def test_its_saved_run_predicts_a_frame_as_it_does_a_file(run, folder):
    new = pd.DataFrame({"x": [0.5, -1.0], "dose": [MARKUP, "low"]})
    new.to_csv(folder / "new.csv", index=False)
    saved, filed = bayeswf.predict_rows(folder / "run", new), bayeswf.predict_rows(run, folder / "new.csv")
    pd.testing.assert_frame_equal(saved.table.drop(columns="line"), filed.table.drop(columns="line"))
    assert "<table" in saved._repr_html_() and MARKUP not in saved._repr_html_()


def test_a_frame_can_be_held_out():
    held_out = workflow(FRAME[:18], validation={"holdout": {"path": FRAME[18:]}})
    assert bayeswf.run_workflow(held_out, models="line").results.validation["holdout"].n == 6


def test_fits_in_memory_score_as_their_files_do(tmp_path):
    y = RNG.normal(size=20)
    array = stats.norm.logpdf(y, RNG.normal(y.mean(), 20**-0.5, (2, 300, 1)))
    labelled = xr.DataArray(array, dims=["chain", "draw", "row"], name="y")
    tree = xr.DataTree.from_dict({"log_likelihood": labelled.to_dataset()})
    frame = pd.DataFrame(array.reshape(600, 20), columns=[f"log_lik[{at + 1}]" for at in range(20)])
    np.save(tmp_path / "file.npy", array)
    named = {"tree": tree, "labelled": labelled.transpose("row", ...), "frame": frame.assign(lp__=0)}
    scores = bayeswf.compare(tmp_path / "file.npy", array, named).validation["loo"].models
    assert set(scores) == {"file", "fit2", *named}
    np.testing.assert_allclose([score.elpd for score in scores.values()], scores["file"].elpd, atol=1e-3)
    assert bayeswf.exit_status(bayeswf.apply_gate({"m": array - 2}, {"m": tree}, same_scale=True)) == 1


def test_a_run_stands_for_its_folder(run, folder):
    draws = bayeswf.load_draws(run, "line")
    assert set(bayeswf.compare(run, {"again": draws}, variables="y").validation["loo"].models) > {"line", "again"}
    assert bayeswf.verdict(run) == bayeswf.verdict(folder / "run") == bayeswf.verdict(run.results)
    assert bayeswf.exit_status(bayeswf.apply_gate(run, run)) == 0
    assert bayeswf.load_run(run) is run


def test_results_show_as_tables_in_which_names_stay_text(run):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(run._repr_html_())
    assert "table" in tags and "img" not in tags
    assert {f"b_dose[{MARKUP}]", "elpd_diff", bayeswf.verdict(run)} <= set(texts)
    assert run.results._repr_html_() == run._repr_html_()


def test_results_come_as_frames_of_unrounded_numbers(run):
    scores = run.results.validation["loo"].models
    assert run.results.to_frame().set_index("model").elpd.to_dict() == {name: s.elpd for name, s in scores.items()}
    (slope,) = run.to_frame("parameters", models="line", parameters="b_x", interval=0.5).itertuples()
    assert slope.q25 == np.quantile(run.fits["line"].parameters()["b_x"], 0.25)
    with pytest.raises(bayeswf.InputError, match="no table 'score'"):
        run.to_frame("score")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayeswf.run_workflow(FRAME), "`workflow` must be a path or a dict.*pandas.DataFrame"),
        (lambda: bayeswf.run_workflow(workflow(FRAME), models="lime"), "no model 'lime'"),
        (lambda: bayeswf.run_workflow(workflow(FRAME), seed="1"), "`seed` must be a whole number"),
        (lambda: bayeswf.run_workflow(workflow(FRAME), baseline=FRAME), "`baseline` must be"),
        (lambda: bayeswf.run_workflow(workflow(FRAME.y)), r"workflow \(data.path\).*pandas.Series"),
        (lambda: bayeswf.run_workflow(workflow(FRAME, sed=1)), r"workflow \(sed\): Unknown key"),
        (lambda: bayeswf.run_workflow(workflow(FRAME[:0])), "<data>: The DataFrame has no rows"),
        (lambda: bayeswf.run_workflow(workflow(FRAME.assign(x=FRAME.x.shift()))), r"<data>, line 1 \(column x\)"),
        (lambda: bayeswf.compare(3), "must be a path, a Run"),
        (lambda: bayeswf.compare(np.zeros(5)), "<fit1>: this array has shape"),
        (lambda: bayeswf.compare(xr.DataTree()), "no log_likelihood group"),
        (lambda: bayeswf.predict_rows(FRAME, FRAME), "`run` must be a Run"),
        (lambda: bayeswf.verdict(None), "this is None"),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises(bayeswf.InputError, match=words):
        call()
