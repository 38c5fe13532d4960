"""Where in time new rows may stand, for models with lags or differential equations."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.results import Finding
from bayeswf.core.table import Table, number_label
from bayeswf.core.text import counted
from bayeswf.models.statements.structure.structure import Structure

EVEN = 1.15  # the ratio up to which two steps count as equal: months and years differ a little in length


def predictable(table: Table, rows: Ints, structure: Structure, responses: Sequence[str]) -> tuple[Ints, list[Finding]]:
    """Those of `rows`, the table's last, that can be predicted. The file may give values of the lagged `responses`."""
    if structure.states:
        _check_start(table, rows, structure.start)
        _check_doses(table, rows, structure.dose_columns)
    if not structure.overall.reach:
        return rows, []
    return predictable_by_lags(table, rows, structure.overall.history, structure.overall.steps, responses)


def predictable_by_lags(
    table: Table, rows: Ints, history: int, steps: Collection[int], responses: Sequence[str]
) -> tuple[Ints, list[Finding]]:
    """The same for any model that looks back by these `steps`, and needs a `history` of so many rows."""
    _check_order(table, rows)
    return _with_history(table, rows, history, steps, responses), list(_check_steps(table, rows))


def _refuse(table: Table, rows: Ints, cause: str, remedy: str, column: str | None = None) -> None:
    if len(rows):
        raise InputError(cause, table.place(rows[0], column or table.time), remedy)


def _times(table: Table) -> Floats:
    assert table.time is not None
    return table.numbers(table.time)


def _check_start(table: Table, rows: Ints, start: float | None) -> None:
    """Without a stated start, a series starts at its first row, which a new row must not move."""
    codes, times = table.series_codes, _times(table)
    starts = np.full(codes.max() + 1, np.nan if start is None else start)
    if start is None:
        stored = table.take(np.arange(rows[0]))
        starts[codes[: rows[0]]] = stored.series_starts[stored.series_codes]
    when = "the series' first stored row" if start is None else number_label(start)
    cause = f"This time is before the equations start, at {when}."
    _refuse(
        table, rows[times[rows] < starts[codes[rows]]], cause, "Remove the row, or refit with an earlier ode.start."
    )


def _check_doses(table: Table, rows: Ints, columns: Sequence[str]) -> None:
    moments = table.series_codes + 1j * _times(table)  # a pair of series and time, as one number
    for name in columns:
        dosed = np.flatnonzero(np.nan_to_num(table.numbers(name)))
        stored, new = dosed[dosed < rows[0]], dosed[dosed >= rows[0]]
        again = new[np.isin(moments[new], moments[stored])]
        cause = "The run's data already give this series a dose at this time, so it would count twice."
        _refuse(table, again, cause, "Empty the cell: the stored doses apply to new rows too.", name)


def _check_order(table: Table, rows: Ints) -> None:
    codes, times, earlier = table.series_codes, _times(table), table.lagged(1)[rows]
    if len(tied := np.flatnonzero((earlier >= 0) & (times[earlier] == times[rows]))):
        cause = f"This row has the same time as {table.place(earlier[tied[0]])}, so lag() has no order to follow."
        _refuse(table, rows[tied], cause, "A forecast takes one row for each time after the stored ones.")
    ends = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(ends, codes[: rows[0]], times[: rows[0]])
    cause = "This time is before the series' last stored row, and a model with lag() can only go on from there."
    _refuse(table, rows[times[rows] < ends[codes[rows]]], cause, "Remove the row, or give it a series of its own.")


def _with_history(table: Table, rows: Ints, history: int, steps: Collection[int], responses: Sequence[str]) -> Ints:
    """The rows whose lags all fall on a row. The others must give the responses, to serve as history."""
    short = table.lagged(history)[rows] < 0 if history else np.zeros(len(rows), dtype=bool)
    serves = np.ones(len(rows), dtype=bool)
    for name in responses:
        serves &= ~table.column(name).missing[rows]
    after_gap = table.lag_was_dropped(set(steps))[rows]
    cause = "A lag of this row falls on a row of the run's data that was dropped for a missing value."
    remedy = "Begin the file at the dropped time if the series ends with it, or give this row's response and go on."
    _refuse(table, rows if after_gap.all() else rows[after_gap & ~serves], cause, remedy)
    short |= after_gap
    cause = f"This row has too little history: the model looks {counted(history, 'row')} back, within a series."
    remedy = f"Begin a new series with {counted(history, 'row')} that give the response, and go on from there."
    _refuse(table, rows if short.all() else rows[short & ~serves], cause, remedy)
    return rows[~short]


def _check_steps(table: Table, rows: Ints) -> Iterator[Finding]:
    """lag() counts rows, so a skipped time would silently shorten the horizon."""
    earlier, times = table.lagged(1), _times(table)
    steps = np.where(earlier >= 0, times - times[earlier], np.nan)
    stored = steps[: rows[0]][earlier[: rows[0]] >= 0]
    if not len(stored):
        return
    odd = rows[(steps[rows] > EVEN * stored.max()) | (steps[rows] < stored.min() / EVEN)]
    if not len(odd):
        return
    found = f"comes {steps[odd[0]]:g} after the row before it"
    if stored.max() <= EVEN * stored.min():
        cause = f"This row {found}, but the model was fitted to steps of {np.median(stored):g}, and lag() counts rows."
        _refuse(table, odd, cause, "Give a row for every step up to the last that you want.")
    message = f"Line {table.lines[odd[0]]} {found}; the fitted steps run from {stored.min():g} to {stored.max():g}."
    yield Finding(code="uneven-steps", severity="warning", message=message, advice="Fill the gaps: lag() counts rows.")
