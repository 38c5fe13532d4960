"""What the models of a workflow must share for their scores to be compared: responses, rows and scale."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.censoring import INTERVAL, LEFT, RIGHT, censored_kinds, interval_ends
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.workflow.spec import Workflow


def check_responses(models: Mapping[str, Model]) -> None:
    first = next(iter(models.values()), None)
    for model in models.values():
        if first and set(model.responses) != set(first.responses):
            raise InputError(
                f"'{first.name}' explains {listing(first.responses)}, but '{model.name}' explains "
                f"{listing(model.responses)}. Scores of different data cannot be compared.",
                model.place,
                "Give every model a likelihood for the same columns, or use separate workflows.",
            )


def censoring(model: Model, rows: Ints) -> Floats:
    """A column for each row: for each response, the kind of its censoring and the end of its interval, or zeros."""
    kinds, ends = censored_kinds(model, rows), interval_ends(model, rows)
    parts = []
    for response in sorted(model.responses):
        kind = kinds.get(response, np.zeros(len(rows)))
        parts += [kind, np.where(kind == INTERVAL, ends.get(response, 0), 0)]
    return np.array(parts, dtype=float)


def check_censoring(models: Sequence[Model], rows: Ints) -> None:
    """A censored row scores a probability and any other a density, so the models must censor the same rows."""
    for model in models[1:]:
        differs = (censoring(model, rows) != censoring(models[0], rows)).any(axis=0)
        if differs.any():
            raise InputError(
                f"'{models[0].name}' and '{model.name}' differ in how they censor {differs.sum():,} of the rows, such "
                f"as line {model.table.lines[rows[differs.argmax()]]}. A censored row scores a probability and any "
                "other a density, so their scores cannot be compared.",
                model.place,
                "Give every model the same censoring, or use separate workflows.",
            )


def binned_responses(models: Mapping[str, Model]) -> frozenset[str]:
    """The responses on which a count model meets a continuous one, which must then be scored on unit bins."""
    counted = frozenset(response for model in models.values() for response in model.discrete)
    return frozenset(response for response in counted if any(response not in m.discrete for m in models.values()))


def scored_rows(table: Table, structures: Sequence[Structure], workflow: Workflow) -> Ints:
    """The rows that have every response, and every lag that any model reads."""
    usable = np.ones(len(table), dtype=bool)
    for structure in structures:
        usable &= ~np.any([table.column(name).missing for name in structure.responses], axis=0)
        if structure.overall.reach:
            _check_distinct_times(table)
            usable &= table.lagged(structure.overall.history) >= 0
            usable &= ~table.lag_was_dropped(structure.overall.steps)
    if not usable[table.files == table.files[0]].any():
        raise InputError(
            "No row is left to fit: each is needed as history for a lag, or lacks a response.",
            workflow.place("data"),
            "Use shorter lags, or give them a value to start from with fill=.",
        )
    return np.flatnonzero(usable)


def _steps(table: Table) -> tuple[Ints, np.ndarray]:
    assert table.time is not None
    earlier, times = table.lagged(1), table.numbers(table.time)
    rows = np.flatnonzero((earlier >= 0) & ~table.dose_only)
    return rows, times[rows] - times[earlier[rows]]


def _check_distinct_times(table: Table) -> None:
    rows, steps = _steps(table)
    if len(tied := rows[steps == 0]):
        raise InputError(
            f"This row has the same time as line {table.lines[table.lagged(1)[tied[0]]]}, so lag() has no order.",
            table.place(tied[0], table.time),
            "If the file holds several series, name the column that tells them apart in data.series.",
        )


def notes(models: Mapping[str, Model], table: Table, rows: Ints) -> list[Finding]:
    """What a reader must know about how the rows are used."""
    findings = [finding for model in models.values() for finding in _model_notes(model, rows)]
    if not any(model.lags for model in models.values()):
        return findings
    if history := np.count_nonzero((table.files == table.files[0]) & ~table.dose_only) - len(rows):
        message = f"{history:,} row{'s serve' if history > 1 else ' serves'} only as history for lags."
        advice = "No model is fitted to them or scored on them."
        findings.append(Finding(code="history-rows", severity="note", message=message, advice=advice))
    later, steps = _steps(table)
    if len(steps) and steps.max() > 1.15 * steps.min():  # months and years differ a little in length
        message = (
            f"Time steps run from {steps.min():g} to {steps.max():g}, "
            f"the longest before {table.describe(later[[steps.argmax()]])[0]}, and lag() counts rows, not time."
        )
        advice = "Fill the gaps, or make the lag's effect depend on the length of the step."
        findings.append(Finding(code="uneven-steps", severity="warning", message=message, advice=advice))
    return findings


def _model_notes(model: Model, rows: Ints) -> list[Finding]:
    findings = [
        Finding(
            code="unit-bins",
            severity="note",
            model=model.name,
            message=f"{response} is fitted and scored by the probability of lying within 0.5 of each value.",
            advice="That puts this continuous model on the scale of the count models.",
        )
        for response in sorted(model.binned)
    ]
    for response, sides in censored_kinds(model, rows).items():
        right, left, intervals = (np.count_nonzero(sides == kind) for kind in (RIGHT, LEFT, INTERVAL))
        message = f"Of {len(rows):,} values of {response}, {right:,} are right-censored and {left:,} left-censored."
        if intervals:
            message += f" {intervals:,} lie in an interval."
        advice = "If those counts are not what you expect, check that the flag is true where a row is censored."
        findings.append(
            Finding(code="censored-rows", severity="note", model=model.name, message=message, advice=advice)
        )
    return findings
