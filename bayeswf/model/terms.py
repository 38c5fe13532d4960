"""The right side of a formula as lists of terms, by the rules of R and lme4."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from bayeswf.errors import InputError, Place
from bayeswf.language.functions import bind_arguments, whole_number
from bayeswf.language.syntax import Call, Expr, Name, Number, label, unparse

MAX_TERMS = 2000

type Term = tuple[Expr, ...]  # the variables that interact; none for the intercept


@dataclass(frozen=True)
class GroupTerms:
    """`(terms | group)`; the group has several variables where it is nested in others."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool


@dataclass(frozen=True)
class Terms:
    fixed: tuple[Term, ...]
    groups: tuple[GroupTerms, ...]
    offsets: tuple[Expr, ...]


def term_name(term: Term) -> str:
    return ":".join(map(label, term)) or "Intercept"


def read_terms(expr: Expr, place: Place) -> Terms:
    if isinstance(expr, Call) and expr.function in ("|", "||") and _is_sum(expr.args[0]):
        raise InputError(
            f"'{unparse(expr)}' has group effects and nothing else.",
            place,
            "Put the group part in brackets and add it to the other terms: y ~ x + (1 + x | group).",
        )
    return _read(expr, place)


def _is_sum(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "+"


def _read(expr: Expr, place: Place) -> Terms:
    fixed: dict[frozenset[Expr], Term] = {frozenset(): ()}
    groups: list[GroupTerms] = []
    offsets: list[Expr] = []
    for part in _addends(expr):
        match part:
            case Number(1) | Call("neg", (Number(0),)):
                fixed[frozenset()] = ()
            case Number(0) | Number(-1) | Call("neg", (Number(1),)):
                fixed.pop(frozenset(), None)
            case Call("neg", (removed,)):
                for term in _expand(removed, place):
                    fixed.pop(frozenset(term), None)
            case Call("|" | "||"):
                groups += _group_terms(part, place)
            case Call("offset"):
                offsets.append(bind_arguments(part, ("x",), 1, place)["x"])
            case _:
                for term in _expand(part, place):
                    fixed.setdefault(frozenset(term), term)
        _check_count(len(fixed) + len(groups), place)
    return Terms(tuple(sorted(fixed.values(), key=len)), tuple(groups), tuple(offsets))


def _addends(expr: Expr) -> list[Expr]:
    if isinstance(expr, Call) and expr.function == "+":
        return [part for arg in expr.args for part in _addends(arg)]
    return [expr]


def _group_terms(expr: Call, place: Place) -> list[GroupTerms]:
    inner = _read(expr.args[0], place)
    if inner.groups or inner.offsets or not inner.fixed:
        raise InputError(
            f"Cannot read the group effects '{unparse(expr)}'.", place, "Write them as (1 | group) or (x | group)."
        )
    return [GroupTerms(inner.fixed, group, expr.function == "|") for group in _expand(expr.args[1], place)]


def _check_count(count: int, place: Place) -> None:
    if count > MAX_TERMS:
        raise InputError(f"The formula has more than {MAX_TERMS:,} terms.", place, "Use fewer interactions.")


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Expr], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(found.values())


def _interact(left: Sequence[Term], right: Sequence[Term], place: Place) -> list[Term]:
    _check_count(len(left) * len(right) // 20, place)
    terms = _distinct(a + b for a in left for b in right)
    _check_count(len(terms), place)
    return terms


def _expand(expr: Expr, place: Place) -> list[Term]:
    match expr:
        case Call("+", args):
            terms: list[Term] = []
            for arg in args:
                if isinstance(arg, Call) and arg.function == "neg":
                    gone = set(map(frozenset, _expand(arg.args[0], place)))
                    terms = [term for term in terms if frozenset(term) not in gone]
                else:
                    terms += _expand(arg, place)
                _check_count(len(terms), place)
            return _distinct(terms)
        case Call(":" | "*" | "/" as symbol, args):
            left, right = (_expand(arg, place) for arg in args)
            if symbol == "/":
                return _distinct(left + _interact([sum(left, ())], right, place))
            return _distinct((left + right if symbol == "*" else []) + _interact(left, right, place))
        case Call("^", (base, power)) if _is_sum(base):
            terms = _expand(base, place)
            order = whole_number(power, "The order of interactions", 1, 10, place)
            return reduce(lambda found, _: _distinct(found + _interact(found, terms, place)), range(order - 1), terms)
        case Name(_, ()):
            return [(expr,)]
        case Call(function) if function.isidentifier() and function not in ("neg", "not", "offset"):
            return [(expr,)]
    raise InputError(
        f"'{unparse(expr)}' is not a term that a formula can hold here.",
        place,
        "Put arithmetic inside I(), as in I(x^2), and add group effects and offsets with +.",
    )
