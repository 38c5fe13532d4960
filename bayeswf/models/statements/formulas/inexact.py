"""The terms `mi(x)` and `me(x, sd)`, which stand for the true value of a column, as `structure/true_values.py` has it.

They are written as any other variable, with default priors from the recorded values, and replaced afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.language.distributions import template
from bayeswf.language.functions import bind_arguments
from bayeswf.language.syntax import Call, Define, Expr, Name, Number, Statement, Tilde, call, label, rewritten, walk
from bayeswf.models.statements.formulas.formula import Lowering
from bayeswf.models.statements.formulas.predictor import WIDTH
from bayeswf.models.statements.formulas.sides import Formula, read_response

_NO = Name("false")
# True values from normal(mean, sd), measured with a normal error: the true one given the measured, and the measured.
_GIVEN_MEASURED = "normal(mean + (x - mean) * sd^2 / (sd^2 + error^2), sd * abs(error) / sqrt(sd^2 + error^2))"
_MEASURED = "normal(mean, sqrt(sd^2 + error^2))"


@record
class _TrueValues:
    """The statements for one column, and what stands for it in a predictor."""

    column: Name
    statements: list[Statement]
    value: Expr

    @classmethod
    def of(cls, column: Name, inexact: Expr, given: Expr, recorded: Expr, place: Place) -> "_TrueValues":
        """In the rows where `inexact` holds they have the law `given`. `recorded` is the law of the column."""
        assert isinstance(recorded, Call)
        true = Name(f"{column.id}_true")
        prior = Tilde((replace(true, index=(call("rows", column, inexact),)),), given, place, key="")
        likelihood = Tilde((column,), replace(recorded, keywords=(*recorded.keywords, ("scored", _NO))), place)
        return cls(column, [prior, likelihood], call("where", inexact, true, column))


def with_true_values(lines: list[Statement], main: Lowering, imputing: Sequence[Formula]) -> list[Statement]:
    """`lines` are the statements of `main`, with these terms as they were written."""
    if "mi" in main.additions:
        cause = "The response cannot be imputed: a row without it has nothing to score."
        raise InputError(cause, main.place, "Remove | mi(), and set data.missing: drop.")
    formulas = {read_response(each.left, each.place)[0]: each for each in imputing}
    if len(formulas) < len(imputing):
        raise InputError("A column has two formulas.", imputing[-1].place, "Keep one.")
    found: dict[Expr, _TrueValues] = {}
    for formula in (main.main, *main.further):
        for term in _terms_in(formula.right):
            if term not in found:
                is_imputed = term.function == "mi"
                found[term] = _imputed(term, main, formulas) if is_imputed else _measured(term, main, formula.place)
    _check_once_each(found, formulas, main.place)
    if not found:
        return lines
    recorded = {term: each.column for term, each in found.items()}
    true = {term: each.value for term, each in found.items()}
    replaced = [rewritten(line, (recorded if isinstance(line, Tilde) and line.default else true).get) for line in lines]
    return [*replaced[:-1], *(line for each in found.values() for line in each.statements), replaced[-1]]


def _terms_in(expr: Expr) -> list[Call]:
    return [node for node in walk(expr) if isinstance(node, Call) and node.function in ("mi", "me")]


def _check_once_each(found: Mapping[Expr, _TrueValues], formulas: Mapping[Expr, Formula], place: Place) -> None:
    terms: dict[Expr, Expr] = {}
    for term, each in found.items():
        if (first := terms.setdefault(each.column, term)) != term:
            raise InputError(f"'{label(first)}' and '{label(term)}' are two true values of one column.", place)
    for column, formula in formulas.items():
        if call("mi", column) not in found:
            cause = f"'{label(column)}' has a formula, and no term takes its imputed values."
            raise InputError(cause, formula.place, f"Write mi({label(column)}) in the formula of the response.")


def _column(given: Expr, term: Call, main: Lowering, place: Place) -> Name:
    if not isinstance(given, Name) or given.index or main.table.column(given.id, place).is_factor:
        cause = f"{term.function}() takes a column of numbers, and '{label(given)}' is not one."
        raise InputError(cause, place, "Put any transform in the data file. For labels, make 'unknown' one of them.")
    if main.table.column(given.id).missing.all():
        raise InputError(f"'{given.id}' has no value in any row.", place, "Leave it out.")
    return given


def _imputed(term: Call, main: Lowering, formulas: Mapping[Expr, Formula]) -> _TrueValues:
    column = _column(bind_arguments(term, ("x",), 1, main.place)["x"], term, main, main.place)
    if column not in formulas:
        remedy = f"Give a list of formulas, and add: {label(column)} | mi() ~ terms."
        raise InputError(f"'{label(term)}' needs a formula that predicts {column.id}.", main.place, remedy)
    formula = formulas[column]
    if inner := _terms_in(formula.right):
        cause = f"The formula of '{column.id}' cannot hold '{label(inner[0])}'."
        raise InputError(cause, formula.place, "Predict it from columns that are complete and exact.")
    plain = main.spec.model_copy(update={"family": None, "link": None, "group": None, "pooling": None})
    lowering = Lowering(plain, main.table, main.book, main.locate, formula, prefix=f"{column.id}_")
    own = {name for name, given in lowering.additions.items() if name != "weights" or given != main.additions.get(name)}
    if own - {"mi", "trunc"}:
        cause = "An imputed column takes only mi(), trunc() and the response's weights() after its bar."
        raise InputError(cause, formula.place)
    *priors, likelihood = lowering.statements()
    assert isinstance(likelihood, Tilde) and isinstance(likelihood.law, Call)
    (mean, sd), centre = likelihood.law.args, Name(f"{column.id}_mu")
    bounds = tuple((key, value) for key, value in likelihood.law.keywords if key != "weights")
    law = replace(likelihood.law, args=(centre, sd), keywords=bounds)
    values = _TrueValues.of(column, call("missing", column), law, law, formula.place)
    return replace(values, statements=[*priors, Define(centre, mean, formula.place), *values.statements])


def _measured(term: Call, main: Lowering, place: Place) -> _TrueValues:
    """As in brms, the true values are normal. A row whose error is 0 is exact."""
    given = bind_arguments(term, ("x", "sdx"), 2, place)
    column, error = _column(given["x"], term, main, place), given["sdx"]
    _check_error(error, main, place)
    mean, sd = Name(f"meanme_{column.id}"), Name(f"sdme_{column.id}")
    values = {"x": column, "error": error, "mean": mean, "sd": sd}
    default_mean = template(f"normal(centre(x), rounded({WIDTH} * spread(x)))", values)
    default_sd = template("half_student_t(3, rounded(spread(x)))", values)
    priors = [
        main.book.statement([mean], [mean.id, "meanme"], default_mean, place),
        main.book.statement([sd], [sd.id, "sdme"], default_sd, place, domain="positive"),
    ]
    laws = template(_GIVEN_MEASURED, values), template(_MEASURED, values)
    found = _TrueValues.of(column, call("!=", error, 0), *laws, place)
    return replace(found, statements=[*priors, *found.statements])


def _check_error(error: Expr, main: Lowering, place: Place) -> None:
    if isinstance(error, Number) and error.value < 0:
        raise InputError("The SD of a measurement's error cannot be negative.", place)
    if isinstance(error, Name) and len(odd := np.flatnonzero(main.table.numbers(error.id, place) < 0)):
        cause = "The SD of a measurement's error cannot be negative."
        raise InputError(cause, main.table.place(odd[0], error.id), "Mend the data. An exact value has an SD of 0.")
