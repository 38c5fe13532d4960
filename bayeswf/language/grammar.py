"""The one grammar of formulas, statements and expressions, read by recursive descent.

line:       items [("~" | "=") test] [";"]
items:      test ("," test)*
test:       both (("|" | "||" | "or") both)*
both:       negation (("&" | "&&" | "and") negation)*
negation:   ("not" | "!") negation | sum (COMPARISON sum)*
sum:        product (SIGN product)*
product:    cross (("*" | "/") cross)*
cross:      unary (":" unary)*
unary:      SIGN unary | atom [("^" | "**") unary]
atom:       NUMBER | STRING | "." | "(" test ")" | "[" items "]" | name ["[" items "]"] | NAME "(" arguments ")"
arguments:  [[NAME "="] test ("," [NAME "="] test)*]
"""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from bayeswf.language.syntax import IDENTIFIER, Call, Expr, Name, Number, Text, call

QUOTED = r"`(?:[^`]|``)+`"
STRING = r'"(?:[^"]|"")*"' + r"|'(?:[^']|'')*'"

_BLANK = re.compile(r"(?:\s+|#[^\n]*)*")
_RELATION, _OR, _AND, _NOT = map(re.compile, (r"~|=(?!=)", r"\|\|?|or\b", r"&&?|and\b", r"not(?![\w.])|!"))
_COMPARISON, _SIGN = re.compile(r"[<>]=?|[=!]="), re.compile(r"[-+\u2212]")
_TIMES, _COLON, _POWER = map(re.compile, (r"\*(?!\*)|/", ":", r"\^|\*\*"))
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NAME, _QUOTED, _STRING = map(re.compile, (IDENTIFIER, QUOTED, STRING))
_SPELLINGS = {"or": "|", "and": "&", "&&": "&"}


class Line(NamedTuple):
    """`left ~ right`, `left = right`, or the left side alone."""

    left: tuple[Expr, ...]
    relation: str | None
    right: Expr | None


class Unexpected(Exception):
    """The grammar has no place for what stands at `position`, which may be the end of the text."""

    def __init__(self, position: int) -> None:
        self.position = position


def read_line(text: str) -> Line:
    """Raises `Unexpected`, or a ValueError that says what is wrong with a text that does fit the grammar."""
    return _Reader(text).line()


def _unquote(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


class _Reader:
    """A method for each rule. `_at` is always past any blanks and comments."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        blank = _BLANK.match(self._text, position)
        self._at = blank.end() if blank else position

    def _take(self, pattern: re.Pattern[str]) -> str | None:
        if not (found := pattern.match(self._text, self._at)):
            return None
        self._move_to(found.end())
        return found[0]

    def _skip(self, mark: str) -> bool:
        if is_there := self._text.startswith(mark, self._at):
            self._move_to(self._at + len(mark))
        return is_there

    def _closed[T](self, inside: T, bracket: str) -> T:
        if not self._skip(bracket):
            raise Unexpected(self._at)
        return inside

    def line(self) -> Line:
        left, relation = self._listed(self._test), self._take(_RELATION)
        right = self._test() if relation else None
        self._skip(";")
        if self._at < len(self._text):
            raise Unexpected(self._at)
        return Line(left, relation, right)

    def _listed[T](self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self._skip(","):
            items.append(item())
        return tuple(items)

    def _chain(self, operand: Callable[[], Expr], operator: re.Pattern[str]) -> Expr:
        result = operand()
        while symbol := self._take(operator):
            result = call(_SPELLINGS.get(symbol, symbol), result, operand())
        return result

    def _test(self) -> Expr:
        return self._chain(lambda: self._chain(self._negation, _AND), _OR)

    def _negation(self) -> Expr:
        """`a < x < b` is `a < x and x < b`."""
        if self._take(_NOT):
            return call("not", self._negation())
        tests, left = list[Expr](), self._sum()
        while symbol := self._take(_COMPARISON):
            right = self._sum()
            tests.append(call(symbol, left, right))
            left = right
        return reduce(lambda one, other: call("&", one, other), tests) if tests else left

    def _sum(self) -> Expr:
        terms = [self._chain(self._cross, _TIMES)]
        while sign := self._take(_SIGN):
            term = self._chain(self._cross, _TIMES)
            terms.append(term if sign == "+" else call("neg", term))
        return Call("+", tuple(terms)) if len(terms) > 1 else terms[0]

    def _cross(self) -> Expr:
        return self._chain(self._unary, _COLON)

    def _unary(self) -> Expr:
        if not (sign := self._take(_SIGN)):
            base = self._atom()
            return call("^", base, self._unary()) if self._take(_POWER) else base
        operand = self._unary()
        if sign == "+":
            return operand
        return Number(-operand.value) if isinstance(operand, Number) else call("neg", operand)

    def _atom(self) -> Expr:
        if name := self._take(_NAME):
            return self._call(name) if self._skip("(") else self._indexed(name)
        if number := self._take(_NUMBER):
            if not math.isfinite(float(number)):
                raise ValueError(f"the number {number} is too large")
            return Number(float(number))
        if self._skip("("):
            return self._closed(self._test(), ")")
        if self._skip("["):
            return Call("[]", self._closed(self._listed(self._test), "]"))
        if quoted := self._take(_QUOTED):
            return self._indexed(_unquote(quoted))
        if string := self._take(_STRING):
            return Text(_unquote(string))
        if self._skip("."):
            return Name(".")
        raise Unexpected(self._at)

    def _indexed(self, name: str) -> Expr:
        return Name(name, self._closed(self._listed(self._test), "]") if self._skip("[") else ())

    def _call(self, name: str) -> Expr:
        arguments = () if self._skip(")") else self._closed(self._listed(self._argument), ")")
        keywords = tuple((key, value) for key, value in arguments if key)
        if len(dict(keywords)) < len(keywords):
            raise ValueError(f"{name}() is given the same keyword twice")
        if name in ("neg", "not"):
            raise ValueError(f"{name}() is not a function")
        return Call(name, tuple(value for key, value in arguments if not key), keywords)

    def _argument(self) -> tuple[str | None, Expr]:
        """With its keyword, if it has one."""
        start, key = self._at, self._take(_NAME)
        relation = self._take(_RELATION) if key else None
        if relation == "~":
            raise ValueError("~ cannot stand inside a call")
        if not relation:
            self._at, key = start, None
        return key, self._test()
