"""The syntax tree, and its way back to text. An operator is a call whose function is the symbol."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from bayeswf.core.errors import Place
from bayeswf.core.records import record
from bayeswf.core.table import number_label

IDENTIFIER = r"[^\W\d][\w.]*"
KEYWORDS = ("and", "or", "not")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PRECEDENCE = {"|": 1, "||": 1, "&": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4)}
_PRECEDENCE |= {"+": 5, "*": 6, "/": 6, ":": 7, "neg": 8, "^": 9}


@record
class Number:
    value: float


@record
class Text:
    value: str


@record
class Name:
    """A column, parameter or defined quantity, with what stands in its square brackets."""

    id: str
    index: tuple["Expr", ...] = ()


@record
class Call:
    """A function or operator. A sum holds all its terms, with `neg` round those subtracted; `[]` is a list."""

    function: str
    args: tuple["Expr", ...]
    keywords: tuple[tuple[str, "Expr"], ...] = ()

    @cached_property
    def _hash(self) -> int:
        return hash((self.function, self.args, self.keywords))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Without the hash, which holds in this process only."""
        return Call, (self.function, self.args, self.keywords)


type Expr = Number | Text | Name | Call


@record
class Tilde:
    """`targets ~ law`. `default` marks a prior that the user did not write, and `key` is how they would write it."""

    targets: tuple[Expr, ...]
    law: Expr
    place: Place
    default: bool = False
    key: str | None = None


@record
class Define:
    """A `hidden` one is a step that a formula needs, and that the results leave out."""

    target: Name
    value: Expr
    place: Place
    hidden: bool = False


type Statement = Tilde | Define


def call(function: str, *args: Expr | float, **keywords: Expr | float) -> Call:
    def wrap(arg: Expr | float) -> Expr:
        return Number(float(arg)) if isinstance(arg, int | float) else arg

    return Call(function, tuple(map(wrap, args)), tuple((key, wrap(value)) for key, value in keywords.items()))


def total(terms: Sequence[Expr]) -> Expr:
    if len(terms) > 1:
        return Call("+", tuple(terms))
    return terms[0] if terms else Number(0.0)


def product(factors: Sequence[Expr]) -> Expr:
    if len(factors) > 1:
        return call("*", product(factors[:-1]), factors[-1])
    return factors[0] if factors else Number(1.0)


def listed(expr: Expr) -> tuple[Expr, ...]:
    """The items of a list, or the expression alone."""
    return expr.args if isinstance(expr, Call) and expr.function == "[]" else (expr,)


def children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Call):
        return expr.args + tuple(value for _, value in expr.keywords)
    return expr.index if isinstance(expr, Name) else ()


def walk(expr: Expr, enter: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """Every node, parents first and left to right, passing over the children of those that `enter` rejects."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        if enter(node):
            stack.extend(reversed(children(node)))


def names(expr: Expr) -> list[str]:
    return list(dict.fromkeys(node.id for node in walk(expr) if isinstance(node, Name)))


def rewrite(expr: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """Replace each outermost node for which `rule` gives a replacement."""
    if (replacement := rule(expr)) is not None:
        return replacement
    if isinstance(expr, Call):
        keywords = tuple((key, rewrite(value, rule)) for key, value in expr.keywords)
        return Call(expr.function, tuple(rewrite(arg, rule) for arg in expr.args), keywords)
    return Name(expr.id, tuple(rewrite(item, rule) for item in expr.index)) if isinstance(expr, Name) else expr


def rewritten(statement: Statement, rule: Callable[[Expr], Expr | None]) -> Statement:
    """The statement with `rewrite` applied to its right side."""
    if isinstance(statement, Define):
        return replace(statement, value=rewrite(statement.value, rule))
    return replace(statement, law=rewrite(statement.law, rule))


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    return rewrite(expr, lambda node: values.get(node.id) if isinstance(node, Name) else None)


def quote(name: str) -> str:
    plain = re.fullmatch(IDENTIFIER, name) and name not in KEYWORDS
    return name if plain else "`" + name.replace("`", "``") + "`"


def bare(name: str) -> str:
    """A reported name without the spaces and backticks that users may or may not type."""
    return re.sub(r"[\s`]", "", name)


def unparse(expr: Expr, spell: Callable[[str], str] = quote) -> str:
    """Text that parses back to the same tree; with `spell=str`, a label without backticks."""

    def show(node: Expr, least: int = 0) -> str:
        match node:
            case Number(value):
                return f"({number_label(value)})" if value < 0 and least > _PRECEDENCE["neg"] else number_label(value)
            case Text(value):
                return '"' + value.replace('"', '""') + '"'
            case Name(id, index):
                return spell(id) + (f"[{', '.join(map(show, index))}]" if index else "")
            case Call(function, args) if function in _PRECEDENCE:
                text = operation(function, args, _PRECEDENCE[function])
                return f"({text})" if _PRECEDENCE[function] < least else text
        inside = ", ".join([*map(show, node.args), *(f"{key}={show(value)}" for key, value in node.keywords)])
        return f"[{inside}]" if node.function == "[]" else f"{node.function}({inside})"

    def operation(symbol: str, args: tuple[Expr, ...], level: int) -> str:
        if symbol in ("neg", "not"):
            return ("-" if symbol == "neg" else "not ") + show(args[0], level)
        if symbol == "+":
            return show(args[0], level + 1) + "".join(map(addend, args[1:]))
        left = show(args[0], level + 1 if symbol in ("^", *COMPARISONS) else level)
        right = show(args[1], level if symbol == "^" else level + 1)  # only a power groups to the right
        gap = "" if symbol in "^:" else " "
        return f"{left}{gap}{symbol}{gap}{right}"

    def addend(term: Expr) -> str:
        if isinstance(term, Call) and term.function == "neg":
            return " - " + show(term.args[0], _PRECEDENCE["*"])
        return " + " + show(term, _PRECEDENCE["*"])

    return show(expr)


def label(expr: Expr) -> str:
    return unparse(expr, str)


def statement_text(statement: Statement) -> str:
    if isinstance(statement, Define):
        return f"{unparse(statement.target)} = {unparse(statement.value)}"
    return f"{', '.join(map(unparse, statement.targets))} ~ {unparse(statement.law)}"
