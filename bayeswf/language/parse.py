"""Text to syntax trees, within limits of size, and with errors that say what to write."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest

from bayeswf.core.errors import InputError, Place
from bayeswf.language.grammar import QUOTED, STRING, Line, Unexpected, read_line
from bayeswf.language.lacking import TERMS
from bayeswf.language.syntax import Call, Define, Expr, Name, Statement, Tilde, children

# Far above what anyone writes, and low enough that a hostile text is refused at once and no recursion runs deep.
MAX_LENGTH = 100_000
MAX_DEPTH = 60
MAX_STATEMENTS = 5000
_LONGEST_QUOTE = 70  # characters of a text that a message repeats

_SPLIT_UP = "Name its parts in separate definitions."
_HABITS = {  # of Stan, BUGS and R
    r"\)\s*T\s*[\[(]": "Truncate with keywords, as in normal(0, 1, lower=0).",
    r"//": "A comment starts with #.",
    r"^\s*(real|int|vector|array|parameters|model|data|for|target)\b\s*[^\s~=]": (
        "There are no blocks, declarations or loops: write name ~ distribution(...), or name[column] ~ for each level."
    ),
    r";\s*[^\s#]": "Put each statement on a line of its own.",
    r"%in%\s*c\(": 'Join comparisons with or, as in I(soil == "clay" or soil == "loam").',
    r"%in%": "Write a / b for b within a.",
    r"\bnl\s*=\s*T|\b(nlf|set_nl)\s*\(": TERMS["set_nl"],
    r"\bmvbf\s*\(|\+\s*bf\s*\(|\bset_rescor\s*\(": (
        "Write the formula without bf() or set_rescor(). mvbind(a, b) ~ x has correlated errors, and [y ~ mi(x), "
        "x | mi() ~ z] imputes x. For other responses together, write statements, with a line for each."
    ),
    r"\b(bf|lf|brmsformula)\s*\(": TERMS["bf"],
    r"~[^~]*~": "Give several formulas as a list, as in [y ~ x, sigma ~ x], and several statements a line each.",
}


def _parse(text: str, place: Place) -> Line:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The text is longer than the limit of {MAX_LENGTH:,} characters.", place, "Shorten it.")
    try:
        line = read_line(text)
    except Unexpected as error:
        raise _syntax_error(text, error.position, place) from None
    except RecursionError:
        raise _too_deep(place) from None
    except ValueError as error:
        raise InputError(f"Cannot read '{_brief(text)}': {error}.", place, _habit(text)) from None
    _check_size([*line.left, line.right] if line.right else [*line.left], place)
    return line


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - len("...")] + "..."


def _habit(text: str) -> str:
    """What to write instead, if the text is in another tool's manner."""
    return next((remedy for pattern, remedy in _HABITS.items() if re.search(pattern, text)), "")


def _syntax_error(text: str, start: int, place: Place) -> InputError:
    if start == len(text):
        return InputError(
            f"'{_brief(text)}' ends too early.", place, "Close each bracket, and give each operator its operand."
        )
    return InputError(
        f"Cannot read '{_brief(text)}' from '{_brief(text[start : start + 20])}' on.",
        place.below(text.count("\n", 0, start)),
        _habit(text)
        or "Look for a missing operator, comma or bracket. A name with spaces or symbols needs backticks: `my column`.",
    )


def _check_size(level: list[Expr], place: Place) -> None:
    """A chain of comparisons repeats its middle, so a tree can be far larger than its text."""
    size = 0
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
        if (size := size + len(level)) > MAX_LENGTH:
            raise InputError("The expression is too large.", place, _SPLIT_UP)
    if level:
        raise _too_deep(place)


def _too_deep(place: Place) -> InputError:
    return InputError(f"The expression is nested more than {MAX_DEPTH} deep.", place, _SPLIT_UP)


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
    codes = [re.sub(f"{QUOTED}|{STRING}|(#.*)", lambda m: "" if m[1] else "_", line).strip() for line in lines]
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
