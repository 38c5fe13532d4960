"""The left side of a likelihood: which column it explains, and how to get back from a transform to that column."""

from dataclasses import replace

import numpy as np

from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.table import Column, Table, label_values
from bayeswf.language.distributions import template
from bayeswf.language.functions import is_reduction, is_true
from bayeswf.language.syntax import (
    Call,
    Expr,
    Name,
    Tilde,
    call,
    listed,
    names,
    rewrite,
    substitute,
    total,
    unparse,
    walk,
)
from bayeswf.models.statements.structure.censoring import as_code
from bayeswf.models.statements.structure.laws import CATEGORICAL, JOINT, ORDINAL, Law, read_law, refuse_ordered
from bayeswf.models.statements.structure.names import respelt
from bayeswf.models.statements.structure.structure import Likelihood
from bayeswf.models.statements.structure.trials import counts
from bayeswf.models.statements.structure.vectors import Vectors, with_lists

MAX_OUTCOMES = 100  # a response with more values is hardly categorical, and each costs a parameter
CENSORING = ("censored", "left_censored", "interval_end")
_OF_LIKELIHOODS = (*CENSORING, "weights", "scored")  # the keywords that are no part of the distribution

# By function and the position of the response in it: the inverse, in the result t and the other operand c.
_INVERSES = {
    ("I", 0): "t",
    ("neg", 0): "-t",
    ("log", 0): "exp(t)",
    ("log1p", 0): "expm1(t)",
    ("log10", 0): "10^t",
    ("exp", 0): "log(t)",
    ("sqrt", 0): "t^2",
    ("logit", 0): "inv_logit(t)",
    ("*", 0): "t / c",
    ("*", 1): "t / c",
    ("/", 0): "t * c",
    ("/", 1): "c / t",
    ("^", 0): "abs(t)^(1 / c)",
}


def _reads_own_row(expr: Expr) -> bool:
    return not is_reduction(expr) and not (isinstance(expr, Call) and expr.function == "lag")


def unscaled(expr: Expr) -> Expr | None:
    if isinstance(expr, Call) and expr.function == "scale" and len(expr.args) == 1:
        return template("(y - mean(y)) / sd(y)", {"y": expr.args[0]})
    return None


def invert(target: Expr, response: str, result: Expr) -> Expr | None:
    """The response as an expression of `result`, the target's value; None unless the response stands in it once."""
    while isinstance(target, Call):
        spots = [spot for spot, arg in enumerate(target.args) if Name(response) in walk(arg, _reads_own_row)]
        others = [arg for spot, arg in enumerate(target.args) if spot not in spots]
        if len(spots) != 1:
            return None
        rule = "t - c" if target.function == "+" else _INVERSES.get((target.function, spots[0]))
        if rule is None:
            return None
        result, target = template(rule, {"t": result, "c": total(others)}), target.args[spots[0]]
    return result if target == Name(response) else None


def split_censoring(law: Expr) -> tuple[Expr, dict[str, Expr]]:
    if not isinstance(law, Call):
        return law, {}
    kept = tuple(pair for pair in law.keywords if pair[0] not in _OF_LIKELIHOODS)
    return replace(law, keywords=kept), {key: value for key, value in law.keywords if key in _OF_LIKELIHOODS}


def read_likelihood(
    statement: Tilde, target: Expr, table: Table, vectors: Vectors
) -> tuple[Likelihood, tuple[str, ...]]:
    """The likelihood, and the labels of its response if that is text."""
    place, (written, flags) = statement.place, split_censoring(statement.law)
    law = with_lists(read_law(written, place), vectors, place)
    target = rewrite(respelt(target, place), unscaled)
    weights = read_weights(flags.pop("weights"), table, place) if "weights" in flags else None
    scored = is_true("scored", flags.pop("scored", Name("true")), place)
    if not scored and (flags or not isinstance(target, Name)):
        raise InputError("With scored=false, the left side is a plain column, and is not censored.", place)
    refuse_ordered(law, place)
    if law.name in JOINT:
        raise InputError(f"{law.name}() is for parameters, and '{unparse(target)}' is data.", place)
    if flags and (not law.has_cdf or law.name in CATEGORICAL):
        raise InputError(f"{law.name}() cannot be censored.", place, "Remove censored=, or use another distribution.")
    columns = [name for name in names(target) if name in table]
    if not columns:
        table.column(next(iter(names(target)), unparse(target)), place)
    totals = names(total(counts(law)))  # in `n - failed ~ binomial(n, p)`, what is random is `failed`
    response = next((name for name in columns if name not in totals), columns[0])
    if not (isinstance(target, Name) or invert(target, response, Name(response))):
        raise InputError(
            f"'{unparse(target)}' cannot be turned back into '{response}', so its score could not be compared.",
            place,
            "Transform the response with log, sqrt, logit or arithmetic, or add the new response to the data file.",
        )
    likelihood = _censored(Likelihood(response, target, law, place, scored=scored, weights=weights), flags, table)
    labelled = table.column(response).numbers is None
    if law.name not in CATEGORICAL and not (labelled and law.name == "bernoulli"):
        return likelihood, ()
    if not isinstance(target, Name):
        raise InputError(f"The response of {law.name}() must be a plain column.", place)
    labels, outcomes = _outcomes(law, response, table, place)
    return replace(likelihood, outcomes=outcomes), labels


def read_weights(given: Expr, table: Table, place: Place) -> str:
    if not isinstance(given, Name) or given.index:
        raise InputError(f"Weights are a plain column, not '{unparse(given)}'.", place, "Add them to the data file.")
    table.column(given.id, place)
    return given.id


def _censored(likelihood: Likelihood, given: dict[str, Expr], table: Table) -> Likelihood:
    """As in brms, the end of an interval is written on the scale of the left side."""
    kind, left, end = map(given.get, CENSORING)
    target, place = likelihood.target, likelihood.place
    if end and not kind:
        raise InputError("interval_end= needs censored=.", place, "Mark each interval with the code 2 or its label.")
    if isinstance(end, Name) and not isinstance(target, Name):
        alike = unparse(substitute(target, {likelihood.response: end}))
        raise InputError(
            f"The response is {unparse(target)}, so the scale of the interval's end '{end.id}' is in doubt.",
            place,
            f"Write {alike} for it, or I({unparse(end)}) if it is on that scale already.",
        )
    raw_end = end and invert(target, likelihood.response, end)
    return replace(likelihood, censored=kind and as_code(kind, table), left_censored=left, interval_end=raw_end)


def _outcomes(law: Law, response: str, table: Table, place: Place) -> tuple[tuple[str, ...], tuple[float, ...]]:
    column = table.column(response)
    labels = _labels(law, response, column, place) if column.numbers is None else column.present
    values = np.arange(len(labels)) if column.numbers is None else np.unique(column.numbers[~column.missing])
    if column.numbers is None and law.name == "categorical_logit":
        values = values[np.isin(labels, column.present)]
    expected = _outcome_count(law, len(values))
    if column.numbers is not None and len(values) < expected and np.isin(values, np.arange(1, expected + 1)).all():
        values = np.arange(1, expected + 1)
    if len(values) != expected:
        raise InputError(
            f"'{response}' has {len(values)} distinct values ({listing(labels)}), and this {law.name} has {expected}.",
            place,
            "Mend the data, or use a distribution with that many outcomes.",
        )
    return labels if column.numbers is None else (), tuple(map(float, values))


def _outcome_count(law: Law, found: int) -> int:
    """Cutpoints that stand as one name are as many as the values that were `found` ask for."""
    if law.name == "bernoulli":
        return 2
    if law.name not in ORDINAL:
        return len(listed(law.args[-1]))
    if isinstance(law.args[-1], Name):
        return min(max(found, 2), MAX_OUTCOMES)
    return len(listed(law.args[-1])) + 1


def _labels(law: Law, response: str, column: Column, place: Place) -> tuple[str, ...]:
    """A text response's labels in order, with any that are declared and in no row: each keeps its cutpoint."""
    labels = tuple(dict.fromkeys([*column.levels, *column.present]))
    if law.name == "bernoulli" and len(labels) > 2:
        return column.present
    if law.name in ORDINAL and not are_ranked(labels, column):
        raise InputError(
            f"The order of the labels in '{response}' ({listing(labels)}) is not known.",
            place,
            f"List them from the lowest to the highest in data.levels, as in levels: {{{response}: [low, mid, high]}}.",
        )
    return labels


def are_ranked(labels: tuple[str, ...], column: Column) -> bool:
    """Whether someone chose this order, or it is that of the numbers which the labels spell."""
    if column.levels and not column.incidental:
        return labels == column.levels
    values = label_values(labels)
    return values is not None and bool(np.all(np.diff(values) >= 0))


def position(likelihood: Likelihood) -> Expr:
    """What the law is evaluated at: the target, or the position of the response among the outcomes."""
    if not likelihood.outcomes:
        return likelihood.target
    return total([call(">=", likelihood.target, outcome) for outcome in likelihood.outcomes[1:]])
