"""The tables of sections as CSV, or as records for JSON, with their numbers unrounded."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence

from bayeswf.core.controls import without_controls
from bayeswf.core.text import MISSING, Rounded
from bayeswf.report.sections import Section, TextTable

type Value = str | int | float | None

# A spreadsheet would run a cell that starts so, unless it is a plain number.
_FORMULA = re.compile(r"(?![-+](?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?\Z)(?:[\t\r]|\s*[=+\-@])")


def inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. Controls are spelt out."""
    if not isinstance(cell, str):
        return cell
    text = without_controls(cell)
    return f"'{text}" if _FORMULA.match(cell) else text


def render(sections: Sequence[Section]) -> str:
    """The tables alone. Those in a row that have one header make one table; an empty line parts any others."""
    text = io.StringIO()
    writer = csv.writer(text)
    header: list[str] = []
    for table in (block for section in sections for block in section.blocks if isinstance(block, TextTable)):
        if list(table.header) != header:
            if header:
                writer.writerow([])
            header = list(table.header)
            writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in values(table))
    return text.getvalue()


def of_records(rows: Sequence[Mapping[str, object]]) -> str:
    """CSV from records that have the same keys."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(inert, rows[0]))
    writer.writerows(map(inert, row.values()) for row in rows)
    return text.getvalue()


def values(table: TextTable) -> list[list[Value]]:
    """Row by row, the number behind each rounded cell, and None for one that is missing or not finite."""
    return [[_value(cell, at in table.words) for at, cell in enumerate(row)] for row in table.rows]


def records(table: TextTable) -> list[dict[str, Value]]:
    return [dict(zip(table.header, row, strict=True)) for row in values(table)]


def _value(cell: str, is_word: bool) -> Value:
    if isinstance(cell, Rounded):
        if not math.isfinite(cell.value):
            return None
        return cell.value if isinstance(cell.value, int) else float(cell.value)
    return None if not is_word and cell in (MISSING, "") else cell
