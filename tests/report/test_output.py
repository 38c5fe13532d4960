"""The terminal, Markdown, JUnit and JSON forms of hand-made results."""

import io
import json
import math
import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from records import GOOD, HEALTHY, POOR, model, results, score, summary
from rich.console import Console

from bayeswf import InputError, exit_status, load_results, verdict
from bayeswf.core.results import Band, Check, Evidence, Finding, Hypothesis, ModelResult, Results, Trouble, Validation
from bayeswf.core.text import fixed, probability
from bayeswf.evaluate.gate import judge
from bayeswf.report import document, junit, markdown, terminal
from bayeswf.report.sections import Section, TextTable
from bayeswf.store.results_file import to_json

NASTY = "[red]<b>a|b</b> *c* _d_ `e` [f](http://g) &amp; @h $i$ \\ \x1b[2J\x00\n# j"


def shown(sections, width=80):
    return terminal.render(sections, Console(file=io.StringIO(), width=width))


def full(name="best"):
    """Results with every kind of section."""
    parameters = {"Intercept": summary(251.4051, 6.83), "tiny": summary(0.000123456, 0.0000234)}
    parameters |= {f"r_g[{level}]": summary(level - 10.0) for level in range(30)} | {name: summary(1)}
    check = Check(passed=False, summary=name, header=("statistic", "p"), table=((name, 0.01234), ("sd", None)))
    hypotheses = {name: Hypothesis(probability=1, mcse=0)}
    fitted = ModelResult(parameters=parameters, health=HEALTHY, checks={"sbc": check}, hypotheses=hypotheses)
    fitted = fitted.model_copy(update={"group_effects": ("r_g",)})
    bands = (
        Band(name="good", upper=0.7, count=119, min_ess=812, count_after=120),
        Band(name="bad", upper=1, count=0, min_ess=math.nan, count_after=0),
        Band(name="very bad", upper=math.inf, count=1, min_ess=9, count_after=0),
    )
    troubles = (Trouble(unit=3, label=name, k_before=1.31, k_after=0.2, repair="moment matching"),)
    finding = Finding(code="example", severity="warning", model=name, message=name, advice="Look.")
    scores = {name: score(GOOD, bands=bands, troubles=troubles), "poor": POOR}
    run = results(scores, models={name: fitted}, findings=(finding,))
    return judge(run, results({name: GOOD + 1, "poor": POOR}))


def test_the_terminal_shows_everything_in_order_within_80_columns():
    text = shown(document.sections(full()))
    titles = re.findall(r"^(.+)\n━+$", text, re.MULTILINE)
    assert titles == [
        *(
            "Gate",
            "Fits of y to 120 rows",
            "Posterior of best",
            "Leave-one-out cross-validation (loo)",
            "Pareto k (loo)",
        ),
        *("Checks", "Findings", "Verdict"),
    ]
    assert max(map(len, text.splitlines())) <= 80
    words = " ".join(text.split())
    assert "Intercept 251.4 6.8 240.2 262.6 1.00 2400" in words
    assert "tiny 0.000123 0.000023" in words
    assert re.search(r"r_g\[0\] -10.0 .* \.\.\. 28 more between 1.00 2400 r_g\[29\] 19.0", words)
    assert "very bad, over 1 1 0.8% 9 0" in words
    assert "best best 1.31 0.20 moment matching" in words
    assert "they are not model probabilities" in words
    assert "Next: Look." in words


@pytest.mark.parametrize("width", [40, 60, 80])
def test_no_number_is_cut_from_a_wide_table(width):
    numbers = [f"-{at}23456.789" for at in range(1, 10)]
    text = shown([Section("checks", "", [TextTable(["name", *"abcdefghi"], [["n" * 70, *numbers]])])], width)
    assert all(number in text for number in numbers)
    assert max(map(len, text.splitlines())) <= width


@pytest.mark.parametrize("status", ["", "confounded"])
def test_the_fake_data_table_is_one_block_at_80_columns(status):
    header = "parameter", "truth", "q5", "q95", "cover", "z", "contraction", ""
    table = (
        ("Intercept", 245.1234, 243.1234, 273.1234, "90%", "+0.0", "0.99", ""),
        ("cor_Subject_Intercept_Days", 0.011912, -0.50312, 0.22312, "100%", "-0.2", "0.77", status),
    )
    blocks = list(document.check_blocks(None, "c", Check(passed=True, summary="", header=header, table=table)))
    lines = shown([Section("checks", "", blocks)]).splitlines()
    assert lines[-1].split() == f"cor_Subject_Intercept_Days 0.0119 -0.503 0.223 100% -0.2 0.77 {status}".split()
    assert max(map(len, lines)) <= 80
    assert blocks[1].words == ([0, 7] if status else [0])


@pytest.mark.parametrize("length", [14, 22, 30])
def test_the_fits_table_is_one_block_at_80_columns(length):
    figures = HEALTHY.figures | {"divergent": "900"}
    fitted = ModelResult(health=HEALTHY.model_copy(update={"figures": figures, "max_rhat": 1.5, "faults": ("R-hat",)}))
    lines = shown(document.sections(Results(rows=9, models={"m" * length: fitted}))[:1]).splitlines()
    (row,) = (line.split() for line in lines if line.startswith("mm"))
    assert (len(row), row[0], row[-1]) == (8, "m" * length, "UNRELIABLE")
    assert max(map(len, lines)) <= 80


def test_a_checks_numbers_show_no_false_digits():
    table = (("a", 0.006, 251.405, "90%"), ("b", 0.0, 0.012345, "100%"), ("c", None, math.nan, "80%"))
    _, grid = document.check_blocks(None, "c", Check(passed=True, summary="", header=tuple("wxyz"), table=table))
    assert grid.rows == [("a", "0.006", "251", "90%"), ("b", "0.000", "0.0123", "100%"), ("c", "-", "-", "80%")]
    assert grid.words == [0]


def test_names_stay_text():
    run, spelt = full(NASTY), NASTY.replace("\x1b", "\\x1b").replace("\x00", "\\x00").replace("\n", "\\n")
    text = shown(document.sections(run), 110)
    assert f"Posterior of {spelt}" in text
    assert not re.search("[\x00\x1b]", text)

    page = MarkdownIt("commonmark").enable("table").render(markdown.render(document.sections(run)))
    layout = {"h3", "p", "ul", "li", "strong", "br", "sub", "details", "summary", "table", "thead", "tbody", "tr", "th"}
    assert set(re.findall(r"<(\w+)", page)) == layout | {"td"}
    assert spelt in [unescape(cell.replace("<!-- -->", "")) for cell in re.findall("<td.*?>(.*)</td>", page)]

    assert spelt in [case.get("name") for case in ElementTree.fromstring(junit.render(run).encode()).iter("testcase")]


def test_markdown_puts_the_gate_and_the_verdict_first():
    assert re.findall("^### (.*)", markdown.render(document.sections(full())), re.MULTILINE)[:2] == ["Gate", "Verdict"]


def with_check(passed, required):
    return results({"m": GOOD}, checks={"model_recovery": Check(passed=passed, required=required, summary="So.")})


UNHEALTHY = ModelResult(health=HEALTHY.model_copy(update={"faults": ("R-hat",)}))


def by_evidence(log_bf):
    entries = {
        "a": Evidence(log_marginal_likelihood=-9, mcse=0.01, log_bf=0, reliable=True),
        "b": Evidence(log_marginal_likelihood=-9 + log_bf, mcse=0.01, log_bf=log_bf, reliable=True),
    }
    validation = Validation(unit="data", n=1, best="a", trusted=True, models=entries)
    return Results(rows=9, models={"a": model(), "b": model()}, validation={"bayes_factor": validation})


@pytest.mark.parametrize(
    ("run", "status", "words"),
    [
        (results({"a": GOOD, "b": POOR}), 0, "By loo, a predicts best, ahead of b by"),
        (results({"a": GOOD, "b": GOOD - 0.01, "c": POOR}), 0, "cannot tell a from b.*but c is clearly worse"),
        (results({"a": GOOD, "b": GOOD + np.resize([1, -1.1], len(GOOD))}), 0, "cannot tell a from b"),
        (results({"a": GOOD, "b": score(POOR, reliable=False, doubt=1)}), 0, "a predicts best"),
        (results({"a": GOOD, "b": score(POOR, reliable=False, doubt=99)}), 3, "cannot tell.*for b are unreliable"),
        (by_evidence(-math.log(20)), 0, "favour a, by a Bayes factor of 20 over b"),
        (by_evidence(-math.log(1.27)), 0, "cannot tell a from b.*only 1.27"),
        (by_evidence(-2000), 0, r"10\^869"),
        (Results(rows=9, models={"m": model()}), 0, "1 model fitted reliably"),
        (Results(rows=9, models={"m": model(), "n": UNHEALTHY}), 3, "cannot tell.*for n"),
        (Results(rows=9, models={"m": ModelResult()}), 3, "cannot tell.*for m"),
        (with_check(False, required=False), 0, "no rival"),
        (with_check(False, required=True), 1, "the required check model_recovery FAILED"),
        (
            judge(results({"m": score(POOR, reliable=False)}), results({"m": GOOD}, models={"m": model("")})),
            1,
            "FAILED",
        ),
    ],
)
def test_verdict_status_and_junit_agree(run, status, words):
    assert exit_status(run) == status
    assert re.search(words, verdict(run))
    assert shown(document.sections(run)).split()[-3:] == verdict(run).split()[-3:]
    root = ElementTree.fromstring(junit.render(run).encode())
    assert int(root.get("failures")) == len(list(root.iter("failure")))
    assert bool(int(root.get("failures"))) == bool(status)


def test_rounding():
    assert [fixed(-0.004), fixed(123456.7, -2), fixed(math.nan), fixed(1.234e-9, 11)] == [
        "0.0",
        "123500",
        "-",
        "1.23e-09",
    ]
    assert [probability(value) for value in (0, 0.5, 0.999, math.nan)] == ["<0.01", "0.50", ">0.99", "-"]


def test_json_is_strict_and_loses_nothing(tmp_path):
    run = full(NASTY).model_copy(update={"checks": {"c": Check(passed=True, summary="", figure={"z": math.inf})}})
    text = to_json(run)
    assert json.loads(text, parse_constant=pytest.fail)["validation"]["loo"]["models"]["poor"]["elpd"] == POOR.sum()
    (tmp_path / "results.json").write_text(text, encoding="utf-8")
    assert to_json(load_results(tmp_path)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format_version": 99, "new": 1}', "format_version 99, and bayeswf .* reads up to 3"),
        ('{"format_version": 1, "rows"', "not JSON, or is cut short"),
        ('{"format_version": 1, "rows": 3}', "damaged at models"),
        ("[]", "no format_version"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=["newer", "cut", "damaged", "foreign", "deep"],
)
def test_unreadable_results_are_refused(tmp_path, text, cause):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_results(tmp_path)
