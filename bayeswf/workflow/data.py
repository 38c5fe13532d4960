"""The table of a workflow: its data file, with the rows of a test file or of new cases appended."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.errors import InputError, Place, listing, nearest
from bayeswf.table import Column, Table
from bayeswf.workflow.cells import Reader
from bayeswf.workflow.sheet import Sheet, read_sheet
from bayeswf.workflow.spec import DataSpec


def read_table(spec: DataSpec, folder: Path, place: Place) -> Table:
    """A column that cannot be read goes to `Table.faults`, and costs nothing unless something uses it."""
    sheet = read_sheet(folder / spec.path, spec, place)
    reader, columns, faults = Reader(sheet, spec), {}, dict(sheet.faults)
    for name in sheet.cells:
        try:
            columns[name] = reader.column(name)
        except InputError as fault:
            if name in spec.id and name != spec.time:
                columns[name] = Reader(sheet, spec.model_copy(update={"categorical": spec.id})).column(name)
            else:
                faults[name] = fault
    table = Table(columns, _files(sheet), sheet.lines, faults, spec.time, spec.series, spec.id)
    _check_roles(table, spec, place)
    return table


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
    ids = pd.DataFrame({name: _values(table.column(name)) for name in table.id})
    if (repeated := ids.duplicated().to_numpy()).any():
        row = int(repeated.argmax())
        first = int((ids == ids.iloc[row]).all(axis=1).to_numpy().argmax())
        raise InputError(
            f"This row has the same id as {table.describe([first])[0]}.",
            table.place(row, listing(table.id)),
            "Remove the copy, or add to data.id the columns that tell the rows apart.",
        )


def _values(column: Column) -> np.ndarray:
    return column.labels if column.numbers is None else column.numbers


def append_rows(table: Table, spec: DataSpec, path: Path, needed: Sequence[str]) -> Table:
    """Add another file's rows, read as the kinds of column that the table has. Only `needed` columns must be sound.

    The file finds its own header and separator. A column that it lacks is missing in the new rows.
    """
    for name in needed:
        table.column(name)
    sheet = other_sheet(path, spec, table)
    if lacking := [name for name in needed if name not in sheet]:
        raise InputError(f"The file has no column '{lacking[0]}'.", Place(str(path)), nearest(lacking[0], sheet.cells))
    reader = Reader(sheet, spec)
    columns = {name: _joined(old, _new_cells(reader, name, old, name in needed)) for name, old in table.columns.items()}
    files, lines = np.concatenate([table.files, _files(sheet)]), np.concatenate([table.lines, sheet.lines])
    return replace(table, columns=columns, files=files, lines=lines)


def other_sheet(path: Path, spec: DataSpec, table: Table) -> Sheet:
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
    return Column(
        None if old.numbers is None else np.concatenate([old.numbers, _values(new)]),
        None if old.text is None else np.concatenate([old.text, new.labels]),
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
    return table.take(np.flatnonzero(~incomplete))


def as_frame(table: Table) -> pd.DataFrame:
    """The readable columns as pandas would give them: whole numbers as integers, labels as text, dates as moments."""
    return pd.DataFrame({name: _as_series(column) for name, column in table.columns.items()})


def _as_series(column: Column) -> pd.Series:
    if column.numbers is None:
        return pd.Series(column.labels).mask(column.missing)
    if column.text is not None:
        return pd.Series(column.text.astype("datetime64[us]"))
    whole = np.all((column.numbers == np.round(column.numbers)) & (np.abs(column.numbers) < 2**53))
    return pd.Series(column.numbers.astype(np.int64 if whole else float))
