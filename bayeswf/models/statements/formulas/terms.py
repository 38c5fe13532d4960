"""The right side of a formula as lists of terms, by the rules of R and lme4."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeGuard

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.language.functions import bind_arguments, whole_number
from bayeswf.language.syntax import IDENTIFIER, Call, Expr, Name, Number, children, label, names, unparse
from bayeswf.models.statements.formulas.membership import Members

# Stated limits, which keep the work of expanding a formula small.
MAX_TERMS = 2000
MAX_ORDER = 20  # variables in one interaction, and offsets in one formula
MAX_POWER = 10  # in (a + b + c)^2
_PRODUCTS_PER_TERM = 50  # that may be formed on the way, most of them repeats

DOT = Name(".")  # stands for every column that the left side does not name

type Term = tuple[Expr, ...]  # the variables that interact; none for the intercept


@record
class GroupTerms:
    """`(terms | group)`; the group has several variables where it is nested in others."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool
    covariance: Expr | None = None  # the `cov=` of gr()
    members: Members | None = None


@record
class Terms:
    """`special` are those that `special.py` has set apart from the fixed ones."""

    fixed: tuple[Term, ...]
    groups: tuple[GroupTerms, ...]
    offsets: tuple[Expr, ...]
    special: tuple[Call, ...] = ()

    def columns(self) -> list[str]:
        """The names that the terms read. One that is only subtracted is not among them."""
        terms = [*self.fixed, *(term for group in self.groups for term in (*group.terms, group.group)), self.offsets]
        terms += [group.members.weights for group in self.groups if group.members]
        return list(dict.fromkeys(name for variable in chain(*terms, self.special) for name in names(variable)))


def term_name(term: Term) -> str:
    return ":".join(map(label, term)) or "Intercept"


def is_wide(variable: Expr) -> TypeGuard[Call]:
    """Whether it is a basis, which stands for several columns."""
    return isinstance(variable, Call) and variable.function in ("poly", "bs")


def read_terms(expr: Expr, place: Place, others: Sequence[str] = ()) -> Terms:
    """`others` are the columns that a dot stands for."""
    return _Reader(place, others).read(expr)


def _is_sum(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "+"


def _addends(expr: Expr) -> list[Expr]:
    return [part for arg in children(expr) for part in _addends(arg)] if _is_sum(expr) else [expr]


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Expr], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(found.values())


@dataclass
class _Reader:
    """`formed` counts the products formed so far, repeats included, which bounds the work that a formula can ask."""

    place: Place
    others: Sequence[str]
    formed: int = 0

    def read(self, expr: Expr) -> Terms:
        fixed: dict[frozenset[Expr], Term] = {frozenset(): ()}
        groups: list[GroupTerms] = []
        offsets: list[Expr] = []
        for part in _addends(expr):
            match part:
                case Number(1) | Call("neg", (Number(0),)):
                    fixed[frozenset()] = ()
                case Number(0) | Number(-1) | Call("neg", (Number(1),)):
                    fixed.pop(frozenset(), None)
                case Call("|" | "||"):
                    groups += self._group_terms(part)
                case Call("offset"):
                    offsets.append(bind_arguments(part, ("x",), 1, self.place)["x"])
                case _:
                    self._include(fixed, part)
            self._check_count(len(fixed) + len(groups))
        if len(offsets) > MAX_ORDER:
            raise InputError(f"The formula has more than {MAX_ORDER} offsets.", self.place, "Add them up in one.")
        return Terms(tuple(sorted(fixed.values(), key=len)), tuple(groups), tuple(offsets))

    def _include(self, terms: dict[frozenset[Expr], Term], part: Expr) -> None:
        """Add the terms of one part of a sum, or remove them if it is subtracted."""
        if isinstance(part, Call) and part.function == "neg":
            for term in self._expand(part.args[0]):
                terms.pop(frozenset(term), None)
        else:
            for term in self._expand(part):
                terms.setdefault(frozenset(term), term)
        self._check_count(len(terms))

    def _group_terms(self, expr: Call) -> list[GroupTerms]:
        inner = self.read(expr.args[0])
        if inner.groups or inner.offsets or not inner.fixed:
            remedy = "Write them as (1 | group) or (x | group). Effects are correlated only within one such term."
            raise InputError(f"Cannot read the group effects '{unparse(expr)}'.", self.place, remedy)
        if isinstance(right := expr.args[1], Call) and right.function == "gr":
            return [self._known_group(inner.fixed, right, expr.function == "|")]
        if isinstance(right, Call) and right.function == "mm":
            members = Members.read(right, self.place)
            return [GroupTerms(inner.fixed, (Call("mm", right.args),), expr.function == "|", members=members)]
        return [GroupTerms(inner.fixed, group, expr.function == "|") for group in self._expand(expr.args[1])]

    def _known_group(self, terms: tuple[Term, ...], group: Call, correlated: bool) -> GroupTerms:
        given = bind_arguments(group, ("group", "cov"), 1, self.place)
        return GroupTerms(terms, (given["group"],), correlated, given.get("cov"))

    def _check_count(self, count: int) -> None:
        if count > MAX_TERMS:
            raise InputError(f"The formula has more than {MAX_TERMS:,} terms.", self.place, "Use fewer interactions.")

    def _interact(self, left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        self.formed += len(left) * len(right)
        self._check_count(self.formed // _PRODUCTS_PER_TERM)
        terms = _distinct(a + b for a in left for b in right)
        self._check_count(len(terms))
        if max(map(len, terms), default=0) > MAX_ORDER:
            raise InputError(f"An interaction has more than {MAX_ORDER} variables.", self.place, "Use fewer.")
        return terms

    def _expand(self, expr: Expr) -> list[Term]:
        match expr:
            case Call("+", args):
                kept: dict[frozenset[Expr], Term] = {}
                for arg in args:
                    self._include(kept, arg)
                return list(kept.values())
            case Call(":" | "*" | "/" as symbol, args):
                left, right = map(self._expand, args)
                if symbol == "/":  # a / b is a, and b within all the variables of a
                    outer = tuple(dict.fromkeys(chain(*left)))
                    return _distinct(left + self._interact([outer], right))
                main_effects = left + right if symbol == "*" else []
                return _distinct(main_effects + self._interact(left, right))
            case Call("^", (base, power)) if _is_sum(base) or base == DOT:
                found = terms = self._expand(base)
                for _ in range(whole_number(power, "The order of interactions", 1, MAX_POWER, self.place) - 1):
                    found = _distinct(found + self._interact(found, terms))
                return found
            case Name() if expr == DOT:
                return [(Name(column),) for column in self.others]
            case Name(_, ()):
                return [(expr,)]
            case Call("mm"):
                remedy = "Write it alone after a bar, as in (1 | mm(first, second))."
                raise InputError("mm() names groups, and is no term.", self.place, remedy)
            case Call("gr"):
                remedy = 'Write it alone after a bar, as in (1 | gr(species, cov="kin.csv")).'
                raise InputError("gr() names a group, and is no term.", self.place, remedy)
            case Call(name) if re.fullmatch(IDENTIFIER, name) and name not in ("neg", "not", "offset"):
                return [(expr,)]
        raise InputError(
            f"'{unparse(expr)}' is not a term that a formula can hold here.",
            self.place,
            "Put arithmetic inside I(), as in I(x^2), and add group effects and offsets with +.",
        )
