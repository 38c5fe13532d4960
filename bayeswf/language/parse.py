"""Text to syntax trees. One grammar serves formulas, statements and expressions."""

import math
import re
from collections.abc import Iterator
from functools import cache, reduce
from itertools import islice, zip_longest
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from bayeswf.core.errors import InputError, Place
from bayeswf.language.syntax import IDENTIFIER, Call, Define, Expr, Name, Number, Statement, Text, Tilde, call, children

# Far above what anyone writes, and low enough that a hostile text is refused at once and no recursion runs deep.
MAX_LENGTH = 100_000
MAX_DEPTH = 60
MAX_STATEMENTS = 5000
_LONGEST_QUOTE = 70  # characters of a text that a message repeats

_QUOTED = r"`(?:[^`]|``)+`"
_STRING = r'"(?:[^"]|"")*"' + r"|'(?:[^']|'')*'"
_GRAMMAR = rf"""
    start: items [RELATION test] ";"?
    items: test ("," test)*
    ?test: both (OR both)* -> chain
    ?both: negation (AND negation)* -> chain
    ?negation: ("not" | "!") negation -> negate | comparison
    comparison: sum (COMPARE sum)*
    sum: product (SIGN product)*
    ?product: cross (TIMES cross)* -> chain
    ?cross: unary (COLON unary)* -> chain
    ?unary: SIGN unary -> signed | atom (POWER unary)? -> chain
    ?atom: NUMBER -> number | STRING -> text | "(" test ")" | "[" items "]" -> vector | DOT -> dot
         | (NAME | QUOTED) ["[" items "]"] -> name
         | NAME "(" (argument ("," argument)*)? ")" -> function
    ?argument: test | NAME RELATION test -> keyword

    RELATION: /~|=(?!=)/
    OR: /\|\|?|or\b/
    AND: /&&?|and\b/
    COMPARE: /[<>]=?|[=!]=/
    SIGN: /[-+\u2212]/
    TIMES: /\*(?!\*)|\//
    POWER: /\^|\*\*/
    COLON: ":"
    DOT: "."
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    NAME: /{IDENTIFIER}/
    QUOTED: /{_QUOTED}/
    STRING: /{_STRING}/
    %ignore /\s+|#[^\n]*/
"""
_SPELLINGS = {"or": "|", "and": "&", "&&": "&", "**": "^"}
_HABITS = {  # of Stan, BUGS and R
    r"\)\s*T\s*[\[(]": "Truncate with keywords, as in normal(0, 1, lower=0).",
    r"//": "A comment starts with #.",
    r"^\s*(real|int|vector|array|parameters|model|data|for|target)\b\s*[^\s~=]": (
        "There are no blocks, declarations or loops: write name ~ distribution(...), or name[column] ~ for each level."
    ),
    r";\s*[^\s#]": "Put each statement on a line of its own.",
    r"%in%\s*c\(": 'Join comparisons with or, as in I(soil == "clay" or soil == "loam").',
    r"%in%": "Write a / b for b within a.",
}


def _unquote(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


class _Line(NamedTuple):
    """`left ~ right`, `left = right`, or the left side alone."""

    left: tuple[Expr, ...]
    relation: str | None
    right: Expr | None


def _links(rest: tuple[Token | Expr, ...]) -> list[tuple[str, Expr]]:
    """Each operator of a chain, with the operand that follows it."""
    symbols = [str(part) for part in rest if isinstance(part, Token)]
    return list(zip(symbols, (part for part in rest if not isinstance(part, Token)), strict=True))


@v_args(inline=True)
class _Build(Transformer):
    def start(self, left: tuple[Expr, ...], relation: Token | None, right: Expr | None) -> _Line:
        return _Line(left, relation, right)

    def items(self, *items: Expr) -> tuple[Expr, ...]:
        return items

    def chain(self, first: Expr, *rest: Token | Expr) -> Expr:
        for symbol, operand in _links(rest):
            first = call(_SPELLINGS.get(symbol, symbol), first, operand)
        return first

    def comparison(self, first: Expr, *rest: Token | Expr) -> Expr:
        """`a < x < b` is `a < x and x < b`."""
        tests, left = list[Expr](), first
        for symbol, right in _links(rest):
            tests.append(call(symbol, left, right))
            left = right
        return reduce(lambda one, other: call("&", one, other), tests) if tests else first

    def sum(self, first: Expr, *rest: Token | Expr) -> Expr:
        terms = (term if sign == "+" else call("neg", term) for sign, term in _links(rest))
        return Call("+", (first, *terms)) if rest else first

    def signed(self, sign: Token, operand: Expr) -> Expr:
        if sign == "+":
            return operand
        return Number(-operand.value) if isinstance(operand, Number) else call("neg", operand)

    def negate(self, operand: Expr) -> Expr:
        return call("not", operand)

    def number(self, token: Token) -> Expr:
        if not math.isfinite(float(token)):
            raise ValueError(f"the number {token} is too large")
        return Number(float(token))

    def text(self, token: Token) -> Expr:
        return Text(_unquote(token))

    def dot(self, token: Token) -> Expr:
        return Name(str(token))

    def vector(self, items: tuple[Expr, ...]) -> Expr:
        return Call("[]", items)

    def name(self, token: Token, index: tuple[Expr, ...] | None) -> Expr:
        return Name(_unquote(token) if token.type == "QUOTED" else str(token), index or ())

    def keyword(self, key: Token, relation: Token, value: Expr) -> tuple[str, Expr]:
        if relation != "=":
            raise ValueError("~ cannot stand inside a call")
        return str(key), value

    def function(self, name: Token, *arguments: Expr | tuple[str, Expr]) -> Expr:
        keywords = tuple(argument for argument in arguments if isinstance(argument, tuple))
        if len(dict(keywords)) < len(keywords):
            raise ValueError(f"{name}() is given the same keyword twice")
        if name in ("neg", "not"):
            raise ValueError(f"{name}() is not a function")
        return Call(str(name), tuple(argument for argument in arguments if not isinstance(argument, tuple)), keywords)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Build())


def _parse(text: str, place: Place) -> _Line:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The text is longer than the limit of {MAX_LENGTH:,} characters.", place, "Shorten it.")
    try:
        line: object = _parser().parse(text)
    except UnexpectedInput as error:
        raise _syntax_error(text, error, place) from None
    except ValueError as error:
        raise InputError(f"Cannot read '{_brief(text)}': {error}.", place) from None
    assert isinstance(line, _Line)
    _check_size([*line.left, line.right] if line.right else [*line.left], place)
    return line


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - len("...")] + "..."


def _syntax_error(text: str, error: UnexpectedInput, place: Place) -> InputError:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return InputError(
            f"'{_brief(text)}' ends too early.", place, "Close each bracket, and give each operator its operand."
        )
    start = error.pos_in_stream or 0
    habit = next((remedy for pattern, remedy in _HABITS.items() if re.search(pattern, text)), "")
    return InputError(
        f"Cannot read '{_brief(text)}' from '{_brief(text[start : start + 20])}' on.",
        place.below(text.count("\n", 0, start)),
        habit
        or "Look for a missing operator, comma or bracket. A name with spaces or symbols needs backticks: `my column`.",
    )


def _check_size(level: list[Expr], place: Place) -> None:
    """A chain of comparisons repeats its middle, so a tree can be far larger than its text."""
    remedy, size = "Name its parts in separate definitions.", 0
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
        if (size := size + len(level)) > MAX_LENGTH:
            raise InputError("The expression is too large.", place, remedy)
    if level:
        raise InputError(f"The expression is nested more than {MAX_DEPTH} deep.", place, remedy)


def parse_expression(text: str, place: Place) -> Expr:
    left, relation, _ = _parse(text, place)
    if relation or len(left) > 1:
        remedy = "Compare with ==, not =." if relation == "=" else "Write one expression, with . for a decimal point."
        raise InputError(f"'{_brief(text)}' is not a single expression.", place, remedy)
    return left[0]


def parse_formula(text: str, place: Place) -> tuple[Expr, Expr]:
    """The two sides of `response ~ terms`."""
    left, relation, right = _parse(text, place)
    if relation != "~" or right is None or len(left) > 1:
        raise InputError(f"'{_brief(text)}' is not a formula.", place, "Write it as: response ~ terms.")
    # The tree has forgotten any brackets, but only a bar without them would swallow a further term.
    if _is_bar(right) and _is_bar(_parse(f"{text.rstrip().removesuffix(';')}\n+ 1", place).right):
        raise InputError(
            f"In '{_brief(text)}', the group part has no brackets.", place, "Write it as: y ~ x + (1 + x | group)."
        )
    return left[0], right


def _is_bar(expr: Expr | None) -> bool:
    return isinstance(expr, Call) and expr.function in ("|", "||")


def parse_statements(text: str, place: Place) -> list[Statement]:
    if len(lines := list(islice(_logical_lines(text), MAX_STATEMENTS + 1))) > MAX_STATEMENTS:
        raise InputError(f"The model has more than {MAX_STATEMENTS:,} statements.", place, "Use indices.")
    return [_statement(line, place.below(offset)) for offset, line in lines]


def _statement(text: str, place: Place) -> Statement:
    left, relation, right = _parse(text, place)
    if right and relation == "~":
        return Tilde(left, right, place)
    if right and relation == "=" and len(left) == 1 and isinstance(left[0], Name):
        return Define(left[0], right, place)
    raise InputError(
        f"'{_brief(text)}' is not a statement.", place, "Write name ~ distribution(...) or name = expression."
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Statements with their line offsets. One runs on inside brackets, and before or after an operator."""
    lines = text.splitlines()
    codes = [re.sub(f"{_QUOTED}|{_STRING}|(#.*)", lambda m: "" if m[1] else "_", line).strip() for line in lines]
    filled = [number for number, code in enumerate(codes) if code]
    start, depth, has_tilde = None, 0, False
    for number, following in zip_longest(filled, filled[1:]):
        code, after = codes[number], "" if following is None else codes[following]
        start = number if start is None else start
        depth += code.count("(") + code.count("[") - code.count(")") - code.count("]")
        has_tilde = has_tilde or "~" in code
        is_unfinished = depth > 0 or code[-1] in "+-*/^,~="
        is_continued = after.startswith(tuple("+-*/")) and "~" not in after
        next_is_another = has_tilde and "~" in after  # so that an unclosed bracket is blamed on its own line
        if not (is_unfinished or is_continued) or not after or next_is_another:
            yield start, "\n".join(lines[start : number + 1])
            start, depth, has_tilde = None, 0, False
