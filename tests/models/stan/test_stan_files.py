"""Programs and their data as files: includes, faults, data files, and what is reported."""

import json
import pickle
import sys

import numpy as np
import pytest
import yaml
from stan_programs import ROWS, X, Y, build, draws, grouped, line, workflow

import bayeswf
from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare


def refusal(folder, text, **keys):
    with pytest.raises(InputError) as caught:
        build(folder, text, **keys)
    return str(caught.value).replace(f"{folder}/", "")


def test_an_edit_to_an_include_changes_every_key_and_a_comment_none(tmp_path):
    def keys(included):
        (tmp_path / "priors.stan").write_text(included)
        model = build(tmp_path, line(priors='\n#include "priors.stan" // all of them\n'))
        return {model.fingerprint, model.density_on(ROWS).key}

    first = keys("a ~ normal(0, 2);")
    assert keys("/* wide ~ ;\n*/\r\na ~ normal(0, 2); // {") == first
    assert not keys("a ~ normal(0, 3);") & first


@pytest.mark.parametrize(
    ("included", "said"),
    [
        ("a ~ normal(0, 2);\n\nb ~ normal(0, wide);", "priors.stan, line 3: Stan cannot read `b ~ normal(0, wide);`"),
        ("real c\n\nb ~ normal(0, 1);", "priors.stan, line 1: Stan cannot read `real c`"),
        ("\n#include priors.stan", "priors.stan, line 2: priors.stan includes itself"),
        ("#include absent.stan", "priors.stan, line 1: absent.stan cannot be read"),
    ],
)
def test_a_fault_names_the_file_and_line_where_it_was_written(tmp_path, included, said):
    (tmp_path / "priors.stan").write_text(included)
    assert said in refusal(tmp_path, line(priors="\n#include priors.stan\n"))


@pytest.mark.parametrize(
    ("text", "inputs", "said"),
    [
        (line(data="real wide;"), {}, "m.stan, line 2: Nothing gives the data variable 'wide'"),
        (line(), {"xx": "x"}, "Did you mean 'x'?"),
        (line(), {"x": "log(t)"}, "line 2 (column t): The input 'x', which is log(t), is -inf"),
        (line(), {"x": ["x", "k"]}, "This gives a matrix"),
        (line(), {"x": "site"}, "holds labels"),
        (line(), {"x": "lag(y, 1)"}, "data.time"),
        (line(), {"N": 5}, "the count of the rows needs none"),
        (line(data="array[N] int m;"), {"m": "x"}, "must be a whole number"),
        (line(data="vector<upper=0>[N] m;"), {"m": "x"}, "m.stan, line 2: The program rejects its data"),
        (grouped(), {"J": 2, "g": "index(site)"}, "m.stan"),
        (line().replace("vector[N] log_lik", "vector[N + 1] log_lik"), {}, "line 10: log_lik has 13 elements"),
    ],
)
def test_bad_inputs_are_refused_with_their_place(tmp_path, text, inputs, said):
    assert said in refusal(tmp_path, text, spec={"inputs": inputs})


def test_what_a_program_lacks_is_named(tmp_path):
    assert "has no log_lik" in refusal(tmp_path, line().replace("log_lik", "ll"))
    assert "has no y_rep" in refusal(tmp_path, line().replace("y_rep", "y_sim"), checks="posterior_predictive")


def test_a_program_with_no_data_at_all_is_fitted(tmp_path):
    (tmp_path / "m.stan").write_text("parameters { real x; } model { x ~ normal(300, 2); }")
    (tmp_path / "w.yaml").write_text("models: {m: {stan: m.stan}}\nvalidation: none")
    summary = bayeswf.run_workflow(tmp_path / "w.yaml", out=tmp_path / "run").results.models["m"].parameters["x"]
    assert abs(summary.mean - 300) < 4.5 * summary.mcse
    assert list(bayeswf.load_run(tmp_path / "run").fits["m"].parameters()) == ["x"]


def test_a_function_that_stanli_lacks_is_named(tmp_path):
    text = line().replace("vector[N] y_rep;", "vector[N] y_rep;\narray[N] real other = skew_normal_rng(x, 1, 1);")
    assert "m.stan, line 12: stanli cannot work out other: unsupported function skew_normal_rng" in refusal(
        tmp_path, text, spec={"hypotheses": "other[1] > 0"}
    )


def test_without_stanli_one_line_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stanli", None)
    assert refusal(tmp_path, line()).endswith(
        "A stan: model needs stanli. In bayeswf's clone, run: pip install '.[stan]'"
    )


def test_what_is_computed_from_a_rows_inputs_is_reported_only_if_asked_for(tmp_path, capfd):
    text = line(priors='print("noise");').replace("vector[N] y_rep;", "vector[N] y_rep, mu = b * x; real half = a / 2;")
    assert list(draws(build(tmp_path, text)).parameters()) == ["a", "b", "s", "half"]
    values = draws(build(tmp_path, text, spec={"hypotheses": "mu[2] > 0"})).parameters()
    np.testing.assert_allclose(values["mu[2]"], values["b"] * X[1])
    assert not capfd.readouterr().out


def test_a_travelling_model_takes_only_the_columns_that_it_reads(tmp_path):
    model = build(tmp_path, grouped())
    arrived = pickle.loads(pickle.dumps(model.portable()))
    assert set(arrived.feed.table.columns) == {"y", "x", "site"}
    assert arrived.density_on(ROWS[2:]).key == model.density_on(ROWS[2:]).key


def test_a_data_file_must_hold_the_tables_response_and_cannot_be_split(tmp_path):
    (tmp_path / "d.json").write_text(json.dumps({"N": [12], "x": X.tolist(), "y": np.log(Y).tolist()}))
    spec = {"inputs": "d.json", "response": "log(y)"}
    assert build(tmp_path, line(), spec=spec).responses == ("y",)
    assert "do not hold y" in refusal(tmp_path, line(), spec=spec | {"response": "y"})
    assert "no column" in refusal(tmp_path, line(), spec={"inputs": "d.json"})
    assert "has fixed data" in refusal(tmp_path, line(), spec=spec, validation="kfold")


@pytest.mark.parametrize("inputs", ["d.json", {"N": 12, "x": X.tolist(), "y": Y.tolist()}])
def test_a_workflow_of_programs_with_their_own_data_needs_no_table(tmp_path, inputs):
    (tmp_path / "d.json").write_text(json.dumps({"N": 12, "x": X.tolist(), "y": Y.tolist()}))
    path = workflow(tmp_path, line(), spec={"inputs": inputs})
    content = yaml.safe_load(path.read_text())
    del content["data"]
    path.write_text(yaml.safe_dump(content))
    np.testing.assert_array_equal(prepare(path).study.models["m"].observed(ROWS)["y"], Y)
    path.write_text(yaml.safe_dump(content | {"models": content["models"] | {"f": {"formula": "y ~ 1"}}}))
    with pytest.raises(InputError, match="'data' is missing, and the model 'f' reads a table"):
        prepare(path)


def test_a_saved_run_predicts_without_the_programs_file(tmp_path):
    path = workflow(tmp_path, grouped(), validation="none", sampling={"chains": 2, "draws": 300, "warmup": 150})
    values = bayeswf.run_workflow(path, out=tmp_path / "run").fits["m"].parameters()
    (tmp_path / "m.stan").unlink()
    (tmp_path / "new.csv").write_text("x,site\n4,c\n4,elsewhere\n")
    prediction = bayeswf.predict_rows(tmp_path / "run", tmp_path / "new.csv")
    expected = (values["a"] + 4 * values["b"] + values["u[3]"]).mean()
    assert prediction.table["expected"][0] == pytest.approx(expected)
    assert [finding.code for finding in prediction.findings if finding.severity == "note"] == ["new-level"]
