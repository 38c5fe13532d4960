"""Tables as people save them give the clean table, or an error at the true line that names the remedy."""

import csv
import datetime
import io
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayeswf.core.errors import InputError, Place
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables import files
from bayeswf.workflow.tables.data import append_rows, as_frame, complete_rows, read_table

CLEAN = "site,x,n\nnorth,1.5,1\nsüd,-2.25,20\nnorth,1234.5,3\n"
CELLS = {"site": ["north", "süd", "north"], "x": [1.5, -2.25, 1234.5], "n": [1, 20, 3]}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content=None, path="d.csv", **options):
    if content is not None:
        Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(DataSpec(path=path, **options), Path(), Place("w.yaml", 1, "data"))


def column(*cells, **options):
    return read("row,v\n" + "".join(f'r{at},"{cell}"\n' for at, cell in enumerate(cells)), **options).column("v")


def refusal(action, *arguments, **options):
    with pytest.raises(InputError) as caught:
        action(*arguments, **options)
    return str(caught.value)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"), {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "  "), {"separator": " "}),
        (CLEAN.replace(",", " , ").replace("\n", " \n "), {}),
        (CLEAN.replace("north", ' "north" ').replace("1234.5", '"1,234.5"'), {}),
        (CLEAN.replace("\n", ",\n\n,,\n"), {}),
        (CLEAN.replace("1234", "1\u202f234").replace("-", "\u2212").replace("20", "2e1"), {}),
        (CLEAN.replace("ü", "u\u0308"), {}),
        ('"",site,x,n\n"1",north,1.5,1\n"2",süd,-2.25,20\n"3",north,1234.5,3', {}),
        ("Trial; spring; 2024\n\n" + CLEAN, {"header": 3}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_every_spelling_gives_the_clean_table(content, options):
    assert as_frame(read(content, **options)).to_dict("list") == CELLS


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("path", ["d.parquet", "d.XLSX"])
def test_typed_formats_give_the_table_of_the_text_file(path, decimal):
    days = [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2, 12), None]
    frame = pd.DataFrame({**CELLS, "ok": [True, False, True], "day": days, "small": [1.234, None, 2.345]})
    if path == "d.parquet":
        frame.astype({"site": "category", "small": "float32"}).set_axis([5, 3, 4]).to_parquet(path)
    else:
        with Path(path).open("wb") as file:
            frame.to_excel(file, index=False, startrow=2, startcol=1, engine="openpyxl")
    pd.testing.assert_frame_equal(as_frame(read(path=path, decimal=decimal)), as_frame(read(frame.to_csv(index=False))))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Trial,\n,\nx,y\n1,2\n", "line 1: This looks like a title, and the column names seem to be on line 3"),
        ("Saved,today\n\nx,y\n1,2\n", "data.header: 3"),
        ("1,2\n3,4\n", "line 1: The first row holds only numbers"),
        ("x,y\n1,2\n\n3,4,5\n", "line 4: This row has 3 cells"),
        ("x,y,note\n1,2,a\n3,b\n", "line 3: This row has 2 cells"),
        ("y\n1,5\n2,5\n", "data.decimal"),
        ('x,note\n1,"open\n2,b\n3,c\n', "line 2: A quoted cell"),
        ("a, cm;b, kg\n1,5;2,5\n", "data.separator"),
        ("site,y\na,1\nb,2\nTotal,3\n", "line 4 (column site): The last row starts with 'Total'"),
        (CLEAN.encode("cp1252"), "line 3: This is not UTF-8 text.\nSave it as UTF-8, or set data.encoding"),
        (CLEAN.encode("utf-16"), "data.encoding"),
        ("x,y\n", "a header and no rows"),
        ("", "no header"),
    ],
)
def test_a_file_in_doubt_is_refused(content, said):
    assert said in refusal(read, content)


def test_files_that_are_absent_or_damaged():
    read(CLEAN, "plants.csv")
    assert (
        refusal(read, path="plant.csv")
        == "w.yaml, line 1 (data): There is no file plant.csv.\nDid you mean 'plants.csv'?"
    )
    assert "Save it as CSV" in refusal(read, CLEAN, "d.xls")
    assert "no text encoding" in refusal(read, CLEAN, encoding="klingon")
    for path in ("d.xlsx", "d.parquet"):
        assert refusal(read, CLEAN, path).startswith(f"{path}: The file cannot be read")


def test_a_table_past_the_limits_is_refused():
    assert "5,000 columns" in refusal(read, "x" + ",y" * files.MAX_COLUMNS + "\n1\n")
    assert "100,000,000 cells" in refusal(read, "x" + ",y" * 4000 + "\n1" * 30_000)


def test_styled_cells_with_no_value_are_not_columns():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1"].style = "x", 1.5, "Good"
    book.save("d.xlsx")
    assert as_frame(read(path="d.xlsx")).to_dict("list") == {"x": [1.5]}


def test_a_workbook_is_read_from_its_only_table():
    workbook("d.xlsx", Notes=[["Collected in spring"], ["by post"]], Data=[["x"], [1], [], [2]])
    assert read(path="d.xlsx").lines.tolist() == [2, 4]
    workbook("d.xlsx", First=[["x"], [1], [2]], Second=[["x"], [3], [4]])
    assert "First, Second.\nName one as data.sheet" in refusal(read, path="d.xlsx")
    assert read(path="d.xlsx", sheet="Second").numbers("x").tolist() == [3, 4]
    assert "Did you mean 'Second'" in refusal(read, path="d.xlsx", sheet="second")


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1", "", "NA", "n/a", "+.5"], {}, [1, np.nan, np.nan, np.nan, 0.5]),
        (["TRUE", "false", "NA"], {}, [1, 0, np.nan]),
        (["1.234", "2.345"], {}, [1.234, 2.345]),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1.234", "12"], {"decimal": ","}, [1234, 12]),
        (["007", "010", "007"], {}, [7, 10, 7]),
        (["0.30000000000000004", "9007199254740991"], {}, [0.1 + 0.2, 2**53 - 1]),
    ],
)
def test_numbers(cells, options, numbers):
    np.testing.assert_array_equal(column(*cells, **options).numbers, numbers)


@pytest.mark.parametrize(
    ("cells", "line", "said"),
    [
        (["1.5", "abc", "2"], 3, "'abc' stands among numbers"),
        (["<LOD"] * 9 + ["0.4", "0.7"], 2, "'<LOD' stands among numbers"),
        (["1", "inf"], 3, "'inf' stands among numbers"),
        (["1", "\u0661"], 3, "stands among numbers"),
        (["1", "1e999"], 3, "too large"),
        (["TRUE", "maybe", "FALSE"], 3, "'maybe' stands among TRUE and FALSE"),
        (["12", "1,234"], 3, "data.decimal"),
        (["1.5", "2.5", "3,5"], 4, "decimal mark '.'"),
        (["7", "007"], 3, "data.categorical"),
        (["1", "9007199254740993", "9007199254740992"], 3, "more digits"),
        (["EU", "NA"], 3, "'NA' could be a label or a missing value"),
        (["north", "south", "North"], 4, "only in case"),
        (["north", "north."], 3, "a full stop"),
        (["45%", "50%"], 2, "a number with a unit"),
        ([f"{weight}.5 kg" for weight in range(8)], 2, "a number with a unit"),
        (["a", "b" * 500], 3, "free text"),
        (["01/01/2024", "01/02/2024"], 3, "'%d/%m/%Y' or '%m/%d/%Y'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], 4, "not a date"),
        (["13/01/24", "14/01/24"], 2, "data.date_format"),
        (["2024-01-31", "2024-02-31"], 3, "not a date"),
        (["2024-01-01", "soon", "2024-01-03"], 3, "'soon' is not a date"),
        (["2024-01-01T10:00Z", "2024-01-01T11:00"], 3, "time zone"),
    ],
)
def test_a_cell_in_doubt_is_refused_at_its_line(cells, line, said):
    message = refusal(column, *cells)
    assert message.startswith(f"d.csv, line {line} (column v): ")
    assert said in message


def test_other_columns_settle_a_decimal_mark_or_put_it_in_doubt():
    assert read("a;b\n1,234;0,5\n").numbers("a").tolist() == [1.234]
    assert read("a;b\n1.234;0.5\n").numbers("a").tolist() == [1.234]
    for content in ("a;b\n1.234;0,5\n", "a;b\n1.234;5\n", 'a,b\n1.234,"0,5"\n'):
        assert "data.decimal" in refusal(read(content).column, "a")
    workbook("d.xlsx", Typed=[["a", "b", "c"], ["4.000", "0,5", 0.25], ["12", "1,5", 1.234]])
    assert "data.decimal" in refusal(read(path="d.xlsx").column, "a")
    assert as_frame(read(path="d.xlsx", decimal=",")).to_numpy().tolist() == [[4000, 0.5, 0.25], [12, 1.5, 1.234]]


def test_labels():
    cells = ["NA", "None", "007", "7", "", "9007199254740993", "Aa", "AA"]
    declared = column(*cells, categorical=("v",))
    assert declared.labels.tolist() == cells
    assert declared.missing.tolist() == [cell == "" for cell in cells]
    for cells in (["none", "low"], ["10mg", "20mg"], ["2010-11", "2012-13"], ["a1", "b2", "c3", "d4", "e5", "1e5"]):
        assert column(*cells).labels.tolist() == cells


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-03-01", "2024-03-14"], {}),
        (["2024-3-1", "2024-03-14 00:00:00"], {}),
        (["2024-03-01T01:00+01:00", "2024-03-14T00:00Z"], {}),
        (["2024/03/01", "2024/03/14"], {}),
        (["01.03.2024", "14.03.2024"], {}),
        (["3/1/2024 12:00 AM", "3/14/2024 12:00 AM"], {}),
        (["1 Mar 2024", "14 Mar 2024"], {}),
        (["March 1, 2024", "March 14, 2024"], {}),
        (["01/03/24", "14/03/24"], {"date_format": "%d/%m/%y"}),
        (["20240301", "20240314"], {"date_format": "%Y%m%d", "time": "v"}),
    ],
)
def test_dates(cells, options):
    dates = column(*cells, **options)
    assert dates.labels.tolist() == ["2024-03-01", "2024-03-14"]
    assert dates.numbers.tolist() == [19783, 19796]


def test_a_stated_date_format_is_never_overruled():
    assert "not a date" in refusal(column, "03/14/2024", "03/01/2024", date_format="%d/%m/%Y")


def test_a_header_is_named_as_one_would_type_it():
    assert list(read('"Height \n (cm)",dry\xa0mass,e\u0301\n1,2,3\n').columns) == ["Height (cm)", "dry mass", "é"]


def test_faults_in_unused_columns_cost_nothing():
    table = read("y,twin,twin,mixed,when,\n1,2,3,4,01/02/2024,x\n2,3,4,oops,03/04/2024,\n")
    assert list(complete_rows(table, ["y"], DataSpec(path="d.csv")).columns) == ["y"]
    assert set(table.faults) == {"twin", "mixed", "when"}
    assert "More than one column is named 'twin'" in refusal(table.column, "twin")
    pd.DataFrame({"y": [1], "nested": [[1, 2]]}).to_parquet("d.parquet")
    assert set(read(path="d.parquet").faults) == {"nested"}


def test_the_columns_that_the_data_key_names():
    content = "key,part,t,y\n12,1,a,1\nB7,1,b,2\n12,2,c,3\n"
    assert read(content, id=("key", "part")).column("key").labels.tolist() == ["12", "B7", "12"]
    assert "line 4 (column key): This row has the same id as line 2 (key=12)" in refusal(read, id=("key",))
    assert "line 2 (column t): Time must be numbers or dates" in refusal(read, time="t")
    assert "(data.series): d.csv has no column 'Part'.\nDid you mean 'part'?" in refusal(read, series="Part")
    assert "data.categorical" in refusal(read, categorical=("nope",))
    assert "line 3 (column key): This row has no id" in refusal(read, "key,y\n1,1\n,2\n", id=("key",))


def test_missing_values_are_refused_or_dropped():
    table = read("y,x,t,unused\n1,1,1,\n2,,2,\n3,3,,\n4,4,4,\n", time="t")
    message = refusal(complete_rows, table, ["y", "x"], DataSpec(path="d.csv"))
    assert message.startswith("d.csv, line 3 (column x): A value is missing (in 2 of 4 rows)")
    dropping = DataSpec(path="d.csv", missing="drop")
    assert complete_rows(table, ["y", "x"], dropping).lines.tolist() == [2, 5]
    assert "Every row lacks" in refusal(complete_rows, table, ["y", "unused"], dropping)


def test_appended_rows_take_the_kinds_of_the_first_file():
    spec = DataSpec(path="d.csv", header=2, separator=",", categorical=("code",))
    table = read("Title\ncode,site,x,y\n007,north,1.5,1\nA,south,2.5,2\n", **spec.model_dump())

    def append(content, needed=("code", "site", "x")):
        Path("new.csv").write_text(content)
        return append_rows(table, spec, Path("new.csv"), needed)

    joined = append("New cases\n\nx;extra;site;code\n3,5;?;12;007\n")
    assert as_frame(joined).iloc[2, :3].tolist() == ["007", "12", 3.5]
    assert joined.column("y").missing.tolist() == [False, False, True]
    assert str(joined.place(2)) == "new.csv, line 4"
    assert append("x,y\n1,oops\n", ["x"]).column("y").missing[2]
    assert "new.csv: The file has no column 'site'.\nDid you mean 'Site'?" in refusal(append, "code,Site,x\nA,b,1\n")
    assert "new.csv, line 2 (column x): 'high' stands among numbers" in refusal(append, "code,site,x\nA,b,high\n")
    assert "'North' differs from another label" in refusal(append, "code,site,x\nA,North,1\n")


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_csv_module_writes_comes_back_with_its_line(seed):
    rng = random.Random(seed)
    separator, alphabet = rng.choice(files.SEPARATORS), rng.choice(["ab ", 'ab,;"\n \t|'])
    text, rows, lines = io.StringIO(), [], []
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(["y", "note"])
    for _ in range(30):
        text.write("\n" * rng.randrange(2))
        lines.append(text.getvalue().count("\n") + 1)
        rows.append([rng.gauss(0, 1), "<" + "".join(rng.choices(alphabet, k=rng.randrange(6))) + ">"])
        writer.writerow(rows[-1])
    table = read(text.getvalue(), categorical=("note",))
    assert as_frame(table).to_numpy().tolist() == rows
    assert table.lines.tolist() == lines


def test_any_damage_gives_a_table_or_a_located_error():
    rng, outcomes = random.Random(1), set()
    pieces = [*',;"\n\t .-eE0\xa0', "NA", "TRUE", "2024-01-01", "1/2/2024", "\u0661", "1e400", "sep=,\n", ""]
    for _ in range(150):
        text = list("site,x,day\nnorth,1.5,2024-01-31\nsouth,2,2024-02-01\n")
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(text) + 1)
            text[at : at + rng.choice([0, 1, 8])] = [rng.choice(pieces)]
        try:
            errors = list(read("".join(text)).faults.values())
        except InputError as error:
            errors = [error]
        assert all(error.place.file == "d.csv" for error in errors)
        outcomes.add(bool(errors))
    assert outcomes == {True, False}
