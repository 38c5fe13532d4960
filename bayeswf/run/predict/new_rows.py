"""A file of rows to predict, appended to a run's table once its values are known to suit the models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Expr, walk
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.levels import label_uses
from bayeswf.models.statements.structure.soundness import check_levels
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.structure.support import Support
from bayeswf.run.predict import timing
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import append_rows, other_sheet


@dataclass(frozen=True, eq=False)
class NewRows:
    """`rows` are the file's positions in `table`, and `wanted` those that are not just history for lags.

    `cells` is the file as it is shown beside the predictions, indexed by `rows`.
    """

    table: Table
    rows: Ints
    wanted: Ints
    cells: pd.DataFrame
    findings: Sequence[Finding]


def read_new_rows(path: Path, spec: DataSpec, fits: Mapping[str, Sample]) -> NewRows:
    structures = [fit.design.structure for fit in fits.values()]
    stored = next(iter(fits.values())).design.table
    sheet = other_sheet(path, spec, stored)
    needed = list(dict.fromkeys(name for each in structures for name in needed_columns(each, stored)))
    history = _lagged_responses(structures)
    sound = [*needed, *(name for name in history if name in sheet)]
    table = append_rows(stored, spec, path, sound, label_uses(structures, stored))
    rows = np.arange(len(stored), len(table))
    doses = {name for each in structures for name in each.dose_columns}
    _check_complete(table, rows, [name for name in needed if name not in doses])
    for each in structures:
        _check_labels(table, rows, {name: each.categories[name] for name in history if name in each.categories})
    wanted, findings = timing.check(table, rows, structures, history)
    for name, fit in fits.items():
        design = Design(_predictive_part(fit.design.structure, {*needed, *fit.model.responses}), table, fit.encoding)
        _Inputs(design, wanted, name).check_all()
        check_levels(design, np.concatenate([fit.rows, rows]))
    shown = {
        name: _shown(table, name, rows) if name in needed else sheet.cells[name].to_numpy() for name in sheet.cells
    }
    return NewRows(table, rows, wanted, pd.DataFrame(shown, index=rows), findings)


def needed_columns(structure: Structure, table: Table) -> list[str]:
    """What a prediction reads: not the responses, their censoring flags, or what only feeds a reported quantity.

    Successes are read where, with the failures, they give the number of trials.
    """
    facts = structure.facts(*(expr for expr, _ in _predictive_part(structure, set()).density_expressions()))
    read = sorted(facts.columns.difference(structure.responses) | facts.recorded)
    ordering = [table.series, table.time] if structure.states or structure.overall.reach else []
    return list(dict.fromkeys([*filter(None, ordering), *read, *structure.dose_columns]))


def _predictive_part(structure: Structure, columns: set[str]) -> Structure:
    """The model without its censoring, and with only the definitions that the density or these columns can serve."""
    part = structure.uncensored
    columns = columns | part.facts(*(expr for expr, _ in part.density_expressions())).columns
    served = {name: d for name, d in part.definitions.items() if part.facts(d.value).columns <= columns}
    unindexed = {name: replace(d, index=()) for name, d in served.items() if part.facts(*d.index).columns - columns}
    return replace(part, definitions=served | unindexed)


def _lagged_responses(structures: Sequence[Structure]) -> list[str]:
    found = {
        name
        for structure in structures
        for expr, _ in structure.expressions()
        for lag in _lags(expr)
        for name in structure.facts(lag).columns.intersection(structure.responses)
    }
    return sorted(found)


def _lags(expr: Expr) -> Iterator[Call]:
    return (node for node in walk(expr) if isinstance(node, Call) and node.function == "lag")


def _check_complete(table: Table, rows: Ints, columns: Sequence[str]) -> None:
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
    whole: Bools = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)
    return numbers.astype(np.int64) if whole.all() else numbers


class _Inputs(Support):
    """The checks of a fit, on rows whose responses are yet to be simulated."""

    def check_all(self) -> None:
        structure = self.design.structure
        for expr, place in structure.expressions():
            for source in (expr, *(lag.args[0] for lag in _lags(expr))):
                for part, may_be_infinite in self._known_parts(source):
                    self._finite(part, place, may_be_infinite)
        self.check(responses=False)

    def _is_data(self, expr: Expr) -> bool:
        return super()._is_data(expr) and not self._reads_response(expr)

    def _reads_response(self, expr: Expr) -> bool:
        structure = self.design.structure
        return not structure.facts(expr).columns.isdisjoint(structure.responses)

    def _known(self, expr: Expr | None) -> Floats | None:
        return None if expr is None or self._reads_response(expr) else super()._known(expr)
