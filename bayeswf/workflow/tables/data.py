"""The table of a workflow: its data file, with the rows of a test file or of new cases appended."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from bayeswf.core.errors import InputError, Place, listing, nearest
from bayeswf.core.held import Held, Source, was_held
from bayeswf.core.table import Column, LabelUse, Table, number_label
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables import spelling
from bayeswf.workflow.tables.cells import Reader
from bayeswf.workflow.tables.files import format_suffix
from bayeswf.workflow.tables.gaps import keep_rows
from bayeswf.workflow.tables.sheet import MISSING_WORDS, PARQUET, WORKBOOKS, Sheet, read_sheet

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    spec: DataSpec, folder: Path, place: Place, names: Collection[str] = (), held: Held | None = None
) -> Table:
    """A column that cannot be read goes to `Table.faults`, and costs nothing unless something uses it.

    `names` are those that columns may have, which tell the header from a title above it. `held` is a DataFrame
    that stands for the file.
    """
    sheet = read_sheet(held or folder / spec.path, spec, place, names)
    reader, columns, faults = Reader(sheet, spec), {}, dict(sheet.faults)
    for name in sheet.cells:
        try:
            columns[name] = reader.column(name)
        except InputError as fault:
            if name in spec.id and name != spec.time and name not in spec.levels:
                columns[name] = Reader(sheet, spec.model_copy(update={"categorical": spec.id})).column(name)
            else:
                faults[name] = fault
    written = {name: sheet.cells[name] for name, column in columns.items() if column.text is None}
    for name in written.keys() & set(spec.id) - {spec.time}:
        spelt = spelling.as_written(columns[name], written[name])
        if spelt.numbers is None:
            columns[name] = spelt
            del written[name]
    table = Table(columns, _files(sheet), sheet.lines, faults, spec.time, spec.series, spec.id, written=written)
    _check_roles(table, spec, place)
    return table


def with_spellings(table: Table, uses: Mapping[str, LabelUse]) -> Table:
    """The table as just read, with the columns that serve as labels spelt as their cells are."""
    columns = {}
    for name in sorted(uses.keys() & table.written.keys()):
        column = spelling.as_written(table.column(name), table.written[name])
        if column.numbers is None and uses[name] == "number":
            _refuse_two_spellings(table, name, column)
        if column.numbers is None or column.spelling:
            columns[name] = column
    return replace(table.with_columns(columns), written={}) if columns else table


def _refuse_two_spellings(table: Table, name: str, spelt: Column) -> NoReturn:
    _, first, same_value = np.unique(table.numbers(name), return_index=True, return_inverse=True)
    firsts = spelt.labels[first[same_value]]
    row = int(np.argmax(firsts != spelt.labels))
    raise InputError(
        f"'{spelt.labels[row]}' and '{firsts[row]}' are two labels and one number, and the column is used as both.",
        table.place(row, name),
        "If it holds labels, list it under data.categorical. If it holds numbers, write them alike.",
    )


def _files(sheet: Sheet) -> np.ndarray:
    return np.array([sheet.file], dtype=object).repeat(len(sheet.lines))


def _check_roles(table: Table, spec: DataSpec, place: Place) -> None:
    roles = {"time": [spec.time], "series": [spec.series], "id": spec.id}
    for role, names in roles.items():
        for name in filter(None, names):
            table.column(name, replace(place, key=f"data.{role}"))
    for name in spec.categorical:
        if name not in table:
            table.column(name, replace(place, key="data.categorical"))
    for name in spec.levels:
        table.column(name, replace(place, key="data.levels"))
    if spec.time and (time := table.column(spec.time)).numbers is None:
        row = int(np.argmin(time.missing))
        raise InputError(
            f"Time must be numbers or dates, not labels such as '{time.labels[row]}'.",
            table.place(row, spec.time),
            "Write dates as 2024-03-31, or state data.date_format, and keep the column out of data.categorical.",
        )
    if spec.id:
        _check_ids(table)


def _check_ids(table: Table) -> None:
    for name in table.id:
        if (missing := table.column(name).missing).any():
            raise InputError("This row has no id.", table.place(int(missing.argmax()), name), "Give it one.")
    ids = np.zeros(len(table), dtype=np.int64)
    for name in table.id:
        codes = np.unique(_values(table.column(name)), return_inverse=True)[1]
        _, firsts, ids = np.unique(ids * len(table) + codes, return_index=True, return_inverse=True)
    if (repeated := firsts[ids] < np.arange(len(table))).any():
        row = int(repeated.argmax())
        first = int(firsts[ids[row]])
        shared = ", ".join(f"{name}={table.column(name).labels[first]}" for name in table.id)
        raise InputError(
            f"This row has the same id as line {table.lines[first]} ({shared}).",
            table.place(row, listing(table.id)),
            "Remove the copy, or add to data.id the columns that tell the rows apart.",
        )


def _values(column: Column) -> np.ndarray:
    return column.labels if column.numbers is None else column.numbers


def append_rows(
    table: Table, spec: DataSpec, path: Source, needed: Sequence[str], uses: Mapping[str, LabelUse] | None = None
) -> Table:
    """Add another file's rows, read as the kinds of column that the table has. Only `needed` columns must be sound.

    The file finds its own header and separator. A column that it lacks is missing in the new rows.
    `uses` names the columns that serve as labels. Where numbers do so alone, a new level may have any name.
    """
    for name in needed:
        table.column(name)
    sheet = other_sheet(path, spec, table)
    if lacking := [name for name in needed if name not in sheet]:
        raise InputError(f"The file has no column '{lacking[0]}'.", Place(str(path)), nearest(lacking[0], sheet.cells))
    _refuse_unknown_units(table, sheet, needed)
    reader, columns = Reader(sheet, spec), {}
    for name, old in table.columns.items():
        use = (uses or {}).get(name)
        if use in ("group", "factor") and old.text is None and name in needed and name in sheet.cells:
            columns[name] = _more_numbered_labels(table, reader, name, use)
        else:
            columns[name] = _joined(old, _new_cells(reader, name, old, name in needed))
    files, lines = np.concatenate([table.files, _files(sheet)]), np.concatenate([table.lines, sheet.lines])
    return replace(table, columns=columns, written={}, files=files, lines=lines)


def _refuse_unknown_units(table: Table, sheet: Sheet, needed: Sequence[str]) -> None:
    if table.untyped and format_suffix(Path(table.files[0])) in PARQUET:
        for name in needed:
            if name in sheet.fields and sheet.fields[name].storage == "durations":
                raise InputError(
                    "This is a duration, and the run was saved by a release that did not record the unit of one.",
                    Place(sheet.file, key=f"column {name}"),
                    "Run the workflow again, or give plain numbers in the unit that its data file stores.",
                )


def _more_numbered_labels(table: Table, reader: Reader, name: str, use: LabelUse) -> Column:
    """A column of numbers that serve as labels, with new rows. It stays one of numbers while values tell levels apart.

    Where both files hold text, a group's spelling is its name: the plot 1.10 is new beside 1.1. A factor's 0.50 is 0.5.
    """
    old, cells = table.column(name), reader.sheet.cells[name]
    words = (cell for cell in cells.distinct().tolist() if any(map(str.isalpha, cell)) and cell not in MISSING_WORDS)
    was_typed = was_held(table.files[0]) or format_suffix(Path(table.files[0])) in PARQUET + WORKBOOKS
    was_text = old.nominal or not was_typed
    by_value = use == "factor" or not was_text or reader.sheet.fields[name].storage in ("values", "durations")
    labelled = Column(text=old.labels, levels=old.present)
    if any(spelling.meaning(word) is None for word in words):
        return _joined(labelled, reader.column(name, like=labelled, by_value=True))
    numbers = reader.column(name, like=old)
    if table.untyped:
        return _joined(old, numbers)
    new = spelling.as_written(numbers, cells)
    labels, codes = new.factor
    known = old.present
    by_value = by_value or all(value % 1 == 0 for value in map(float, known))  # 007 for 7 is a matter of format
    matched = np.array(spelling.matched(labels.tolist(), known, by_value), dtype=str)
    joined = _joined(labelled, Column(text=matched[codes]))
    spelt = {float(label): label for label in joined.present}
    if len(spelt) < len(joined.present):
        return joined
    unusual = {value: label for value, label in spelt.items() if label != number_label(value)}
    return replace(_joined(old, numbers), spelling=unusual)


def other_sheet(path: Source, spec: DataSpec, table: Table) -> Sheet:
    """The data's own separator and sheet are only for a file that leaves them in doubt."""
    try:
        own = spec.model_copy(update={"header": None, "sheet": None, "separator": None})
        sheet = read_sheet(path, own, None, table.columns)
        if not spec.separator or sheet.cells.keys() & table.columns.keys():
            return sheet
    except InputError:
        if not (spec.separator or spec.sheet):
            raise
    return read_sheet(path, spec.model_copy(update={"header": None}), None, table.columns)


def _new_cells(reader: Reader, name: str, old: Column, needed: bool) -> Column:
    if name in reader.sheet:
        try:
            return reader.column(name, like=old)
        except InputError:
            if needed:
                raise
    return Column(np.full(len(reader.sheet.lines), np.nan), np.full(len(reader.sheet.lines), ""))


def _joined(old: Column, new: Column) -> Column:
    return replace(
        old,
        numbers=None if old.numbers is None else np.concatenate([old.numbers, _values(new)]),
        text=None if old.text is None else np.concatenate([old.text, new.labels]),
    )


def complete_rows(table: Table, columns: Sequence[str], spec: DataSpec) -> Table:
    """Refuse or drop the rows that lack a value in `columns`. The data file's rows also need their time and series."""
    gaps = {name: table.column(name).missing for name in columns}
    for name in filter(None, (table.time, table.series)):
        gaps.setdefault(name, table.column(name).missing & (table.files == table.files[0]))
    incomplete = np.array([*gaps.values()]).reshape(len(gaps), len(table)).any(axis=0)
    if not incomplete.any():
        return table
    row = int(incomplete.argmax())
    place = table.place(row, next(name for name, missing in gaps.items() if missing[row]))
    if incomplete.all():
        worst = max(gaps, key=lambda name: gaps[name].sum())
        cause = f"Every row lacks a value that the models use; '{worst}' lacks {gaps[worst].sum()}."
        raise InputError(cause, table.place(int(gaps[worst].argmax()), worst), "Fill it in, or leave the column out.")
    if spec.missing == "error":
        raise InputError(
            f"A value is missing (in {incomplete.sum()} of {len(table)} rows).",
            place,
            "Fill it in, or set data.missing: drop to leave such rows out of every model.",
        )
    return keep_rows(table, ~incomplete)


def as_frame(table: Table) -> "pd.DataFrame":
    """The readable columns as pandas would give them: whole numbers as integers, labels as text, dates as moments.

    Labels whose order is not the one that pandas would sort them in are a categorical.
    """
    import pandas as pd

    return pd.DataFrame({name: _as_series(column) for name, column in table.columns.items()})


def _as_series(column: Column) -> "pd.Series":
    import pandas as pd

    if column.numbers is None:
        labels, levels = pd.Series(column.labels).mask(column.missing), list(column.present)
        return labels if levels == sorted(levels) else labels.astype(pd.CategoricalDtype(levels))
    if column.text is not None:
        return pd.Series(column.text.astype("datetime64[us]"))
    whole = np.all((column.numbers == np.round(column.numbers)) & (np.abs(column.numbers) < 2**53))
    return pd.Series(column.numbers.astype(np.int64 if whole else float))
