"""Rows as they might have been: copies of a table's rows with some columns changed, appended for a model to predict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.table import Column, Copies, Table

type Change = Callable[[Column], Column]
type Scenario = Mapping[str, Change]  # by column

MICROSECONDS_IN_DAY = 86_400e6


def set_to(cells: Column) -> Change:
    """Give every row this one cell, or each row its own."""
    return lambda column: cells.take(np.arange(len(column.missing)) % len(cells.missing))


def raised_by(step: float) -> Change:
    return lambda column: numbers_like(column, np.asarray(column.numbers) + step)


def numbers_like(column: Column, numbers: Floats) -> Column:
    """These numbers as cells of the column. A date has its text too."""
    if column.text is None:
        return replace(column, numbers=numbers)
    return replace(column, numbers=numbers, text=(numbers * MICROSECONDS_IN_DAY).astype("datetime64[us]").astype(str))


def with_copies(table: Table, rows: Ints, scenarios: Sequence[Scenario]) -> tuple[Table, Ints]:
    """The table with a copy of these rows for each scenario, and the copies' positions, scenarios by rows.

    The copies stay in their series, so they have the past of the rows that they were made from.
    """
    origins = np.concatenate([np.arange(len(table)), np.tile(rows, len(scenarios))])
    changed, moves = {}, {}
    for name in {name for scenario in scenarios for name in scenario}:
        own = table.column(name).take(rows)
        copies = [scenario[name](own) if name in scenario else own for scenario in scenarios]
        changed[name] = joined([table.column(name), *copies])
        if own.text is None:
            of_zero, of_one = (_probed(value, name, len(table), len(rows), scenarios) for value in (0.0, 1.0))
            moves[name] = np.round(of_one - of_zero), of_zero
    longer = replace(table.take(origins).with_columns(changed), copies=Copies(origins, moves))
    return longer, np.arange(len(table), len(longer)).reshape(len(scenarios), len(rows))


def _probed(value: float, name: str, originals: int, copied: int, scenarios: Sequence[Scenario]) -> Floats:
    """The longer column, had it held this value in every row. A change either sets a value or adds to it."""
    probe = Column(np.full(copied, value))
    copies = [scenario[name](probe) if name in scenario else probe for scenario in scenarios]
    return np.concatenate([np.full(originals, value), *(np.asarray(each.numbers) for each in copies)])


def with_other_pasts(table: Table, rows: Ints, scenarios: Sequence[Scenario]) -> tuple[Table, Ints]:
    """As `with_copies`, but whole series are copied, so that a change reaches the rows that lags and states read.

    A further column tells the copied series apart, and the models still find their groups in the old one.
    """
    longer, copies = with_copies(table, np.arange(len(table)), scenarios)
    labels = table.column(table.series).labels if table.series else np.full(len(table), "")
    marks = [f"{copy}:" for copy in range(len(scenarios) + 1)]
    series = "series of the copies" + "_" * max(map(len, table.columns))  # longer than any other name
    longer = longer.with_columns({series: Column(text=np.concatenate([np.char.add(mark, labels) for mark in marks]))})
    dropped = tuple((mark + label, time) for mark in marks for label, time in table.dropped)
    return replace(longer, series=series, dropped=dropped), copies[:, rows]


def joined(parts: Sequence[Column]) -> Column:
    """End to end, as a column of the first one's kind."""
    first = parts[0]
    return replace(
        first,
        numbers=None if first.numbers is None else np.concatenate([np.asarray(part.numbers) for part in parts]),
        text=None if first.text is None else np.concatenate([part.labels for part in parts]),
    )


def filled(table: Table, rows: Ints, columns: Sequence[str], like: int) -> Table:
    """The table with the row `like` standing in for these rows, in columns whose values are not to matter."""
    source = np.arange(len(table))
    source[rows] = like
    return table.with_columns({name: table.column(name).take(source) for name in columns})
