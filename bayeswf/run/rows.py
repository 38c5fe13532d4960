"""The rows that count: those with every value that any model or method reads, and enough history to be scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles, label_uses
from bayeswf.core.table import Table
from bayeswf.models.candidate import Reading
from bayeswf.workflow.spec import DataSpec, Workflow
from bayeswf.workflow.tables.data import append_rows, complete_rows, with_spellings
from bayeswf.workflow.tables.gaps import keep_rows

UNEVEN_STEPS = 1.15  # the longest time step over the shortest. Months, of 28 to 31 days, stay below it


def final_table(table: Table, readings: Sequence[Reading], workflow: Workflow) -> tuple[Table, list[Finding]]:
    """The data and any test file, less the rows that lack a value which some model or method needs."""
    groups = frozenset(column for method in workflow.validation for column in method.groups)
    uses = label_uses([*(reading.roles for reading in readings), ColumnRoles(labels=groups, groups=groups)], table)
    table = with_spellings(table, uses)
    for column in workflow.method_columns:
        table.column(column, workflow.place("validation"))
    needs = _Needs.of(readings)
    with_gaps = [column for column in needs.columns if table.column(column).missing.any()]
    complete = _complete(table, replace(needs, columns=(*needs.columns, *workflow.method_columns)), workflow.data)
    dropped = len(table) - len(complete)
    for method in workflow.validation:
        if method.test_file:
            source = workflow.held(method.test_file) or workflow.path.parent / method.test_file
            imputed = sorted(name for reading in readings for name in reading.imputed)
            longer = append_rows(complete, workflow.data, source, [*needs.columns, *imputed], uses)
            complete = _complete(longer, needs, workflow.data)
            dropped += len(longer) - len(complete)
    findings = [_dropped_note(dropped, with_gaps)] if dropped else []
    return with_dosing(complete, readings), findings


def with_dosing(table: Table, readings: Sequence[Reading]) -> Table:
    """The table, told which rows only give a dose, so that lags pass over them."""
    pairs = [(dose, response) for reading in readings for dose in reading.doses for response in reading.responses]
    return replace(table, dosing=tuple(dict.fromkeys(pairs))) if pairs else table


@record
class _Needs:
    """A row must have a value in each of `columns`, except that one which gives a dose needs no response."""

    columns: tuple[str, ...]
    doses: frozenset[str]
    responses: frozenset[str]

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "_Needs":
        doses = frozenset(dose for reading in readings for dose in reading.doses)
        columns: list[str] = []
        for reading in readings:
            columns += [name for name in reading.columns if name not in reading.with_gaps and name not in doses]
        responses = frozenset(response for reading in readings for response in reading.responses)
        return cls(tuple(dict.fromkeys(columns)), doses, responses)


def _complete(table: Table, needs: _Needs, spec: DataSpec) -> Table:
    if not needs.doses:
        return complete_rows(table, needs.columns, spec)
    gives_dose = np.any([np.nan_to_num(table.numbers(column)) for column in needs.doses], axis=0)
    stand_ins = {}
    for name in needs.responses:
        stand_ins[name] = replace(table.column(name), numbers=np.where(gives_dose, 0, table.numbers(name)))
    filled = table.with_columns(stand_ins)
    complete = complete_rows(filled, needs.columns, spec)
    stays = np.isin(_origins(table, table.files[0]), _origins(complete, table.files[0]))
    lost = np.flatnonzero(gives_dose & ~stays)
    if len(lost):
        lacking = next((name for name in needs.columns if filled.column(name).missing[lost[0]]), None)
        raise InputError(
            "This row gives a dose and lacks another value. Dropping it would change every later state of its series.",
            table.place(lost[0], lacking),
            "Fill the value in, or remove the whole series.",
        )
    return keep_rows(table, stays)


def _origins(table: Table, data_file: str) -> Ints:
    """A number that tells each row apart: its line, negated if it is from the test file."""
    return np.where(table.files == data_file, table.lines, -table.lines)


def _dropped_note(count: int, with_gaps: Sequence[str]) -> Finding:
    message = f"{count:,} {'rows were' if count > 1 else 'row was'} left out of every model for a missing value."
    if with_gaps:
        message += " The data have gaps in " + ", ".join(f"'{column}'" for column in with_gaps) + "."
    advice = "Scores and estimates hold for the complete rows only."
    return Finding(code="rows-dropped", severity="note", message=message, advice=advice)


def scored_rows(table: Table, readings: Sequence[Reading], workflow: Workflow) -> tuple[Ints, Ints]:
    """The rows of the data file, and those of the test file, that have every response and every lag that is read."""
    usable = np.ones(len(table), dtype=bool)
    for reading in readings:
        for response in reading.responses:
            usable &= ~table.column(response).missing
        if reading.lags:
            _check_distinct_times(table)
            usable &= table.lagged(reading.history) >= 0
            usable &= ~table.lag_was_dropped(reading.lags)
    is_data = table.files == table.files[0]
    if not usable[is_data].any():
        raise InputError(
            "No row is left to fit: each is needed as history for a lag, or lacks a response.",
            workflow.place("data"),
            "Use shorter lags, or give them a value to start from with fill=.",
        )
    return np.flatnonzero(usable & is_data), np.flatnonzero(usable & ~is_data)


def _steps(table: Table) -> tuple[Ints, Floats]:
    """The rows that follow another in their series, and the time since that one. With no times, rows are steps."""
    earlier = table.lagged(1)
    times = table.numbers(table.time) if table.time else np.argsort(table.time_order).astype(float)
    rows = np.flatnonzero((earlier >= 0) & ~table.dose_only)
    return rows, times[rows] - times[earlier[rows]]


def _check_distinct_times(table: Table) -> None:
    rows, steps = _steps(table)
    tied = rows[steps == 0]
    if len(tied):
        raise InputError(
            f"This row has the same time as line {table.lines[table.lagged(1)[tied[0]]]}, so lag() has no order.",
            table.place(tied[0], table.time),
            "If the file holds several series, name the column that tells them apart in data.series.",
        )


def lag_notes(table: Table, rows: Ints) -> list[Finding]:
    """What a reader must know of the rows if a model has lags. `rows` are those that are fitted."""
    findings = []
    observed = (table.files == table.files[0]) & ~table.dose_only
    if history := np.count_nonzero(observed) - len(rows):
        message = f"{history:,} {'rows serve' if history > 1 else 'row serves'} only as history for lags."
        advice = "No model is fitted to them or scored on them."
        findings.append(Finding(code="history-rows", severity="note", message=message, advice=advice))
    later, steps = _steps(table)
    if len(steps) and steps.max() > UNEVEN_STEPS * steps.min():
        (after_longest,) = table.describe([later[steps.argmax()]])
        message = (
            f"Time steps run from {steps.min():g} to {steps.max():g}, "
            f"the longest before {after_longest}, and lag() counts rows, not time."
        )
        advice = "Fill the gaps, or make the lag's effect depend on the length of the step."
        findings.append(Finding(code="uneven-steps", severity="warning", message=message, advice=advice))
    return findings
