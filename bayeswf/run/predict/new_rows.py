"""A file of rows to predict, appended to a run's table once its values are known to suit the models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.held import Source
from bayeswf.core.protocols.prediction import Forecaster
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import label_uses
from bayeswf.core.table import Table
from bayeswf.core.text import counted, joined
from bayeswf.run.predict.copies import filled
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import append_rows, other_sheet

if TYPE_CHECKING:  # the report draws its curves through this package, and needs no pandas
    import pandas as pd

LARGEST_EXACT_INTEGER = 2**53  # in a double


@record(eq=False)
class NewRows:
    """`rows` are the file's positions in `table`, and `wanted` those that are not just history for lags.

    `cells` is the file as it is shown beside the predictions, indexed by `rows`. It may be `lacking` columns that
    only the noise reads. A fitted row's values then stand in for them, so the means are right and the draws are not.
    """

    table: Table
    rows: Ints
    wanted: Ints
    cells: "pd.DataFrame"
    findings: Sequence[Finding]
    lacking: Sequence[str] = ()


def read_new_rows(path: Source, spec: DataSpec, stored: Table, like: int, models: Sequence[Forecaster]) -> NewRows:
    """`stored` is the table that the models were fitted to, and `like` one of the fitted rows."""
    import pandas as pd

    needs = [model.needs for model in models]
    needed = list(dict.fromkeys(name for each in needs for name in each.columns))
    history = sorted({name for each in needs for name in each.lagged_responses})
    events = {name for each in needs for name in each.events}

    sheet = other_sheet(path, spec, stored)
    for_means = {name for each in needs for name in each.columns if name not in each.noise}
    lacking = [name for name in needed if name not in sheet and name not in for_means]
    needed = [name for name in needed if name not in lacking]
    sound = [*needed, *(name for name in history if name in sheet)]
    table = append_rows(stored, spec, path, sound, label_uses([each.roles for each in needs], stored))
    rows = np.arange(len(stored), len(table))

    exact = {name for each in needs for name in each.columns if name not in each.imputed}
    check_complete(table, rows, [name for name in needed if name in exact and name not in events])
    table = filled(table, rows, lacking, like)
    for model in models:
        forms = model.responses
        _check_labels(table, rows, {name: forms[name].text for name in history if forms[name].text})
    wanted, findings = _predictable(table, rows, models, history)
    for model in models:
        model.check(table, rows, wanted)

    shown = {name: _shown(table, name, rows) if name in needed else sheet.cells[name].tolist() for name in sheet.cells}
    findings += _history_notes(table, rows, wanted, history)
    if lacking:
        message = f"The file has no {joined(lacking)}, which the noise needs, so there are expectations alone."
        advice = "To predict observations too, add what is lacking."
        findings.append(Finding(code="means-only", severity="note", message=message, advice=advice))
    return NewRows(table, rows, wanted, pd.DataFrame(shown, index=rows), findings, lacking)


def _predictable(
    table: Table, rows: Ints, models: Sequence[Forecaster], history: Sequence[str]
) -> tuple[Ints, list[Finding]]:
    """The rows that every model can predict. The one that looks furthest back is the first to say what is missing."""
    wanted, findings = rows, list[Finding]()
    for model in sorted(models, key=lambda model: -model.needs.lags):
        own, remarks = model.predictable(table, rows, history)
        wanted = wanted[np.isin(wanted, own)]
        findings += [remark for remark in remarks if remark not in findings]
    if not len(wanted):
        cause = "No row has the history that all the models of the mix need."
        raise InputError(cause, table.place(rows[0], table.time), "Add later rows, or choose one with --model.")
    return wanted, findings


def _history_notes(table: Table, rows: Ints, wanted: Ints, history: Sequence[str]) -> Iterator[Finding]:
    if count := len(rows) - len(wanted):
        message = f"{counted(count, 'row')} lacked earlier rows, and served only as history with no prediction."
        yield Finding(code="history-rows", severity="note", message=message)
    given = np.zeros(len(wanted), dtype=bool)
    for name in history:
        given |= ~table.column(name).missing[wanted]
    if count := int(given.sum()):
        message = f"The file gives the response in {counted(count, 'row')}, and later rows' lags read those values."
        advice = "To forecast from the end of the run's data alone, remove that column."
        yield Finding(code="responses-given", severity="note", message=message, advice=advice)


def check_complete(table: Table, rows: Ints, columns: Sequence[str]) -> None:
    for name in columns:
        if len(gaps := rows[table.column(name).missing[rows]]):
            cause = f"A value that the prediction needs is missing (in {len(gaps):,} of {len(rows):,} rows)."
            raise InputError(cause, table.place(gaps[0], name), "Fill it in, or remove the row.")


def _check_labels(table: Table, rows: Ints, categories: Mapping[str, Sequence[str]]) -> None:
    for name, known in categories.items():
        labels = table.column(name).labels
        if len(odd := rows[~np.isin(labels[rows], [*known, ""])]):
            label = str(labels[odd[0]])
            raise InputError(
                f"The model knows no category '{label}'.", table.place(odd[0], name), nearest(label, known)
            )


def _shown(table: Table, name: str, rows: Ints) -> np.ndarray:
    column = table.column(name)
    if column.text is not None or column.spelling:
        return column.labels[rows]
    numbers = table.numbers(name)[rows]
    whole: Bools = (numbers == np.round(numbers)) & (np.abs(numbers) < LARGEST_EXACT_INTEGER)
    return numbers.astype(np.int64) if whole.all() else numbers
