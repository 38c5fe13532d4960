"""Rows that follow those which a function was fitted on: where in time they may stand, and how it is shown them."""

import numpy as np

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.models.pymc.facts import Recipe

EVEN = 1.15  # the ratio up to which two steps count as equal: months and years differ a little in length


def unknown(table: Table, recipe: Recipe) -> Bools:
    """The rows that lack a response."""
    return np.any([table.column(name).missing for name in (*recipe.reads.responses, *recipe.stand_ins)], axis=0)


def filled(table: Table, recipe: Recipe) -> Table:
    """The table with fitted rows' responses in place of those that are not known. No prediction reads them."""
    gaps, outcomes = unknown(table, recipe), (*recipe.reads.responses, *recipe.stand_ins)
    if recipe.failures and gaps.any():
        raise InputError(
            f"The model takes its number of trials from this response and '{recipe.failures[0]}' together.",
            table.place(int(gaps.argmax()), outcomes[0]),
            "Give both: only their sum matters. Or let the model read a column of trials.",
        )
    donors = np.where(gaps, np.arange(len(table)) % recipe.rows, np.arange(len(table)))
    return table.with_columns({name: table.column(name).take(donors) for name in outcomes})


def order(table: Table, recipe: Recipe, place: Place) -> Ints:
    """The order in which the function gets the rows. If it reads them in order, the new ones must go on in time."""
    old, new = np.arange(recipe.rows), np.arange(recipe.rows, len(table))
    if not recipe.in_order:
        return np.concatenate([old, new])
    if table.time is None:
        cause = "This model reads its rows in order, as with a lag or np.arange, so new rows must follow them in time."
        raise InputError(cause, place, "Set data.time, and data.series if there are several, and run it again.")
    _check_times(table, new, table.time)
    by_series = table.time_order
    if table.series and np.count_nonzero(np.diff(table.series_codes[old])) < len(np.unique(table.series_codes[old])):
        firsts = np.unique(table.series_codes, return_index=True)[1]  # each series is in one piece, and stays so
        by_series = by_series[np.argsort(firsts[table.series_codes[by_series]], kind="stable")]
        if np.array_equal(by_series[by_series < recipe.rows], old):
            return by_series
    return np.concatenate([old, new[np.lexsort((table.series_codes[new], table.numbers(table.time)[new]))]])


def _check_times(table: Table, new: Ints, time: str) -> None:
    codes, times, earlier = table.series_codes, table.numbers(time), table.lagged(1)
    ends = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(ends, codes[: new[0]], times[: new[0]])
    steps = np.where(earlier >= 0, times - times[earlier], np.nan)
    if len(early := new[(times[new] <= ends[codes[new]]) | (steps[new] == 0)]):
        raise InputError(
            "The model reads its rows in order, so it can only go on from the last of a series, one row at each time.",
            table.place(early[0], time),
            "Give later times, or write the model as a formula or statements.",
        )
    stored = steps[: new[0]][earlier[: new[0]] >= 0]
    if len(stored) and len(odd := new[(steps[new] > EVEN * stored.max()) | (steps[new] < stored.min() / EVEN)]):
        raise InputError(
            f"This row comes {steps[odd[0]]:g} after the one before it, but the model counts rows, and was fitted to "
            f"steps of {np.median(stored):g}.",
            table.place(odd[0], time),
            "Give a row for every step up to the last that you want.",
        )
