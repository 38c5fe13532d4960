"""A formula's two sides, and what the left one says of the response after its bar, as in `y | trials(n)`."""

from collections.abc import Callable, Mapping, Sequence

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language import lacking
from bayeswf.language.distributions import template
from bayeswf.language.functions import bind_arguments
from bayeswf.language.parse import parse_formula
from bayeswf.language.syntax import Call, Expr, call, total, unparse, walk
from bayeswf.models.statements.structure.censoring import as_code
from bayeswf.models.statements.structure.trials import added

type Additions = Mapping[str, Mapping[str, Expr]]  # by brms's name for each, its arguments by their names

_ARGUMENTS = {
    "trials": ("n",),
    "se": ("x", "sigma"),
    "cens": ("x", "y2"),
    "left_cens": ("x",),
    "weights": ("x",),
    "mi": (),
    "trunc": ("lower", "upper", "lb", "ub"),
}
_CENSORING_KEYWORDS = {"cens": "censored", "left_cens": "left_censored"}


@record
class Formula:
    left: Expr
    right: Expr
    place: Place


def read_sides(text: str, place: Place) -> tuple[Expr, Expr]:
    """The two sides, once it is known that they hold no term of another tool's, whose arguments need not be columns."""
    left, right = parse_formula(text, place)
    target = left.args[0] if isinstance(left, Call) and left.function == "|" else left
    for node in (*walk(target), *walk(right)):
        if isinstance(node, Call) and node.function in lacking.TERMS:
            raise lacking.unknown("term", node.function, lacking.TERMS, (), place)
    return left, right


def read_response(left: Expr, place: Place, has_columns: bool = False) -> tuple[Expr, Additions]:
    """The response, and the additions after its bar. Unless it `has_columns`, cbind() is a binomial's."""
    additions: dict[str, Mapping[str, Expr]] = {}
    while isinstance(left, Call) and left.function == "|":
        left, extra = left.args
        parts = extra.args if isinstance(extra, Call) and extra.function == "+" else [extra]
        additions.update(_addition(part, place) for part in parts)
    if isinstance(left, Call) and left.function == "cbind" and not has_columns:
        if len(left.args) != 2 or left.keywords or "trials" in additions:
            cause = "cbind() takes the successes and the failures, and then needs no trials()."
            remedy = "For parts of a whole, use family: multinomial or dirichlet. Otherwise write mvbind(a, b)."
            raise InputError(cause, place, remedy)
        successes, failures = left.args
        return successes, additions | {"trials": {"n": added(successes, failures)}}
    return left, additions


def is_imputing(left: Expr, place: Place) -> bool:
    """Whether it is the left side of a predictor's own formula, `x | mi() ~ terms`."""
    return "mi" in read_response(left, place, has_columns=True)[1]


def main_position(formulas: Sequence[str], locate: Callable[..., Place]) -> int:
    """Of the response's formula. As in brms, those of imputed predictors may come before it."""
    for position, text in enumerate(formulas):
        place = locate("formula", position)
        if not is_imputing(parse_formula(text, place)[0], place):
            return position
    return 0


def _addition(part: Expr, place: Place) -> tuple[str, Mapping[str, Expr]]:
    name = part.function.removeprefix("resp_") if isinstance(part, Call) else unparse(part)
    if isinstance(part, Call) and name in lacking.ADDITIONS:
        raise lacking.unknown("term", name, lacking.ADDITIONS, (), place)
    if not isinstance(part, Call) or name not in _ARGUMENTS:
        raise InputError(f"A response cannot carry '{unparse(part)}'.", place, nearest(name, _ARGUMENTS))
    required = 0 if name in ("trunc", "mi") else 1
    return name, bind_arguments(part, _ARGUMENTS[name], required, place)


def law_keywords(additions: Additions) -> dict[str, Expr]:
    """Truncation, censoring and weights, as the keywords of a likelihood statement."""
    keywords = dict(additions.get("trunc", {}))
    for name, keyword in _CENSORING_KEYWORDS.items():
        if name in additions:
            keywords[keyword] = additions[name]["x"]
    if end := additions.get("cens", {}).get("y2"):
        keywords["interval_end"] = end
    if "weights" in additions:
        keywords["weights"] = additions["weights"]["x"]
    return keywords


def plausible_spread(response: Expr, additions: Additions, table: Table) -> Expr:
    """The SD that the response may have: known errors add to it, and censoring or truncation hides some of it."""
    spread: Expr = call("spread", response)
    if "se" in additions:
        spread = template("sqrt(u^2 + mean(x^2))", {"u": spread, "x": additions["se"]["x"]})
    open_ended = [_open_ended(additions[name], table) for name in _CENSORING_KEYWORDS if name in additions]
    if open_ended:
        spread = template("u / max(mean(x == 0), 0.01)", {"u": spread, "x": total(open_ended)})
    return call("*", 2, spread) if "trunc" in additions else spread


def _open_ended(censoring: Mapping[str, Expr], table: Table) -> Expr:
    """Not 0 where a row is censored on one side. An interval hides little of the spread."""
    code = as_code(censoring["x"], table)
    return template("abs(code) == 1", {"code": code}) if "y2" in censoring else code
