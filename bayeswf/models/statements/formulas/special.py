"""Terms that bring parameters and statements of their own, such as `s(x)`. A new kind is a row in one of the tables."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import TypeGuard

from bayeswf.core.errors import InputError, Place
from bayeswf.language import lacking
from bayeswf.language.syntax import Call, Expr, total, unparse, walk
from bayeswf.models.statements.formulas.autoregression import write_autoregression
from bayeswf.models.statements.formulas.monotonic import write_monotonic
from bayeswf.models.statements.formulas.predictor import PredictorWriter
from bayeswf.models.statements.formulas.processes import write_process
from bayeswf.models.statements.formulas.smooths import write_smooth
from bayeswf.models.statements.formulas.terms import Terms

# Each adds the term's statements to the predictor's, and gives what the term adds to the linear predictor.
ADDENDS: dict[str, Callable[[PredictorWriter, Call], list[Expr]]] = {
    "s": write_smooth,
    "t2": write_smooth,
    "mo": write_monotonic,
    "gp": write_process,
}

# Each takes the mean, after the link, and the response on that scale, and gives the mean that the likelihood gets.
OF_ERRORS: dict[str, Callable[[PredictorWriter, Call, Expr, Expr], Expr]] = {
    "ar": write_autoregression,
}


def _is_special(variable: Expr) -> TypeGuard[Call]:
    if not isinstance(variable, Call) or "column" in dict(variable.keywords):  # one column of a basis is plain data
        return False
    return variable.function in ADDENDS or variable.function in OF_ERRORS


def set_apart(terms: Terms, place: Place) -> Terms:
    """With these terms moved from `fixed` to `special`."""
    special = [term[0] for term in terms.fixed if len(term) == 1 and _is_special(term[0])]
    fixed = tuple(term for term in terms.fixed if len(term) != 1 or term[0] not in special)
    grouped = [term for group in terms.groups for term in (*group.terms, group.group)]
    for variable in chain(*fixed, *grouped, terms.offsets):
        if inner := next(filter(_is_special, walk(variable)), None):
            remedy = lacking.NOT_ALONE.get(inner.function, "Add it with +.")
            raise InputError(f"'{unparse(inner)}' can only be a term by itself.", place, remedy)
    return replace(terms, fixed=fixed, special=tuple(each for each in special if isinstance(each, Call)))


def with_addends(eta: Expr, predictor: PredictorWriter, terms: Terms) -> Expr:
    """The linear predictor `eta` of the ordinary terms, with the special ones added."""
    wanted = [term for term in terms.special if term.function in ADDENDS]
    addends = [addend for term in wanted for addend in ADDENDS[term.function](predictor, term)]
    return total([*(eta.args if isinstance(eta, Call) and eta.function == "+" else [eta]), *addends])


def of_errors(terms: Terms) -> list[Call]:
    return [term for term in terms.special if term.function in OF_ERRORS]
