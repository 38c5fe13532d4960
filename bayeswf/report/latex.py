"""Sections as LaTeX to paste into a paper. The tables need the packages booktabs and longtable."""

import re
from collections.abc import Iterator, Sequence

from bayeswf.core.text import MISSING, printable
from bayeswf.report.sections import Item, Paragraph, Section, TextTable

PREAMBLE = r"% Needs \usepackage{booktabs,longtable}"
PAGE_ROWS = 40  # a float cannot break, and about this many rows fill a page

# What TeX would act on, or set as another sign. After the end of a row, it would read `[` and `*` as options.
_SPELT = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    **{char: f"\\{char}" for char in "{}$&#_%"},
    **{char: f"{{{char}}}" for char in "[]*"},
}
_ESCAPES = str.maketrans(_SPELT)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_NUMBER = re.compile(r"(?<![\w.])([<>]?-?)(\d+(?:\.\d+)?|inf)(?:e([-+]\d+)|\^(\d+))?(?![\w.])")


def render(sections: Sequence[Section]) -> str:
    """Each table has its section's title as a caption. Prose follows as paragraphs."""
    parts = [PREAMBLE]
    for section in sections:
        for block in section.blocks:
            match block:
                case TextTable():
                    parts.append("\n".join(_table(block, section.title)))
                case Paragraph():
                    parts.append(_text(block.text))
                case Item():
                    head = rf"\textbf{{{_text(block.label)}}}: {_text(block.subject)}".rstrip()
                    lines = [line for text in (block.text, *block.details) for line in text.split("\n") if line.strip()]
                    parts.append("\\\\\n".join([head, *map(_text, lines)]))
    return "\n\n".join(parts) + "\n"


def _text(text: str) -> str:
    """Text that is set as itself."""
    return _LIGATURE.sub(r"{\1}{}", printable(text).translate(_ESCAPES))


def _figures(cell: str) -> str:
    """A cell of a column of numbers, in which each has a true minus sign and exponent."""
    if cell == MISSING:
        return "--"
    parts, done = [], 0
    for found in _NUMBER.finditer(cell):
        sign, digits, exponent, power = found.groups()
        digits = r"\infty" if digits == "inf" else digits
        if exponent:
            digits += rf" \times 10^{{{int(exponent)}}}"
        elif power:
            digits += f"^{{{power}}}"
        parts += [_text(cell[done : found.start()]), f"${sign}{digits}$"]
        done = found.end()
    return "".join([*parts, _text(cell[done:])])


def _table(table: TextTable, title: str) -> Iterator[str]:
    columns = "".join("l" if at in table.words else "r" for at in range(len(table.header)))
    caption = rf"\caption{{{_text(title)}}}"
    head = [r"\toprule", _line([_text(heading) for heading in table.header]), r"\midrule"]
    body = [
        _line([_text(cell) if at in table.words else _figures(cell) for at, cell in enumerate(row)])
        for row in table.rows
    ]
    if len(body) > PAGE_ROWS:
        yield from (rf"\begin{{longtable}}{{{columns}}}", rf"{caption} \\")
        yield from (*head, r"\endfirsthead", *head, r"\endhead", *body, r"\bottomrule", r"\end{longtable}")
    else:
        yield from (r"\begin{table}[htbp]", r"\centering", caption, rf"\begin{{tabular}}{{{columns}}}")
        yield from (*head, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
