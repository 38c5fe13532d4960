"""First guesses from a table: a family for the response, and the columns that could predict it."""

import re
from collections.abc import Sequence

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table

# Rules of thumb for a first workflow, whose comments tell its reader what was chosen.
MOST_PREDICTORS = 8  # so that the formula fits on a line
MOST_LEVELS = 10  # a column with more labels is likelier a group or a name than a factor
ROWS_PER_COEFFICIENT = 5  # with fewer, the default priors decide the estimates
ROWS_PER_LEVEL = 3  # so that a level is still estimated when one of its rows is left out
MOST_MISSING = 0.1  # the share of the rows that one predictor may cost
LARGEST_LEAST_COUNT = 5  # whole numbers that never come this near 0 are likelier rounded measurements
OVERDISPERSED = 1.5  # the variance over the mean, which is 1 for Poisson counts
ROWS_OF_A_COUNTER = 20  # in a shorter table, 1, 2, 3, ... may well be a real predictor
COLLINEAR = 1e-3  # a singular value under this share of the largest is put down to rounding in the file

_PARAMETER_NAME = re.compile(r"(.*_)?Intercept|sigma|phi|(b|sd|r|cor)_.+")
_TOTAL_NAME = re.compile(r"(?i)(.*[\W_])?(n|size|total|trials|attempts|tested)([\W_].*)?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|key|uuid)|id[\W_].*|row(_?names?)?|obs|unnamed: \d+)|.*[a-z]I[dD]")


@record
class FamilyGuess:
    name: str
    reason: str


@record
class Predictors:
    """The columns to use, in the file's order, and for each of the others why not."""

    chosen: tuple[str, ...]
    left_out: dict[str, str]


def family(table: Table, response: str) -> FamilyGuess:
    """For a response with no missing value."""
    column, place = table.column(response), Place(table.files[0], key=f"column {response}")
    levels = len(column.factor[0])
    if levels < 2:
        raise InputError("The response has the same value in every row.", place, "Choose another column.")
    if column.numbers is None and levels <= MOST_LEVELS:
        return (
            FamilyGuess("bernoulli", "it has two labels")
            if levels == 2
            else FamilyGuess("categorical", "it holds labels")
        )
    if column.text is not None:
        cause = f"A response must be numbers or up to {MOST_LEVELS} labels, not values such as '{column.text[0]}'."
        raise InputError(cause, place, "Choose another column.")
    return _numeric_family(table.numbers(response))


def _numeric_family(y: Floats) -> FamilyGuess:
    if np.isin(y, (0, 1)).all():
        return FamilyGuess("bernoulli", "it is 0 or 1")
    if (y == np.round(y)).all() and 0 <= y.min() <= LARGEST_LEAST_COUNT:
        if y.var() > OVERDISPERSED * y.mean():
            return FamilyGuess("neg_binomial", "it holds counts that vary more than Poisson counts")
        return FamilyGuess("poisson", "it holds counts")
    if y.min() > 0 and _skewness(y) > max(1, 2 * abs(_skewness(np.log(y)))):
        return FamilyGuess("lognormal", "it is positive, with a long right tail")
    if y.min() > 0 and y.max() < 1:
        return FamilyGuess("beta", "it lies between 0 and 1")
    return FamilyGuess("normal", "it is a measurement")


def _skewness(x: Floats) -> float:
    return float(np.mean(((x - x.mean()) / x.std()) ** 3))


def predictors(table: Table, response: str, group: str | None) -> Predictors:
    """The first columns that can serve. None is chosen for how well it predicts, which would flatter the comparison."""
    chosen: list[str] = []
    left_out = dict.fromkeys(table.faults, "unreadable as it stands")
    design = np.zeros((len(table), 0))
    outcome = _coded(table.column(response))
    for name, column in table.columns.items():
        if name in (response, group):
            continue
        reason = _unfit(name, column)
        if not reason and group:
            reason = _between_groups(column, table.column(group))
        if not reason:
            wider = np.hstack([design, _coded(column)])
            crowded = len(chosen) == MOST_PREDICTORS or (chosen and wider.shape[1] > len(table) / ROWS_PER_COEFFICIENT)
            reason = "enough for a start" if crowded else _redundant(wider, outcome)
        if reason:
            left_out[name] = reason
        else:
            chosen.append(name)
            design = wider
    return Predictors(tuple(chosen), left_out)


def codes(table: Table, terms: Sequence[str]) -> list[str]:
    """The predictors whose numbers may be labels, as when R writes a factor with the levels 1 to 4."""
    levels = {name: np.unique(x) for name, x in _whole(table, terms).items()}
    return [name for name, x in levels.items() if 2 < len(x) <= MOST_LEVELS and x[0] > 0 and (np.diff(x) == 1).all()]


def trials(table: Table, response: str, terms: Sequence[str]) -> str | None:
    """A predictor that is named like a total, and that the counts never exceed."""
    totals = (name for name in _whole(table, terms) if _TOTAL_NAME.fullmatch(name))
    return next((name for name in totals if not (table.numbers(response) > table.numbers(name)).any()), None)


def _whole(table: Table, terms: Sequence[str]) -> dict[str, Floats]:
    known = {name: x[~np.isnan(x)] for name in terms if (x := table.column(name).numbers) is not None}
    return {name: x for name, x in known.items() if (x == np.round(x)).all()}


def _unfit(name: str, column: Column) -> str | None:
    counts = np.bincount(column.factor[1][~column.missing])
    counts = counts[counts > 0]
    if "`" in name or not name.isprintable():
        return "its name cannot be quoted"
    if _PARAMETER_NAME.fullmatch(name):
        return "named like a parameter"
    if len(counts) < 2:
        return "constant"
    if column.missing.mean() > MOST_MISSING:
        return "often missing"
    if _ID_NAME.fullmatch(name) or _counts_rows(column):
        return "looks like an id"
    if column.numbers is None:
        return "too many labels, or rare ones" if len(counts) > MOST_LEVELS or counts.min() < ROWS_PER_LEVEL else None
    return "dates" if column.text is not None else None


def _counts_rows(column: Column) -> bool:
    numbers = column.numbers
    if numbers is None or len(numbers) <= ROWS_OF_A_COUNTER:
        return False
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _between_groups(column: Column, group: Column) -> str | None:
    pairs = np.unique(np.stack([group.factor[1], column.factor[1]])[:, ~column.missing], axis=1)
    return "constant within groups" if pairs.shape[1] == len(np.unique(pairs[0])) else None


def _coded(column: Column) -> Floats:
    """Rows by coefficients, standardised; NaN where a value is missing."""
    if column.numbers is None:
        coded = (column.labels[:, None] == np.unique(column.labels[~column.missing])[1:]).astype(float)
        coded[column.missing] = np.nan
    else:
        coded = column.numbers[:, None]
    return np.asarray((coded - np.nanmean(coded, axis=0)) / np.nanstd(coded, axis=0))


def _redundant(design: Floats, outcome: Floats) -> str | None:
    for matrix, reason in (
        (design, "follows from other columns"),
        (np.hstack([design, outcome]), "gives the response"),
    ):
        whole = matrix[~np.isnan(matrix).any(axis=1)]
        if np.linalg.matrix_rank(whole - whole.mean(axis=0), rtol=COLLINEAR) < matrix.shape[1]:
            return reason
    return None
