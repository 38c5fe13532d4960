"""Parquet's own types give what the same table gives as CSV, and declare no order that nobody chose."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from bayeswf.core.errors import InputError, Place
from bayeswf.run.runner import prepare
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import append_rows, read_table

Y = [1.2, 0.4, 2.2, 1.9, 0.7, 1.1]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(formula, path="d.parquet", **keys):
    text = {"data": path, "models": {"m": {"formula": formula, **keys}}, "validation": "none"}
    Path("w.yaml").write_text(yaml.safe_dump(text))
    return prepare(Path("w.yaml")).study


def ranks():
    found = study("y ~ 1", family="ordered_logistic")
    return found.models["m"].observed(found.rows)["y"].tolist()


def read(path):
    return read_table(DataSpec(path=path), Path(), Place("w.yaml"))


def rows_that_meet(comparison, path):
    found = study(f"y ~ 0 + I({comparison})", path, priors={"b": "normal(1000, 0.001)", "sigma": "half_normal(1)"})
    draws = found.models["m"].prior(found.rows, 2, np.random.default_rng(0))
    return (draws.simulate(found.rows, np.random.default_rng(0))["y"][:, 0] > 500).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(["mid", "low", "high"]).dictionary_encode(),
        pa.array(["2", "3", "1"]).dictionary_encode(),
        pa.array(pd.Categorical(["low", "Mild", "high"])),
        pa.array(pd.Categorical(["2", "10", "1"])),
        pa.array(pd.Categorical(["low", "high", "low"], ["high", "low", "mid"])),
    ],
)
def test_an_order_that_a_program_gives_unasked_does_not_rank_an_ordinal_response(labels):
    pq.write_table(pa.table({"y": labels}), "d.parquet")
    with pytest.raises(InputError, match=r"order of the labels in 'y' .* is not known"):
        ranks()


def test_a_chosen_order_ranks_an_ordinal_response_even_in_a_file_that_is_sorted_by_it():
    labels = ["low", "mid", "high"]
    pd.DataFrame({"y": pd.Categorical(labels, labels)}).to_parquet("d.parquet")
    assert ranks() == [0, 1, 2]
    pq.write_table(pa.table({"y": pa.array(pd.Categorical(labels, labels, ordered=True))}), "d.parquet")
    assert ranks() == [0, 1, 2]


def test_a_factor_of_numbers_keeps_the_cutpoint_of_a_level_that_no_row_has():
    pd.DataFrame({"y": pd.Categorical(["4", "1", "2"], list("12345"))}).to_parquet("d.parquet")
    assert ranks() == [3, 0, 1]


@pytest.mark.parametrize("registered", [True, False])
def test_a_period_is_the_date_on_which_it_starts(registered):
    frame = pd.DataFrame({"y": Y[:3], "month": pd.PeriodIndex(["1970-02", "1971-01", None], freq="M")})
    frame.to_csv("d.csv", index=False)
    frame.to_parquet("d.parquet")
    period = pq.read_schema("d.parquet").field("month").type
    if not registered:
        pa.unregister_extension_type("pandas.period")
    try:
        table = append_rows(read("d.parquet"), DataSpec(path="d.parquet"), Path("d.csv"), ["month"])
    finally:
        if not registered:
            pa.register_extension_type(period)
    np.testing.assert_array_equal(table.numbers("month"), [31, 365, np.nan] * 2)


@pytest.mark.parametrize("path", ["d.csv", "d.parquet"])
@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ([datetime.time(9, 30), datetime.time(10)], "09:30:00"),
        ([True, False], "TRUE"),
        (pd.to_timedelta([7, 1], unit="D").tolist(), "7 days"),
        (["1.10", "1.1"], "1.10"),
    ],
)
def test_a_label_in_a_formula_picks_the_same_rows_in_either_format(cells, label, path):
    frame = pd.DataFrame({"y": Y, "g": cells * 3})
    frame.to_csv("d.csv", index=False)
    frame.to_parquet("d.parquet")
    assert rows_that_meet(f'g == "{label}"', path) == [True, False] * 3


def test_a_number_does_not_pick_two_labels_that_spell_it():
    pd.DataFrame({"y": Y, "plot": ["1.1", "1.10", "2"] * 2}).to_parquet("d.parquet")
    with pytest.raises(InputError, match=r"could be the label '1.1' or '1.10'"):
        study("y ~ I(plot == 1.10)")
    assert rows_that_meet("plot == 2", "d.parquet") == [False, False, True] * 2


def test_a_test_of_membership_is_not_taken_for_nesting():
    pd.DataFrame({"y": Y, "g": list("abcabc")}).to_parquet("d.parquet")
    with pytest.raises(InputError, match="Join comparisons with or"):
        study('y ~ I(g %in% c("a", "b"))')
    assert rows_that_meet('g == "a" or g == "b"', "d.parquet") == [True, True, False] * 2
