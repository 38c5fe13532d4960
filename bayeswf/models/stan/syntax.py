"""As much of Stan's grammar as tells blocks, declarations and statements apart, in a program that Stan has accepted."""

import re
from collections.abc import Iterator
from itertools import pairwise

from bayeswf.core.records import record

DATA, TRANSFORMED_DATA, PARAMETERS = "data", "transformed data", "parameters"
TRANSFORMED, MODEL, GENERATED = "transformed parameters", "model", "generated quantities"

_TYPES = (
    "int|real|complex|vector|row_vector|matrix|complex_vector|complex_row_vector|complex_matrix|simplex|unit_vector|"
    "ordered|positive_ordered|sum_to_zero_vector|sum_to_zero_matrix|cholesky_factor_corr|cholesky_factor_cov|"
    "corr_matrix|cov_matrix|column_stochastic_matrix|row_stochastic_matrix|tuple"
)
_TYPE = re.compile(rf"\s*({_TYPES})\b\s*")
_ARRAY = re.compile(r"array\s*(?=\[)")
_BLOCK = re.compile(r"\s*([a-z]+(?:\s+[a-z]+)?)\s*(?=\{)")
_HEADER = re.compile(r"(if|for|while|profile)\s*(?=\()")
_ELSE = re.compile(r"\s*else\b")
_NAME = re.compile(r"(?<![\w.])[A-Za-z]\w*\b(?!\s*\()")
_CALL = re.compile(r"\b([A-Za-z]\w*)\s*(?=\()")
_MARK = re.compile(r'"[^"\n]*"|[^\w\s]')
_SPACE = re.compile(r"\s*")
_ASSIGNMENT = re.compile(r"(?<![=!<>])(?:\.?[-+*/])?=(?!=)")


@record
class Declaration:
    """`array` and `sizes` are the sizes of the array and of its elements as written; `bounds` stood between < and >."""

    name: str
    kind: str
    array: tuple[str, ...]
    sizes: tuple[str, ...]
    bounds: str
    start: int

    @property
    def dimensions(self) -> tuple[str, ...]:
        return self.array + self.sizes

    @property
    def is_positive(self) -> bool:
        return bool(re.fullmatch(r"\s*lower\s*=\s*0\.?0*\s*", self.bounds))


@record
class Statement:
    """One that ends in a semicolon, which `text` lacks. `headers` are those of the loops and conditions round it.

    It gives `value` to the variable that `target` starts with, through `operator`, if it is an assignment.
    """

    block: str
    start: int
    text: str
    headers: tuple[str, ...]
    is_nested: bool
    declares: tuple[Declaration, ...] = ()
    target: str = ""
    operator: str = ""
    value: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text) + 1

    @property
    def assigns(self) -> tuple[str, ...]:
        if self.declares:
            return tuple(each.name for each in self.declares)
        return tuple(names_in(self.target if self.target.startswith("(") else self.target.partition("[")[0]))


@record
class Call:
    """`start` and `end` are offsets in the text that was searched."""

    function: str
    inside: str
    start: int
    end: int

    @property
    def arguments(self) -> list[str]:
        return split(self.inside, ",|")


@record
class Syntax:
    """`blocks` holds the offsets of each block's two braces."""

    blocks: dict[str, tuple[int, int]]
    statements: tuple[Statement, ...]

    def declared(self, *blocks: str) -> dict[str, Declaration]:
        """The variables at the top level of these blocks."""
        chosen = (each for each in self.statements if each.block in blocks and not each.is_nested)
        return {declaration.name: declaration for each in chosen for declaration in each.declares}


def names_in(text: str) -> list[str]:
    """Variables, and any keywords, but no functions."""
    return _NAME.findall(re.sub(r'"[^"\n]*"', "", text))


def calls_in(text: str) -> Iterator[Call]:
    for found in _CALL.finditer(text):
        end = closing(text, found.end())
        yield Call(found[1], text[found.end() + 1 : end], found.start(), end + 1)


def _outer_marks(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The punctuation that stands outside all brackets, and the brackets that close back to there."""
    depth = 0
    for mark in _MARK.finditer(text, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth == 0:
            yield mark


def closing(text: str, opening: int) -> int:
    return next((mark.start() for mark in _outer_marks(text, opening)), len(text))


def split(text: str, separators: str) -> list[str]:
    """At those of these characters that stand outside all brackets."""
    cuts = [-1, *(mark.start() for mark in _outer_marks(text) if mark[0] in separators), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(cuts)]


def without_indices(text: str) -> str:
    while found := re.search(r"(?<=[\w)])\s*\[", text):
        text = text[: found.start()] + text[closing(text, found.end() - 1) + 1 :]
    return text


def parse(text: str) -> Syntax:
    blocks, statements, at = {}, list[Statement](), 0
    while found := _BLOCK.match(text, at):
        name, end = " ".join(found[1].split()), closing(text, found.end())
        blocks[name] = (found.end(), end)
        at = _skip_space(text, found.end() + 1)
        while name != "functions" and at < end:
            at = _read(text, at, Statement(name, at, "", (), is_nested=False), statements)
        at = end + 1
    return Syntax(blocks, tuple(statements))


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    assert found
    return found.end()


def _read(text: str, at: int, around: Statement, found: list[Statement]) -> int:
    """Add the simple statements of the one that starts here, set as `around` is, and say where the next starts."""
    at = _skip_space(text, at)
    if text[at] == "{":
        at = _skip_space(text, at + 1)
        while text[at] != "}":
            at = _read(text, at, Statement(around.block, at, "", around.headers, is_nested=True), found)
        return _skip_space(text, at + 1)
    if header := _HEADER.match(text, at):
        end = closing(text, header.end()) + 1
        inner = Statement(around.block, at, "", (*around.headers, text[at:end]), is_nested=True)
        at = _read(text, end, inner, found)
        otherwise = _ELSE.match(text, at) if header[1] == "if" else None
        return _read(text, otherwise.end(), inner, found) if otherwise else at
    end = next(mark.start() for mark in _outer_marks(text, at) if mark[0] == ";")
    found.append(_simple(text[at:end], at, around))
    return _skip_space(text, end + 1)


def _simple(text: str, start: int, around: Statement) -> Statement:
    declares, rest = _declarations(text, start)
    outer = {mark.start() for mark in _outer_marks(rest)}
    sign = next((each for each in _ASSIGNMENT.finditer(rest) if each.start() in outer), None)
    parts = (rest[: sign.start()].strip(), sign[0], rest[sign.end() :].strip()) if sign else ()
    return Statement(around.block, start, text, around.headers, around.is_nested, declares, *parts)


def _declarations(text: str, start: int) -> tuple[tuple[Declaration, ...], str]:
    """What a statement declares, and the rest of it after the type."""
    array, rest = _sizes(text[found.end() :]) if (found := _ARRAY.match(text)) else ((), text)
    if not (kind := _TYPE.match(rest)):
        return (), text
    rest, bounds = rest[kind.end() :], ""
    if rest.startswith("<"):
        end = next(mark.start() for mark in _outer_marks(rest) if mark[0] == ">")
        bounds, rest = rest[1:end], rest[end + 1 :].lstrip()
    if kind[1] == "tuple":
        rest = rest[closing(rest, 0) + 1 :].lstrip()
    sizes, rest = _sizes(rest) if rest.startswith("[") else ((), rest)
    names = [names_in(part)[0] for part in split(rest, ",")]
    return tuple(Declaration(name, kind[1], array, sizes, bounds, start) for name in names), rest


def _sizes(text: str) -> tuple[tuple[str, ...], str]:
    end = closing(text, 0)
    return tuple(split(text[1:end], ",")), text[end + 1 :]
