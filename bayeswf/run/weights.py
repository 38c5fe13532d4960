"""A row with the weight w stands for w equal rows, and is written out as them.

So every method, check and effect sees the data that the weights abbreviate. A density merges equal rows again.
"""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.core.results import Finding
from bayeswf.core.table import Table, number_label
from bayeswf.models.candidate import Candidate
from bayeswf.workflow.spec import ModelSpec

MAX_ROWS = 2_000_000  # once written out; the results hold a score for each


def shared_column(candidates: Sequence[Candidate[ModelSpec]]) -> str | None:
    """The column of weights, which decides what the data are, and so must be that of every model."""
    weighted = next((each for each in candidates if each.reading.weights), None)
    if weighted is None:
        return None
    column = weighted.reading.weights
    for other in candidates:
        if other.reading.weights != column:
            raise InputError(
                f"'{weighted.entry.name}' weights the rows by '{column}', and '{other.entry.name}' does not. "
                "Scores of different data cannot be compared.",
                other.entry.place(),
                f"Write y | weights({column}) in each formula, and weights={column} in each likelihood statement. "
                "For a model of another kind, repeat the rows in the file.",
            )
        if other.reading.lags or other.reading.doses:
            cause = "A row that stands for several has no one place in a series, as lags and doses need."
            raise InputError(cause, other.entry.place(), "Give each observation a row of its own.")
    return column


def written_out(table: Table, column: str) -> tuple[Table, Finding]:
    """Each row as often as its weight says. The copies keep its line."""
    if table.column(column).numbers is None:
        raise InputError("A weight must be a number, and this is a label.", table.place(0, column), "Mend the column.")
    weights = table.numbers(column)
    if len(odd := np.flatnonzero((weights < 0) | (weights != np.floor(weights)))):
        raise InputError(
            f"A weight counts equal rows, so it is a whole number, 0 or more, and not {number_label(weights[odd[0]])}.",
            table.place(odd[0], column),
            f"For precisions, add the formula sigma ~ offset(-log({column}) / 2) instead. For survey weights, model "
            "what they depend on, and poststratify with `bayeswf effects --data`.",
        )
    of_data = weights[table.files == table.files[0]]  # without those of a test file
    if not of_data.any():
        raise InputError("Every weight is 0.", table.place(0, column), "Choose another column.")
    if weights.sum() > MAX_ROWS:
        raise InputError(
            f"The weights sum to {weights.sum():,.0f}, and the limit is {MAX_ROWS:,}.",
            table.place(int(weights.argmax()), column),
            "For counts of outcomes, use the family binomial or poisson on the counts themselves.",
        )
    message = f"By their weights in '{column}', {len(of_data):,} rows stand for {of_data.sum():,.0f}."
    advice = "Counts, scores and errors are of those, and the methods leave out one of them at a time."
    note = Finding(code="weighted-rows", severity="note", message=message, advice=advice)
    return table.take(np.repeat(np.arange(len(table)), weights.astype(np.int64))), note
