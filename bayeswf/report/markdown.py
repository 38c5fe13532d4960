"""Sections as GitHub-flavoured Markdown, for a job summary or a comment: the gate first, the detail folded away."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from bayeswf.core.text import printable
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable

FIRST = ("gate", "verdict", "comparison", "findings")
FOLDED = ("parameters", "pareto")
MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment; the rest is left for a bot's own words
LONGEST_LINE = 1000  # characters, so that no one statement or name can take a section's room
CUT = "*Cut short, to fit a comment. The run's results.json holds it all.*"

# What could start emphasis, code, a link, HTML, mathematics, a cell, a list, a heading or a bare address.
MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])|:(?=//)|(?<=www)\.")


def render(sections: Sequence[Section]) -> str:
    ordered = sorted(sections, key=lambda section: FIRST.index(section.kind) if section.kind in FIRST else len(FIRST))
    texts = ["\n\n".join(_section(section)) for section in ordered]
    if (excess := sum(map(_size, texts)) - MOST_BYTES) <= 0:
        return "\n\n".join(texts)
    excess += _size(CUT)
    for at in reversed(range(len(texts))):
        if excess > 0 and ordered[at].kind in FOLDED:
            excess -= _size(texts.pop(at))
    room = _even_room(texts) if excess > 0 else MOST_BYTES
    return "\n\n".join([*(_shortened(text, room) for text in texts), CUT])


def whole(sections: Sequence[Section]) -> str:
    """For a document: in the order given, with nothing folded away and no row cut."""
    parts = []
    for section in sections:
        parts += [f"### {_text(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _size(text: str) -> int:
    """With the blank line that follows it."""
    return len(text.encode()) + 2


def _even_room(texts: Sequence[str]) -> int:
    """The most that each section may take, if the short ones stay whole and the long ones share the rest."""
    left, sizes = MOST_BYTES - _size(CUT), sorted(map(_size, texts))
    while len(sizes) > 1 and sizes[0] <= left // len(sizes):
        left -= sizes.pop(0)
    return left // len(sizes)


def _shortened(text: str, room: int) -> str:
    """Each line is a whole row of a table or line of an item, so the text can end after any."""
    if _size(text) <= room:
        return text
    kept = text.encode()[: room - _size(f"\n\n{CUT}")].rpartition(b"\n")[0].decode()
    return f"{kept.rstrip()}\n\n{CUT}"


def _text(text: str) -> str:
    """Text that renders as itself. The empty comment keeps `@name` from notifying anyone."""
    text = printable(text).strip()
    escaped = MARKUP.sub(r"\\\g<0>", text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]} ...")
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


def _block(block: TextBlock) -> str:
    match block:
        case Paragraph():
            return f"<sub>{_text(block.text)}</sub>" if block.tone == "muted" else _text(block.text)
        case Item():
            lines = [f"- **{_text(block.label)}**: {_text(block.subject)}"]
            lines += [_text(line) for text in (block.text, *block.details) for line in text.split("\n") if line.strip()]
            return "<br>\n  ".join(lines)
        case TextTable():
            rule = [":--" if at in block.words else "--:" for at in range(len(block.header))]
            rows = [map(_text, block.header), rule, *(map(_text, row) for row in block.rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
