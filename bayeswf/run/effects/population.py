"""The rows that an effect is averaged over: the fitted ones, or a table of cells with weights."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints, members
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.protocols.prediction import Forecaster
from bayeswf.core.records import record
from bayeswf.core.roles import label_uses
from bayeswf.core.table import Column, Table
from bayeswf.run.effects.answers import Question
from bayeswf.run.predict.copies import filled
from bayeswf.run.predict.new_rows import check_complete
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.cells import Reader
from bayeswf.workflow.tables.data import append_rows, other_sheet

MOST_SUBGROUPS = 1000  # more are the values of a measurement, and no table to read


@record(eq=False)
class Population:
    """Rows of `table`, sorted by their `subgroups`, which are positions in `labels`. The weights of each sum to 1."""

    table: Table
    rows: Ints
    weights: Floats
    subgroups: Ints
    labels: Sequence[str]

    def distinct(self, columns: Collection[str]) -> "Population":
        """Rows that are equal in these columns become one, with their weights added."""
        cells = self.subgroups
        for name in columns:
            column = self.table.column(name).take(self.rows)
            values, codes = np.unique(column.labels if column.numbers is None else column.numbers, return_inverse=True)
            cells = np.unique(cells * len(values) + codes, return_inverse=True)[1]
        _, first, inverse = np.unique(cells, return_index=True, return_inverse=True)
        return self._with(first, np.bincount(inverse, self.weights))

    def sample(self, most: int, order: Floats) -> "Population":
        """At most so many rows of each subgroup, at even steps of weight along `order`, which has a value for each row.

        If the order is that of the rows' means, this is a midpoint rule, and far closer than a random sample.
        """
        picks, weights = [], []
        for own in members(self.subgroups):
            if len(own) <= most:
                picks.append(own)
                weights.append(self.weights[own])
                continue
            ranked = own[np.argsort(order[own], kind="stable")]
            steps = np.searchsorted(np.cumsum(self.weights[ranked]), (np.arange(most) + 0.5) / most)
            chosen, counts = np.unique(ranked[steps], return_counts=True)
            picks.append(chosen)
            weights.append(counts / most)
        return self._with(np.concatenate(picks), np.concatenate(weights))

    def _with(self, positions: Ints, weights: Floats) -> "Population":
        return replace(self, rows=self.rows[positions], weights=weights, subgroups=self.subgroups[positions])


def of_fit(table: Table, rows: Ints, question: Question) -> Population:
    if question.weights:
        raise InputError("Weights need a table of cells to go with them.", remedy="Give that table with --data.")
    if question.by and question.by not in table:
        remedy = "A saved run keeps only the columns that it read. For another, give the data file with --data."
        cause = f"The run has no column '{question.by}'."
        raise InputError(cause, remedy=f"{nearest(question.by, table.columns)} {remedy}")
    by = table.column(question.by).take(rows) if question.by else None
    return _split(table, rows, np.ones(len(rows)), by, question)


def of_file(
    stored: Table, like: int, spec: DataSpec, question: Question, models: Sequence[Forecaster], given: Collection[str]
) -> Population:
    """The rows of `question.data`, appended to the table of the fits, of which `like` is a row.

    The file need not have the `given` columns, which the question sets, nor those that only the noise reads.
    """
    assert question.data is not None
    needs = [model.needs for model in models]
    if any(each.lags or each.has_states for each in needs):
        cause = "A model with lags or differential equations cannot be averaged over other rows."
        raise InputError(cause, remedy="Leave out --data, or use `predict --draws` and average its draws.")
    read = list(dict.fromkeys(name for each in needs for name in each.columns))
    needed = [name for name in read if name not in given and any(_is_mean_input(model, name) for model in models)]
    reader = Reader(other_sheet(question.data, spec, stored), spec)
    _check_sizes(question, models, needed, [name for name in needed if name not in reader.sheet])
    table = append_rows(stored, spec, question.data, needed, label_uses([each.roles for each in needs], stored))
    rows = np.arange(len(stored), len(table))
    if spec.missing == "drop" and not question.weights:  # a cell of a census may not go unseen
        gaps = np.any([table.column(name).missing[rows] for name in needed], axis=0)
        rows = rows[~gaps] if needed and not gaps.all() else rows
    check_complete(table, rows, needed)
    table = filled(table, rows, [name for name in read if name not in needed], like)
    if not given:
        for model in models:
            model.check(table, rows, rows)

    def column(name: str) -> Column:
        if name not in reader.sheet:
            place = Place(str(question.data))
            raise InputError(f"The file has no column '{name}'.", place, nearest(name, reader.sheet.cells))
        return table.column(name).take(rows) if name in needed else reader.column(name).take(rows - len(stored))

    weights = _weights(column(question.weights), table, rows, question.weights) if question.weights else None
    by = column(question.by) if question.by else None
    return _split(table, rows, np.ones(len(rows)) if weights is None else weights, by, question)


def _check_sizes(
    question: Question, models: Sequence[Forecaster], needed: Sequence[str], lacking: Sequence[str]
) -> None:
    """A census often names its counts as the survey did its trials or exposures, or else has no such column."""
    sizes = [name for name in needed if any(name in model.plot_hints.offsets for model in models)]
    successes = {name for model in models for name in model.responses}  # of cbind(), whose trials are a sum
    settings = " ".join(f"--at {name}={0 if name in successes else 1}" for name in sizes or [str(question.weights)])
    place, remedy = Place(str(question.data)), f"For a share or a rate, add {settings}."
    if question.weights in needed:
        cause = f"'{question.weights}' holds the weights and the mean reads it, so a cell's size would count twice."
        raise InputError(cause, place, f"{remedy} To use it both ways, weight by a copy of the column.")
    if absent := [name for name in sizes if name in lacking]:
        raise InputError(
            f"The file has no column '{absent[0]}', which gives a row's trials or exposure.", place, remedy
        )


def _is_mean_input(model: Forecaster, name: str) -> bool:
    return name in model.needs.columns and name not in model.needs.noise


def _weights(column: Column, table: Table, rows: Ints, name: str) -> Floats:
    numbers = np.full(len(rows), np.nan) if column.numbers is None or column.text is not None else column.numbers
    if len(bad := rows[~(np.isfinite(numbers) & (numbers >= 0))]):
        remedy = "Give each row its count or share of the population."
        raise InputError("A weight must be a number, 0 or more.", table.place(bad[0], name), remedy)
    if not numbers.any():
        raise InputError("Every weight is 0.", table.place(rows[0], name), "Choose another column of weights.")
    return numbers


def _split(table: Table, rows: Ints, weights: Floats, by: Column | None, question: Question) -> Population:
    """Rows of no weight are left out, and so is a subgroup that has only those."""
    if by is not None and by.missing.any():
        place = table.place(rows[by.missing][0], question.by)
        raise InputError("This row belongs to no subgroup.", place, "Fill it in, or choose another --by.")
    kept = np.flatnonzero(weights)
    labels, codes = (np.array([""]), np.zeros(len(kept), dtype=np.int64)) if by is None else by.take(kept).factor
    if len(labels) > MOST_SUBGROUPS:
        cause = f"'{question.by}' has {len(labels):,} values, and the limit of subgroups is {MOST_SUBGROUPS:,}."
        raise InputError(cause, remedy=f"To see an effect at a few of its values, use --at {question.by}=V1,V2.")
    order = np.argsort(codes, kind="stable")
    shares = weights[kept] / np.bincount(codes, weights[kept])[codes]
    return Population(table, rows[kept][order], shares[order], codes[order], labels.tolist())
