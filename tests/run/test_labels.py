"""Labels and typed columns mean what their authors meant, in whichever format they come."""

import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from click.testing import CliRunner
from paths import FIXTURES

import bayeswf
from bayeswf.cli import explain
from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Column
from bayeswf.report import predictions
from bayeswf.run.runner import prepare
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables import files
from bayeswf.workflow.tables.data import as_frame, read_table

FORMAT_1 = FIXTURES / "format-1-labels"
Y = [1.2, 0.4, 2.2, 1.9, 0.7, 1.1]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, path):
    if isinstance(content, str):
        Path(path).write_text(content)
    elif path.endswith(".parquet"):
        pd.DataFrame(content).to_parquet(path)
    elif path.endswith(".xlsx"):
        pd.DataFrame(content).to_excel(path, index=False)
    else:
        pd.DataFrame(content).to_csv(path, index=False)
    return path


def read(content, path="d.csv", **options):
    return read_table(DataSpec(path=save(content, path), **options), Path(), Place("w.yaml"))


def workflow(content, model, path="d.csv", data=None, **keys):
    models = {"m": {"formula": model} if isinstance(model, str) else model}
    text = {"data": {"path": save(content, path), **(data or {})}, "models": models, "validation": "none", **keys}
    return Path(save(yaml.safe_dump(text), "w.yaml"))


def parameters(*arguments, **keys):
    study = prepare(workflow(*arguments, **keys)).study
    return list(study.models["m"].prior(study.rows, 2, np.random.default_rng(0)).parameters())


def said(*arguments, **keys):
    return [each.message for each in prepare(workflow(*arguments, **keys)).findings if each.code == "levels"]


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "Yes"],
        ["a", "A", "ab", "aB", "B"],
        ["_x", "-x", "<5", ">5", "10-20", "5-10", "a b", "a_b", "a-b", "a.b", "a10", "a2", "ab"],
        ["Ängel", "ete", "été", "ète", "Etna", "Øst", "zoo"],
        ["-1", "2", "10"],
    ],
)
def test_labels_sort_as_icu_sorts_them_and_numbers_by_value(labels):
    shuffled = np.random.default_rng(0).permutation(labels * 2)
    levels, codes = Column(text=shuffled).factor
    assert levels.tolist() == labels
    assert (levels[codes] == shuffled).all()


def test_a_declared_order_gives_the_success_and_the_reference():
    cells = {"y": ["cured", "relapsed"] * 3, "arm": ["Drug", "placebo", "control"] * 2}
    model, levels = {"formula": "y ~ arm", "family": "bernoulli"}, {"y": ["relapsed", "cured"]}
    levels["arm"] = ["unused", "placebo", "control", "Drug"]
    assert said(cells, model) == [
        "The success of y is 'relapsed', against 'cured'.",
        "The reference of arm is 'control'.",
    ]
    declared = ["The success of y is 'cured', against 'relapsed'.", "The reference of arm is 'placebo'."]
    assert said(cells, model, data={"levels": levels}) == declared
    assert said({name: pd.Categorical(cells[name], levels[name]) for name in cells}, model, "d.parquet") == declared
    printed = CliRunner().invoke(explain.command, ["w.yaml"]).output
    assert all(f"# {sentence}" in printed for sentence in declared)


def test_the_reference_of_a_factor_that_only_varies_by_group_is_named():
    cells = {"y": Y, "g": list("aabbcc"), "arm": ["low", "Mid"] * 3}
    assert said(cells, "y ~ (arm || g)") == ["The reference of arm is 'low'."]


def test_another_order_is_another_fit():
    cells = {"y": Y, "g": list("ababab")}
    studies = [prepare(workflow(cells, "y ~ g", data={"levels": {"g": list(order)}})).study for order in ("ab", "ba")]
    assert studies[0].models["m"].fingerprint != studies[1].models["m"].fingerprint


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ({"g": ["low", "high"]}, r"line 3 \(column g\): 'hgih' is not among.*\nDid you mean 'high'"),
        ({"G": ["low", "high"]}, r"data.levels\): d.csv has no column 'G'"),
        ({"g": ["low", "low"]}, "listed twice"),
        ({"g": "low, high"}, "two or more labels"),
    ],
)
def test_levels_that_do_not_fit_are_refused(levels, cause):
    with pytest.raises(InputError, match=cause):
        prepare(workflow({"y": Y, "g": ["low", "hgih"] * 3}, "y ~ g", data={"levels": levels}))


def test_declared_levels_match_values_however_a_format_spells_them():
    levels = {"wet": ("TRUE", "FALSE"), "dose": ("2", "1"), "region": ("NA", "EU")}
    cells = {"wet": [True, False, None], "dose": [1.0, 2.0, None], "region": ["NA", "EU", "null"]}
    for path in ("d.csv", "d.parquet", "d.xlsx"):
        table = read(cells, path, levels=levels)
        found = [table.column(name).labels.tolist() for name in cells]
        assert found == [["TRUE", "FALSE", ""], ["1", "2", ""], ["NA", "EU", ""]]


def test_an_ordinal_response_keeps_a_cutpoint_for_a_level_that_no_row_has():
    cells, model = {"y": ["high", "low"] * 3}, {"formula": "y ~ 1", "family": "cumulative"}
    assert parameters(cells, model, data={"levels": {"y": ["low", "mid", "high"]}}) == ["cutpoint[1]", "cutpoint[2]"]
    study = prepare(Path("w.yaml")).study
    assert study.models["m"].observed(study.rows)["y"].tolist() == [2, 0] * 3
    for content, path in (cells, "d.csv"), (pd.DataFrame(cells, dtype="category"), "d.parquet"):
        with pytest.raises(InputError, match=r"order of the labels in 'y' .* is not known.\n.*data.levels"):
            prepare(workflow(content, model, path))


def test_a_categorical_response_has_only_the_levels_that_some_row_has():
    data, model = {"levels": {"y": list("zcba")}}, {"formula": "y ~ 1", "family": "categorical"}
    run = bayeswf.run_workflow(workflow({"y": list("aaaaaaaaaacb")}, model, data=data))
    assert list(run.results.models["m"].parameters) == ["mub_Intercept", "mua_Intercept"]
    row = bayeswf.predict_rows(run, save("x\n1\n", "new.csv")).table.iloc[0]
    assert row["predicted"] == "a"
    assert row["P(a)"] > 0.6 > 0.2 > row["P(c)"]


@pytest.mark.parametrize("path", ["d.csv", "d.parquet", "d.xlsx"])
@pytest.mark.parametrize("plots", [["1.1", "1.10", "1.2"], ["007", "010", "011"], ["1.10", "1.20", "1.25"]])
def test_numbers_that_serve_as_labels_keep_their_spelling(plots, path):
    names = parameters({"y": Y, "plot": plots * 2}, "y ~ (1 | plot)", path)
    assert [name for name in names if name.startswith("r_")] == [f"r_plot_Intercept[{plot}]" for plot in plots]


def test_numbers_that_serve_as_numbers_have_no_spelling():
    cells = {"y": Y, "x": ["1.1", "1.10", "2", "2.0", "3", "3.00"]}
    assert parameters(cells, "y ~ x") == ["Intercept", "b_x", "sigma"]
    assert len(parameters(cells, "y ~ 0 + factor(x)")) == 4 + 1
    with pytest.raises(InputError, match=r"line 3 \(column x\): '1.10' and '1.1' are two labels and one number"):
        parameters(cells, "y ~ I(x) + (1 | x)")
    assert read({"id": ["1.1", "1.10"]}, id=("id",)).column("id").labels.tolist() == ["1.1", "1.10"]


def test_a_level_is_picked_by_its_spelling_or_by_a_number_that_has_one():
    def picked(plots, expression):
        lines = f"a[plot] ~ normal(0, 1)\ny ~ normal(a[plot], 1)\nd = {expression}"
        study = prepare(workflow({"y": Y, "plot": plots * 3}, {"model": lines})).study
        values = study.models["m"].prior(study.rows, 1, np.random.default_rng(0)).parameters()
        return next(name for name in values if values[name] == values["d"])

    assert picked(["007", "010"], "a[10]") == picked(["007", "010"], 'a["10"]') == "a[010]"
    assert picked(["1.1", "1.10"], 'a["1.10"]') == "a[1.10]"
    with pytest.raises(InputError, match=r"could be the label '1\.1' or '1\.10'"):
        picked(["1.1", "1.10"], "a[1.10]")


@pytest.mark.parametrize(
    ("term", "old", "new", "levels"),
    [
        ("factor(g)", ["TRUE", "FALSE"], ["true", "FALSE"], ["1", "0"]),
        ("(1 | g)", ["TRUE", "FALSE"], ["True", "unsure"], ["1", "unsure"]),
        ("(1 | g)", ["1.1", "1.2"], ["1.10", "1.2"], ["1.10", "1.2"]),
        ("(1 | g)", ["1.1", "1.10"], ["1.10", "1.1"], ["1.10", "1.1"]),
        ("(1 | g)", ["007", "308"], ["7", "308.0", "009"], ["007", "308", "009"]),
        ("(1 | g)", ["7", "308"], ["308.0", "2b"], ["308", "2b"]),
        ("factor(g)", ["0.5", "1"], ["0.50", "1.00"], ["0.5", "1"]),
        ("factor(g)", ["1.1", "1.2"], ["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_which_new_cells_are_known_levels(term, old, new, levels):
    save({"y": Y[: len(new)], "g": new}, "new.csv")
    study = prepare(workflow({"y": Y, "g": old * 3}, f"y ~ {term}", validation={"holdout": {"path": "new.csv"}})).study
    assert study.table.column("g").labels[6:].tolist() == levels


def test_a_numbered_level_can_be_picked_once_a_test_file_brings_a_named_one():
    save({"y": [1], "g": ["extra"]}, "new.csv")
    model = {"model": "a[g] ~ normal(0, 1)\ny ~ normal(a[g], 1)\nd = a[2]"}
    assert "d" in parameters({"y": Y, "g": [1, 2] * 3}, model, validation={"holdout": {"path": "new.csv"}})


def test_groups_pair_with_a_baseline_however_their_numbers_are_spelt():
    def groups(plots):
        path = workflow({"y": Y, "g": plots * 2}, "y ~ 1", validation={"lgo": {"group": "g"}})
        return bayeswf.run_workflow(path).results.validation["lgo"].labels

    assert groups(["007", "010", "011"]) == groups([7, 10, 11])


def test_parquet_types_tell_a_factor_from_a_slope():
    codes = [1, 2, 3] * 2
    for g in pd.Categorical(codes), list(map(str, codes)):
        assert parameters({"y": Y, "g": g}, "y ~ g", "d.parquet") == ["Intercept", "b_g[2]", "b_g[3]", "sigma"]
    assert parameters({"y": Y, "g": list(map(str, codes))}, "y ~ I(g)", "d.parquet")[1] == "b_I(g)"
    assert parameters({"y": list(map(str, Y)), "x": list(map(str, Y[::-1]))}, "y ~ x", "d.parquet")[1] == "b_x"


def test_a_polars_categorical_lists_its_labels_as_it_met_them_and_declares_no_order():
    labels = pa.array(["yes", "no"]).dictionary_encode()
    field = pa.field("g", labels.type, metadata={"_PL_CATEGORICAL2": "0;0;u32;"})
    pq.write_table(pa.table([labels], schema=pa.schema([field])), "d.parquet")
    assert read_table(DataSpec(path="d.parquet"), Path(), Place("w.yaml")).column("g").present == ("no", "yes")


def test_a_duration_is_a_number_of_days():
    spans = pd.Series([datetime.timedelta(hours=hours) for hours in (36, 6, -3)] + [None], dtype="timedelta64[us]")
    tables = [read({"t": spans.dt.as_unit(unit)}, "d.parquet") for unit in ("s", "ms", "us", "ns")]
    tables += [read({"row": range(4), "t": spans}), read("t\n36:00:00\n6:00:00\n-3:00:00\nNA\n")]
    with pd.ExcelWriter("d.xlsx", engine="openpyxl") as book:
        sheet = book.book.create_sheet()
        for row, span in enumerate(["t", *(each.to_pytimedelta() for each in spans[:3]), None]):
            sheet.append([span, f"r{row}"])
    tables.append(read_table(DataSpec(path="d.xlsx"), Path(), Place("w.yaml")))
    for table in tables:
        np.testing.assert_array_equal(table.numbers("t"), [1.5, 0.25, -0.125, np.nan])
    for labels in ["14 days", "7 days"], ["09:00:00", "17:30:00"]:
        assert list(read({"t": labels}).column("t").present) == labels


def test_python_models_get_the_order_as_a_categorical():
    frame = as_frame(read({"y": ["no", "Yes"], "g": ["a", "b"]}))
    assert pd.factorize(frame["y"], sort=True)[0].tolist() == [0, 1]
    assert frame["g"].dtype == "str"


def test_a_label_that_only_another_column_holds_is_in_no_row():
    cells = {"y": Y, "home": ["ash", "elm"] * 3, "away": ["elm", "oak"] * 3, "unused": ["fir"] * 6}
    assert "b_" in parameters(cells, 'y ~ I((home == "ash") - (away == "ash"))')[1]
    with pytest.raises(InputError, match="has no label 'fir'"):
        parameters(cells, 'y ~ I((home == "fir") - (away == "fir"))')


@pytest.mark.parametrize(
    ("above", "table"),
    [
        ("Greenhouse trial\n", "light,height\n1,2.5\n2,3.5\n3,4\n"),
        ("Trial, spring\n", "light;height\n1;2,5\n2;3,5\n3;4\n"),
        ("height,in cm\nlight,in lux\n2024,1\n\n", "light,height\n1,2.5\n2,3.5\n3,4\n"),
        ("# a note\n" * 50, '"light"\t"height"\n1\t2.5\n2\t3.5\n3\t4\n'),
    ],
)
def test_lines_above_the_header_are_passed_over(above, table):
    read = prepare(workflow(above + table, "height ~ light")).study.table
    assert as_frame(read).to_dict("list") == {"light": [1, 2, 3], "height": [2.5, 3.5, 4]}
    assert read.lines[0] == above.count("\n") + 2


@pytest.mark.parametrize("content", ["1,2\nx,y\n3,4\n5,7\n", "Two trials\n\nx,y\n1,2\n2,4\n\nx,y\n3,4\n5,7\n"])
def test_rows_of_data_are_never_taken_for_a_title(content):
    with pytest.raises(InputError, match="line 1"):
        prepare(workflow(content, "y ~ x"))


def test_compressed_text(monkeypatch):
    def unpacked(content, path="d.csv.gz"):
        Path(path).write_bytes(content)
        return as_frame(read_table(DataSpec(path=path), Path(), Place("w.yaml"))).to_dict("list")

    packed = gzip.compress("\ufeffx\ty\r\n1\t2\r\n".encode())
    assert unpacked(packed) == unpacked(packed, "D.TSV.GZ") == {"x": [1], "y": [2]}
    with pytest.raises(InputError, match="cannot be read"):
        unpacked(packed[:-9])
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 5)
    with pytest.raises(InputError, match="at most 5 bytes"):
        unpacked(packed)


def test_control_characters_are_spelt_out_and_other_text_is_kept():
    label = "a\x1b[2J\x07\x9b\u202e\r\n\u200cé"
    frame = pd.DataFrame({label: [label]})
    assert "".join(predictions.as_csv([frame])) == "a\\x1b[2J\\x07\\x9b\\u202e\\r\\n\u200cé\r\n" * 2
    text = "".join(predictions.as_json({}, [], [frame]))
    assert json.loads(text)["rows"] == [{label: label}]
    assert not set(text) & set("\x1b\x07\x9b\u202e\r")


def test_a_run_of_format_1_keeps_the_levels_that_it_was_fitted_with():
    predicted = bayeswf.predict_rows(FORMAT_1 / "run", FORMAT_1 / "new.csv").table
    pd.testing.assert_frame_equal(predicted, pd.read_csv(FORMAT_1 / "predicted.csv"), check_dtype=False)
    run = bayeswf.load_run(FORMAT_1 / "run")
    means = {name: summary.mean for name, summary in run.results.models["m"].parameters.items()}
    assert {"b_arm[control]", "b_site[east]", "b_dose"} <= means.keys()
    assert {name: draws.mean() for name, draws in run.fits["m"].parameters().items()} == pytest.approx(means)
    assert run.study.models["m"].categories == {"healed": ("Yes", "no")}
    assert "b_arm[control]" in bayeswf.write_report(run, "report.html").read_text()


def test_a_run_of_format_1_refuses_a_duration_because_it_knows_no_unit():
    new = pd.read_csv(FORMAT_1 / "new.csv").assign(dose=pd.Timedelta(days=1))
    with pytest.raises(InputError, match=r"\(column dose\): This is a duration"):
        bayeswf.predict_rows(FORMAT_1 / "run", save(new, "new.parquet"))
