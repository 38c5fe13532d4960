"""`show`, and the short output that points to it."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from records import GOOD, HEALTHY, POOR, model, results, summary
from rich.console import Console

from bayeswf import InputError, load_draws, load_results, show_tables
from bayeswf.cli import main
from bayeswf.core.results import Hypothesis, ModelResult
from bayeswf.report import brief, tables, terminal

SAVED = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*/run"))
FORMULA = "=SUM(A1)|<b>\\bye"


def fitted(groups=30, **fields):
    parameters = {"Intercept": summary(1 / 3)} | {f"b_f[{level}]": summary(level) for level in range(9)}
    parameters |= {f"r_g[{level}]": summary(level) for level in range(groups)}
    return ModelResult(parameters=parameters, group_effects=("r_g",), **{"health": HEALTHY} | fields)


def three(**models):
    return results({"a": GOOD, "b": POOR, "c": POOR - 1}, models={name: fitted() for name in "abc"} | models)


def printed(run):
    return terminal.render(brief.sections(run), Console(file=io.StringIO(), width=80))


def test_a_run_prints_the_best_models_coefficients_and_points_to_the_rest():
    text = printed(three(c=fitted(hypotheses={"b_x > 0": Hypothesis(probability=0.25, mcse=0.01)})))
    assert re.findall("Posterior of (.*)", text) == ["a"]
    assert text.count("b_f[") == 9 and text.count("r_g[") == 2
    assert "b_x > 0" in text and "bayeswf show" in text and "3 models fitted reliably" in text
    assert len(text.splitlines()) <= 70


def test_an_unreliable_fit_is_never_left_out_of_the_short_output():
    text = printed(three(c=fitted(health=HEALTHY.model_copy(update={"faults": ("R-hat",)}))))
    assert "UNRELIABLE" in text and "fitted reliably" not in text


@pytest.mark.parametrize("form", ["csv", "json", "markdown", "latex"])
def test_no_row_is_left_out(form):
    text = show_tables(three(a=fitted(1500)), "parameters", models="a", format=form)
    assert len(re.findall(r"r\\?_g", text)) == 1500


def test_patterns_and_unrounded_numbers():
    text = show_tables(three(), models=["b"], parameters=["Int*", "b_f[3]", "r_g"], format="csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["parameter"] for row in rows] == ["Intercept", "b_f[3]", *(f"r_g[{at}]" for at in range(30))]
    assert (rows[0]["model"], float(rows[0]["mean"])) == ("b", 1 / 3)


def test_one_models_difference_stays_that_from_the_best():
    (row,) = json.loads(show_tables(three(), "comparison", models="b", format="json"))["comparison"]
    assert row["elpd_diff"] == pytest.approx((POOR - GOOD).sum())


def test_names_stay_text():
    run = results({FORMULA: GOOD}, models={FORMULA: model(**{FORMULA: 1})})
    row = next(csv.DictReader(io.StringIO(show_tables(run, format="csv"))))
    assert row["model"] == row["parameter"] == f"'{FORMULA}"
    assert json.loads(show_tables(run, format="json"))["parameters"][0]["parameter"] == FORMULA
    assert "\\bye" not in show_tables(run, format="latex")
    page = MarkdownIt("commonmark").enable("table").render(show_tables(run, format="markdown"))
    assert ">=SUM(A1)|&lt;b&gt;\\bye</td>" in page


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.parent.name)
def test_a_saved_run_of_any_format_gives_any_interval(folder):
    shown = json.loads(show_tables(folder, list(tables.TABLES), interval=0.95, format="json"))
    assert len(shown["parameters"]) == sum(len(each.parameters) for each in load_results(folder).models.values())
    row = shown["parameters"][0]
    draws = load_draws(folder, row["model"]).posterior[row["parameter"]]
    assert [row["q2.5"], row["q97.5"]] == pytest.approx(np.quantile(draws, [0.025, 0.975]), rel=1e-5)


def test_the_command(capsys):
    assert main(["show", str(SAVED[0]), "--interval", "0.5"]) == 0
    assert re.search(r"median +25% +75%.*Verdict", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tables": "parameter"}, "no table 'parameter'"),
        ({"tables": "metrics"}, "nothing in the table 'metrics'"),
        ({"tables": ["fits", "comparison"], "format": "csv"}, "holds one table"),
        ({"models": "d"}, "no model 'd'"),
        ({"parameters": "^b_"}, "stands for any text"),
        ({"interval": 95}, "write 0.95"),
        ({"interval": 0.95}, "no draws"),
        ({"format": "tex"}, "latex"),
    ],
)
def test_what_cannot_be_shown_is_explained(options, said):
    with pytest.raises(InputError, match=said):
        show_tables(three(), **options)
