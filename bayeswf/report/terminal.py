"""Sections on a terminal. Colour only repeats what the words say, and no number is ever cut short."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, zip_longest

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.text import Text

from bayeswf.core.text import MISSING, printable
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable

STYLES = {"plain": "", "muted": "dim", "good": "green", "warning": "yellow", "bad": "bold red"}
WIDEST = 110  # characters: longer lines of prose are hard to read
NARROWEST = 40  # ...and with fewer, no table has room
LEAST_WRAPPED = 16  # a column of text is never wrapped narrower than this
# The gap between columns and whether numbers are set tight, in the order tried. A table that fits none gets the last.
SETTINGS = (2, False), (2, True), (1, True), (2, False)


def show(sections: Sequence[Section]) -> None:
    sys.stdout.write(render(sections, Console()))
    sys.stdout.flush()


def render(sections: Sequence[Section], console: Console) -> str:
    console.width = min(max(console.width, NARROWEST), WIDEST)
    with console.capture() as captured:
        for section in (section for section in sections if section.blocks):
            if section.title:
                console.print(Text(printable(section.title), "bold"))
                console.print(("=" if console.options.ascii_only else "━") * console.width, style="dim")
            for block in section.blocks:
                for part in _parts(block, console):
                    console.print(part)
                console.print()
    return "\n".join(line.rstrip() for line in captured.get().split("\n")).rstrip() + "\n"


def _parts(block: TextBlock, console: Console) -> Iterator[RenderableType]:
    match block:
        case Paragraph():
            yield Text(printable(block.text), STYLES[block.tone])
        case Item():
            yield Text.assemble((block.label, STYLES[block.tone] or "bold"), ": ", printable(block.subject))
            for text in filter(None, (block.text, *block.details)):
                yield from (_hanging(line, console) for line in printable(text, keep="\n").split("\n"))
        case TextTable():
            yield from _tables(block, console)


def _hanging(line: str, console: Console) -> Text:
    """A line of an item, indented; where it runs over, the rest is indented further."""
    return Text("  ") + Text("\n    ").join(Text(line).wrap(console, console.width - 4))


def _tables(grid: TextTable, console: Console) -> Iterator[RenderableType]:
    """The grid as one table, set tighter if need be; failing that, as several that repeat its first column."""
    for gap, tight in SETTINGS:
        columns = [_column(grid, at, tight) for at in range(len(grid.header))]
        widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
        least = [
            _least_width(each, console.width) if at in grid.words else widths[at] for at, each in enumerate(columns)
        ]
        if len(parts := _share_out(least, console.width, gap)) == 1:
            break
    for part, chosen in enumerate(parts):
        excess = sum(widths[at] + gap for at in chosen) - gap - console.width
        cuts = _cuts({at: widths[at] - least[at] for at in chosen}, excess)
        if part:
            yield Text()
        yield _table(grid, [columns[at] for at in chosen], [widths[at] - cuts[at] for at in chosen], gap, console)


def _table(grid: TextTable, columns: Sequence[list[str]], widths: Sequence[int], gap: int, console: Console) -> Text:
    """Each column starts with its title. This is many times quicker than rich's Table, over thousands of rows."""

    def lines(cells: Sequence[str], from_bottom: bool = False) -> str:
        stacks = [_wrapped(cell, width, console) for cell, width in zip(cells, widths, strict=True)]
        if from_bottom:
            height = max(map(len, stacks))
            stacks = [[""] * (height - len(stack)) + stack for stack in stacks]
        rows = zip_longest(*stacks, fillvalue="")
        return "\n".join((" " * gap).join(map(set_cell_size, row, widths)) for row in rows)

    titles, *rows = zip(*columns, strict=True)
    rule = ("-" if console.options.ascii_only else "─") * (sum(widths) + gap * (len(widths) - 1))
    body = [(f"\n{lines(cells)}", STYLES[grid.tone(at)]) for at, cells in enumerate(rows)]
    return Text.assemble((lines(titles, from_bottom=True), "bold"), f"\n{rule}", *body, no_wrap=True, overflow="ignore")


def _wrapped(cell: str, width: int, console: Console) -> list[str]:
    if "\n" not in cell and cell_len(cell) <= width:
        return [cell]
    return [line.plain for line in Text(cell).wrap(console, width, overflow="fold")]


def _least_width(cells: Sequence[str], room: int) -> int:
    """Text may wrap between words, and inside one only if that would take over two fifths of the line."""
    longest = max((cell_len(word) for cell in cells for word in cell.replace(" (!)", "_(!)").split()), default=0)
    return min(max(map(cell_len, cells)), max(min(longest, room * 2 // 5), LEAST_WRAPPED))


def _cuts(slack: Mapping[int, int], excess: int) -> Counter[int]:
    """Take the excess width from the columns with the most to spare."""
    cuts: Counter[int] = Counter()
    for _ in range(min(excess, sum(slack.values()))):
        cuts[max(slack, key=lambda at: slack[at] - cuts[at])] += 1
    return cuts


def _column(grid: TextTable, at: int, tight: bool) -> list[str]:
    """The title and the cells. Numbers stand on the right; unless `tight`, lined up on their decimal points."""
    title, cells = printable(grid.header[at]), [printable(row[at]) for row in grid.rows]
    if at in grid.words:
        return [title, *cells]
    if not tight:
        cells = _on_decimal_points(cells)
    titles = title.rsplit(" ", 1) if tight else [title]
    width = max(map(cell_len, [*titles, *cells]))
    padded = [" " * (width - cell_len(cell)) + cell for cell in (*titles, *cells)]
    return ["\n".join(padded[: len(titles)]), *padded[len(titles) :]]


def _on_decimal_points(cells: Sequence[str]) -> list[str]:
    """Padded on the right, so that every number has as much after its units as the longest."""
    tails = [len(found[0]) if (found := re.search(r"\.\d+$", cell)) else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell if cell == MISSING else cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _share_out(widths: Sequence[int], room: int, gap: int) -> list[list[int]]:
    """The columns of each table: the first, and an even share of the others."""
    others = range(1, len(widths))
    for count in range(1, len(widths)):
        parts = [[0, *part] for part in batched(others, math.ceil(len(others) / count))]
        if all(sum(widths[at] + gap for at in part) - gap <= room for part in parts):
            return parts
    return [[0, at] for at in others] or [[0]]
