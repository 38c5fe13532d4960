"""From a question to the values that its columns are set to, with every check that needs no model's draws."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.core.protocols.prediction import Forecaster, RowNeeds
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.table import Column, Table, label_values, number_label
from bayeswf.run.effects.answers import Question
from bayeswf.run.predict.copies import Change, Scenario, numbers_like, set_to

CURVE_POINTS = 21  # twentieths of the range
TRUTHS = {"false": 0.0, "true": 1.0}  # as a table's cells are read
MOST_LEVELS = 200  # more are groups, whose means `by` gives at a far lower cost
MOST_CONDITIONS = 200  # combinations of the values in `at`
# The step of a slope's finite difference, in SDs of the column. Its error is about as large a share of the slope.
STEP, LEAST_STEP = 1e-5, 1e-8


@record(eq=False)
class Plan:
    """`conditions` are the combinations of the other columns' values, each with its labels.

    The column in question has `levels` to compare, the first being the reference, or else a `grid` for its curve.
    `step` is that of its slope, if it has one.
    """

    column: str | None
    conditions: Mapping[tuple[tuple[str, str], ...], Scenario]
    levels: Mapping[str, Change]
    grid: Mapping[float, Column]
    step: float | None
    findings: Sequence[Finding]


def plan(question: Question, table: Table, rows: Ints, models: Sequence[Forecaster]) -> Plan:
    """`rows` are the fitted ones."""
    name, needs = question.column, [model.needs for model in models]
    labels = {column for each in needs for column in each.roles.labels}
    for changed in filter(None, [name, *question.at]):
        _check_settable(changed, table, needs)
    cells, findings = {}, []
    for other, texts in question.at.items():
        fitted = table.column(other).take(rows)
        cells[other] = _cells(fitted, other, texts, other in labels)
        if not any(other in model.plot_hints.offsets for model in models):
            findings += _beyond(fitted, other, cells[other])
    conditions = _conditions({column: own for column, own in cells.items() if column != name})
    if name is None:
        return Plan(None, conditions, {}, {}, None, findings)
    if name in cells:
        return Plan(name, conditions, _changes(cells[name]), {}, None, findings)

    column = table.column(name).take(rows[~table.column(name).missing[rows]])
    if column.is_factor or set(np.unique(np.asarray(column.numbers))) <= {0, 1}:
        return Plan(name, conditions, _changes(_levels(column, name)), {}, None, findings)
    numbers = np.asarray(column.numbers)
    if not np.ptp(numbers):
        raise InputError(f"'{name}' is the same in every fitted row.", remedy=f"Give values with --at {name}=V1,V2.")
    if name in labels:
        return Plan(name, conditions, _changes(_levels(column, name)), {}, _step(numbers), findings)
    grid = np.linspace(numbers.min(), numbers.max(), CURVE_POINTS).tolist()
    if column.text is not None and not (numbers % 1).any():  # dates with no time of day
        grid = np.unique(np.round(grid)).tolist()
    return Plan(name, conditions, {}, {x: numbers_like(column, np.array([x])) for x in grid}, _step(numbers), findings)


def _check_settable(name: str, table: Table, needs: Sequence[RowNeeds]) -> None:
    used = list(dict.fromkeys(column for each in needs for column in each.columns if column not in each.noise))
    if name not in used:
        raise InputError(f"No model's mean reads a predictor '{name}'.", remedy=nearest(name, used))
    if any(name in each.events for each in needs):
        raise InputError(f"'{name}' holds doses, which cannot be set in every row.", remedy="Use `predict` instead.")
    if name in (table.time, table.series) and any(each.lags or each.has_states for each in needs):
        cause = f"'{name}' puts the rows in order, so it cannot be set in every row."
        raise InputError(cause, remedy=f"For the mean at each of its values, leave it out and give --by {name}.")


def _changes(cells: Mapping[str, Column]) -> dict[str, Change]:
    return {label: set_to(cell) for label, cell in cells.items()}


def _present(column: Column) -> dict[str, Column]:
    """A cell for each label that the column has."""
    labels, codes = column.factor
    first = np.unique(codes, return_index=True)[1]
    return {label: column.take(first[at : at + 1]) for at, label in enumerate(labels.tolist()) if label}


def _levels(column: Column, name: str) -> dict[str, Column]:
    if len(column.present) > MOST_LEVELS:
        cause = f"'{name}' has {len(column.present):,} levels, and the limit is {MOST_LEVELS}."
        raise InputError(cause, remedy=f"Choose some with --at {name}=A,B, or give --by {name} for their means.")
    return _present(column)


def _cells(column: Column, name: str, texts: Sequence[str], is_label: bool) -> dict[str, Column]:
    """Labels must be among the fitted ones, though a number that serves as one may be spelt otherwise."""
    if not texts:
        raise InputError(f"Give at least one value of '{name}'.")
    if not (is_label or column.is_factor):
        return {text: numbers_like(column, np.array([_number(column, name, text)])) for text in texts}
    known, found = _present(column), {}
    values = label_values(list(known))
    by_value = {} if values is None else dict(zip(values.tolist(), known, strict=True))
    for text in texts:
        number = label_values([text])
        label = text if text in known or number is None else by_value.get(number[0], text)
        if label not in known:
            raise InputError(f"'{name}' has no level '{text}' in the fitted rows.", remedy=nearest(text, known))
        found[label] = known[label]
    return found


def _number(column: Column, name: str, text: str) -> float:
    if text.casefold() in TRUTHS:
        return TRUTHS[text.casefold()]
    is_date = column.text is not None
    try:
        value = float((np.datetime64(text) - np.datetime64(0, "D")) / np.timedelta64(1, "D") if is_date else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        kind = "dates, such as 2024-03-31" if is_date else "numbers"
        raise InputError(f"'{name}' holds {kind}, and '{text}' is not one.", remedy="Part the values with commas.")
    return value


def _beyond(column: Column, name: str, cells: Mapping[str, Column]) -> list[Finding]:
    if column.numbers is None:
        return []
    low, high = np.nanargmin(column.numbers), np.nanargmax(column.numbers)
    least, most = column.numbers[[low, high]]
    outside = [label for label, cell in cells.items() if not least <= np.asarray(cell.numbers)[0] <= most]
    if not outside:
        return []
    ends = [number_label(least), number_label(most)] if column.text is None else column.text[[low, high]].tolist()
    message = f"{name} is set to {listing(outside)}, but the fitted rows run from {ends[0]} to {ends[1]}."
    advice = "No data hold the models there, and the intervals take their form on trust."
    return [Finding(code="extrapolated", severity="warning", message=message, advice=advice)]


def _conditions(cells: Mapping[str, Mapping[str, Column]]) -> dict[tuple[tuple[str, str], ...], Scenario]:
    if (count := math.prod(map(len, cells.values()))) > MOST_CONDITIONS:
        cause = f"The values to set make {count:,} combinations, and the limit is {MOST_CONDITIONS}."
        raise InputError(cause, remedy="Give fewer.")
    conditions: dict[tuple[tuple[str, str], ...], Scenario] = {}
    for labels in product(*cells.values()):
        given = tuple(zip(cells, labels, strict=True))
        conditions[given] = {name: set_to(cells[name][label]) for name, label in given}
    return conditions


def _step(numbers: Floats) -> float:
    """A column of one sign may be logged, so its step is also small beside its least value."""
    sd = float(np.std(numbers))
    if numbers.min() < 0 < numbers.max():
        return STEP * sd
    return float(np.clip(STEP * np.abs(numbers[numbers != 0]).min(), LEAST_STEP * sd, STEP * sd))


def new_groups(table: Table, columns: Sequence[str]) -> dict[str, Change]:
    """Put every row in a group that no row has. Each column's is its own, as two teams of a match must be."""
    numbers = [column.numbers for name in columns if (column := table.column(name)).numbers is not None]
    largest = max((np.nanmax(each) for each in numbers), default=0)
    changes = {}
    for at, name in enumerate(columns):
        column = table.column(name)
        if column.numbers is None:
            changes[name] = set_to(Column(text=np.array([f"(a new {name})"])))
        else:
            changes[name] = set_to(numbers_like(column, np.array([np.floor(largest) + 1 + at])))
    return changes
