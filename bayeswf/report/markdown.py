"""Sections as GitHub-flavoured Markdown, for a job summary or a comment: the verdict first, the detail folded away."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from bayeswf.report.sections import Block, Grid, Item, Paragraph, Section
from bayeswf.report.text import printable

FIRST = ("verdict", "gate", "comparison", "findings")
FOLDED = ("parameters", "pareto")

# What could start emphasis, code, a link, HTML, mathematics, a cell, a list, a heading or a bare address.
MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])|:(?=//)|(?<=www)\.")


def render(sections: Sequence[Section]) -> str:
    ordered = sorted(sections, key=lambda section: FIRST.index(section.kind) if section.kind in FIRST else len(FIRST))
    return "\n\n".join(part for section in ordered for part in _section(section))


def _text(text: str) -> str:
    """Text that renders as itself. The empty comment keeps `@name` from notifying anyone."""
    escaped = MARKUP.sub(r"\\\g<0>", printable(text).strip())
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)
    return escape(escaped, quote=False).replace("@", "@<!-- -->")


def _section(section: Section) -> Iterator[str]:
    folded = section.kind in FOLDED
    yield f"<details><summary>{_html(section.title)}</summary>" if folded else f"### {_text(section.title)}"
    yield from map(_block, section.blocks)
    if folded:
        yield "</details>"


def _html(text: str) -> str:
    return escape(printable(text)).replace("@", "@<!-- -->")


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return f"<sub>{_text(block.text)}</sub>" if block.tone == "muted" else _text(block.text)
        case Item():
            lines = [f"- **{_text(block.label)}**: {_text(block.subject)}"]
            lines += [_text(line) for text in (block.text, *block.details) for line in text.split("\n") if line.strip()]
            return "<br>\n  ".join(lines)
        case Grid():
            rule = [":--" if at in block.words else "--:" for at in range(len(block.header))]
            rows = [map(_text, block.header), rule, *(map(_text, row) for row in block.rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
