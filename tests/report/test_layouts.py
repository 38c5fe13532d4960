import csv
import io
import math
import re

from bayeswf.core.text import fixed, probability
from bayeswf.report import latex, spreadsheet
from bayeswf.report.sections import Item, Section, TextTable

NAMES = ["=cmd|' /C calc'!A0", "[a]_b & 50% #1 {x} $y$ ~z^", "\\input{secret}", '*a,"b"\nc', "-", "a--b"]


def sections(names=NAMES):
    rows = [(name, fixed(-1 / 3, 2), probability(1e-9), fixed(math.nan), fixed(7, 0)) for name in names]
    return [Section("parameters", "Posterior of a_b", [TextTable(("name", "mean", "5%", "ESS", "n"), rows)])]


def test_csv_has_unrounded_numbers_and_no_formula():
    header, *rows = csv.reader(io.StringIO(spreadsheet.render(sections() + sections())))
    assert header == ["name", "mean", "5%", "ESS", "n"]
    assert [row[1:] for row in rows] == [[repr(-1 / 3), "1e-09", "", "7"]] * 12
    assert [row[0] for row in rows[:6]] == [f"'{NAMES[0]}", *NAMES[1:3], '*a,"b"\\nc', "'-", "a--b"]


def test_records_keep_text_as_it_is():
    records = spreadsheet.records(sections()[0].blocks[0])
    assert records == [{"name": name, "mean": -1 / 3, "5%": 1e-9, "ESS": None, "n": 7} for name in NAMES]


def test_latex_leaves_no_command_or_sign_of_the_users():
    text = latex.render([*sections(), Section("findings", "Findings", [Item("note", "\\bye", "[a]\n%b")])])
    body = text.partition("\\midrule\n")[2].partition("\n\\bottomrule")[0].split("\n")
    assert len(body) == len(NAMES)
    for line in body:
        name, *figures = re.split(r" (?<!\\)& ", line)
        assert figures == ["$-0.33$", "$<0.01$", "--", "$7$ \\\\"]
        assert not re.search(r"[\\$%#_^~&]|--|^[\[*]", re.sub(r"\\text[a-z]+\{|\\char34|\\[{}$&#_%]", "", name))
    assert "\\caption{Posterior of a\\_b}" in text
    assert "\\bye" not in text


def test_a_long_latex_table_breaks_across_pages():
    assert "\\begin{longtable}{lrrrr}" in latex.render(sections([f"r[{at}]" for at in range(100)]))
