"""`bayeswf init` writes a workflow that suits the data and is valid as it stands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayeswf.cli import main
from bayeswf.core.results import Results
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.workflow.load import load_workflow

ROWS = 60
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, ROWS))
GROUPS = np.repeat(list("abcdef"), 10)
RESPONSES = {
    "normal": np.round(170 + 10 * NOISE),
    "lognormal": np.exp(1.5 * NOISE),
    "beta": RNG.beta(5, 5, ROWS),
    "poisson": RNG.binomial(20, 0.1, ROWS),
    "neg_binomial": RNG.negative_binomial(1, 0.2, ROWS),
    "bernoulli": NOISE > 0,
    "categorical": RNG.choice(["red", "green", "blue"], ROWS),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(columns, *options, response="y", out="d.yaml"):
    pd.DataFrame(columns).to_csv("d.csv", index=False)
    assert main(["init", "d.csv", "--response", response, *options]) == 0
    assert main(["validate", out]) == 0
    return load_workflow(Path(out), VOCABULARY)


@pytest.mark.parametrize("family", RESPONSES)
def test_the_family_suits_the_response(family):
    workflow = init({"y": RESPONSES[family], "x": X})
    assert [(model.formula, model.family) for model in workflow.models.values()] == [
        (("y ~ 1",), family),
        (("y ~ x",), family),
    ]


def test_only_columns_that_can_predict_are_used():
    columns = {
        "n": np.arange(ROWS),
        "patient_id": RNG.integers(1000, size=ROWS),
        "note": [f"remark {at}a" for at in range(ROWS)],
        "day": pd.date_range("2024-01-01", periods=ROWS),
        "x": np.where(np.arange(ROWS) == 3, np.nan, X),
        "x_in_inches": np.round(X / 2.54, 5),
        "y_doubled": 2 * NOISE,
        "same": 1,
        "sigma": X**2,
        "sparse": np.where(X > 0, NOISE**2, np.nan),
        "dirty": ["oops", *X[1:]],
        "acid": RNG.choice(["high", "low"], ROWS),
        "y": NOISE,
    }
    workflow = init(columns)
    assert workflow.models["regression"].formula == ("y ~ x + acid",)
    assert workflow.data.missing == "drop"
    assert "'patient_id': looks like an id" in Path("d.yaml").read_text()


def test_validate_names_the_columns_that_cost_rows(capsys):
    init({"y": NOISE, "x": np.where(np.arange(ROWS) == 3, np.nan, X), "z": X**2})
    assert "gaps in 'x'." in " ".join(capsys.readouterr().out.split())


def test_a_group_gives_the_three_poolings():
    workflow = init({"y": NOISE, "x": X, "altitude": np.repeat(X[:6], 10), "g": GROUPS}, "--group", "g")
    assert [(model.formula, model.group, model.pooling, model.varying) for model in workflow.models.values()] == [
        (("y ~ x",), "g", pooling, ()) for pooling in ("complete", "none", "partial")
    ]


def test_codes_and_trials_are_pointed_out():
    size, period = np.append(np.nan, np.arange(1, ROWS) % 17 + 20), np.arange(ROWS) % 4 + 1
    columns = {"y": RESPONSES["poisson"], "size": size, "period": period, "days": np.arange(ROWS) % 5, "x": X}
    init(columns)
    text = Path("d.yaml").read_text()
    assert "factor(period)" in text and text.count("factor(") == 1
    assert "y | trials(size) ~" in text
    init(columns | {"size": size - 20}, "--out", "exceeded.yaml", out="exceeded.yaml")
    assert "trials(" not in Path("exceeded.yaml").read_text()


def test_the_workflow_runs_as_it_is():
    init({"y": 2 * X + NOISE, "x": X})
    assert main(["run", "d.yaml", "--out", "run"]) == 0
    assert Results.model_validate_json(Path("run/results.json").read_text()).validation["loo"].best == "regression"


def test_odd_names_and_reading_options_are_written_out():
    columns = {"Höhe: #1": NOISE, 'a "b", [c]': X, "no": X**2, "null": GROUPS}
    options = ["--group", "null", "--categorical", "null", "--separator", ",", "--header", "1", "--out", "sub/w.yaml"]
    workflow = init(columns, *options, response="Höhe: #1", out="sub/w.yaml")
    model = workflow.models["hierarchical"]
    assert (model.formula, model.group) == (('`Höhe: #1` ~ `a "b", [c]` + no',), "null")
    assert (workflow.data.path, workflow.data.categorical, workflow.data.header) == ("../d.csv", ("null",), 1)


def test_an_existing_file_is_never_replaced(capsys):
    init({"y": NOISE})
    for out in ("d.yaml", "d.csv"):
        before = Path(out).read_bytes()
        assert main(["init", "d.csv", "--response", "y", "--out", out]) == 2
        assert "exists already" in capsys.readouterr().err
        assert Path(out).read_bytes() == before


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--response", "Y"], "Did you mean 'y'?"),
        (["--response", "same"], "same value in every row"),
        (["--response", "day"], "must be numbers or up to 10 labels"),
        (["--response", "y", "--group", "day"], "two or more groups"),
        (["--response", "y", "--decimal", "x"], "--decimal: 'decimal' cannot be 'x'"),
    ],
)
def test_bad_choices_write_nothing(options, said, capsys):
    pd.DataFrame({"y": NOISE, "same": 1, "day": pd.date_range("2024-01-01", periods=ROWS)}).to_csv("d.csv")
    assert main(["init", "d.csv", *options]) == 2
    assert said in capsys.readouterr().err
    assert not Path("d.yaml").exists()
