"""A file as named columns of text: where its header is, and which of its rows are data."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.held import Held, Source
from bayeswf.core.records import record
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.files import Field, RawCells, format_suffix, read_text_cells, read_workbook_cells
from bayeswf.workflow.tables.texts import Texts

MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")

_OTHER_FORMATS = (".xls", ".ods", ".numbers", ".json", ".rds", ".rdata", ".sav", ".dta", ".feather", ".tar", ".zip")
_TOP_ROWS = 30  # searched for a header by its looks
_MOST_TITLE_ROWS = 200  # searched for a header by its names
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@record
class Sheet:
    """Trimmed cells by column name, and each row's line. `faults` holds the names that give no one column of text.

    `fields` holds what else the file says of each column.
    """

    file: str
    cells: dict[str, Texts]
    faults: dict[str, InputError]
    lines: Ints
    fields: dict[str, Field]
    separator: str | None = None

    def __contains__(self, name: str) -> bool:
        return name in self.cells or name in self.faults


def read_sheet(path: Source, spec: DataSpec, asked_at: Place | None, known: Collection[str] = ()) -> Sheet:
    """`known` are column names to expect, which tell the header from a title above it."""
    if isinstance(path, Held):
        from bayeswf.workflow.tables.frames import read_frame_fields

        return _sheet(path, read_frame_fields(path, spec), np.arange(1, len(path.value) + 1), None)
    suffix, packed = format_suffix(path), path.suffix.lower() == ".gz"
    if suffix in _OTHER_FORMATS or (packed and suffix in PARQUET + WORKBOOKS):
        kind = f"{suffix}.gz" if packed else suffix
        raise InputError(f"A {kind} file cannot be read.", Place(str(path)), "Save it as CSV, xlsx or Parquet.")
    with reading(path, asked_at):
        if suffix in PARQUET:
            from bayeswf.workflow.tables.parquet import read_parquet_fields

            fields = read_parquet_fields(path, spec)
            rows = max((len(field.cells) for field in fields if field.cells is not None), default=0)
            return _sheet(path, fields, np.arange(1, rows + 1), None)
        raw = read_workbook_cells(path, spec) if suffix in WORKBOOKS else read_text_cells(path, spec, known)
    return _from_cells(raw, path, spec, known)


@contextmanager
def reading(path: Path, asked_at: Place | None) -> Iterator[None]:
    """The readers of binary formats raise errors of many kinds for a damaged file, and warn about its styles."""
    try:
        if not path.is_file():
            others = sorted(other.name for other in path.parent.glob("*.*") if other.suffix == path.suffix)
            raise InputError(f"There is no file {path}.", asked_at, nearest(path.name, others))
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"The file cannot be read: {str(getattr(error, 'strerror', None) or error).rstrip('.')}."
        raise InputError(
            cause, Place(str(path)), "Check that it is whole, and of the kind that its name says."
        ) from None


def _from_cells(raw: RawCells, path: Path, spec: DataSpec, known: Collection[str]) -> Sheet:
    columns = raw.columns()
    filled = np.array([cells.filled() for cells in columns]).reshape(len(columns), len(raw.lines))
    rows = np.flatnonzero(filled.any(axis=0) & (raw.lines >= (spec.header or 1)))
    if not len(rows):
        raise InputError("The file has no header and no rows.", Place(str(path)))
    used = {at: columns[at] for at in np.flatnonzero(filled[:, rows].any(axis=1)).tolist()}
    if not spec.header:
        top = list(zip(*(cells.take(rows[:_MOST_TITLE_ROWS]).tolist() for cells in used.values()), strict=True))
        header = _header_by_names(top, raw.lines[rows], known)
        if header is None:
            _refuse_title(top[:_TOP_ROWS], raw.lines[rows], path)
        rows = rows[header:]
    named = [Field(cells[rows[0]], cells.take(rows[1:]), raw.storage(at, rows[1:])) for at, cells in used.items()]
    if raw.separator:
        _refuse_ragged(raw, filled, rows, path)
    sheet = _sheet(path, named, raw.lines[rows[1:]], raw.separator)
    _refuse_total(sheet, spec)
    return sheet


def _header_by_names(top: Sequence[Sequence[str]], lines: Ints, known: Collection[str]) -> int | None:
    """The one row with the most of the known names, if none above it has others of them or looks like data."""
    if not known:
        return None
    held = [{name for name in map(_name, filter(None, row)) if name in known} for row in top]
    at = max(range(len(top)), key=lambda at: len(held[at]))
    if not held[at] or held.count(held[at]) > 1 or not all(above <= held[at] for above in held[:at]):
        return None
    amid_data = 0 < at < len(top) - 1 and lines[at - 1] + 1 == lines[at] and _alike(top[at - 1], top[at + 1])
    return None if amid_data else at


def _alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two rows have numbers in the same places, and fill the same cells."""
    numbers = [[bool(_NUMBER.fullmatch(cell)) for cell in row] for row in (first, second)]
    return any(numbers[0]) and numbers[0] == numbers[1] and list(map(bool, first)) == list(map(bool, second))


def _refuse_title(top: Sequence[Sequence[str]], lines: Ints, path: Path) -> None:
    """Where no names point to the header, it must be the first row."""
    words = [sum(bool(cell) and not _NUMBER.fullmatch(cell) for cell in row) for row in top]
    filled = [sum(map(bool, row)) for row in top]
    if not words[0]:
        raise InputError("The first row holds only numbers.", Place(str(path), int(lines[0])), "Add a row of names.")
    for at in range(1, len(top) - 1):
        wider = at == filled.index(max(filled)) and not all(top[0][1:])
        set_apart = lines[at] > lines[at - 1] + 1 and words[at + 1] < filled[at + 1] and _are_names(top[at])
        if words[at] == max(filled) and (wider or set_apart):
            raise InputError(
                f"This looks like a title, and the column names seem to be on line {lines[at]}.",
                Place(str(path), int(lines[0])),
                f"Remove what stands above them, or give the line of the names, as in data.header: {lines[at]}.",
            )


def _are_names(row: Sequence[str]) -> bool:
    return not any(cell[:1].isdigit() or cell in MISSING_WORDS for cell in row)


def _refuse_ragged(raw: RawCells, filled: Bools, rows: Ints, path: Path) -> None:
    """A row with a cell too many or too few may have its values under the wrong names."""
    width, named = raw.widths[rows[0]], np.flatnonzero(filled[:, rows[0]])[-1] + 1
    ragged = rows[(raw.widths[rows] < named) | filled[width:, rows].any(axis=0)]
    if len(ragged):
        raise InputError(
            f"This row has {raw.widths[ragged[0]]} cells, and the header on line {raw.lines[rows[0]]} has {width}.",
            Place(str(path), int(raw.lines[ragged[0]])),
            f"Give every row a cell for each column, and quote a cell that holds {raw.separator!r}. "
            "If the file is sound, set data.separator, data.decimal or data.header.",
        )


def _refuse_total(sheet: Sheet, spec: DataSpec) -> None:
    """A spreadsheet's row of totals would pass for an observation."""
    for name, cells in sheet.cells.items():
        if last := cells[-1]:
            declared = name in spec.categorical or last in spec.levels.get(name, ())
            if _TOTAL.fullmatch(last) and not declared and len(cells) > 1 and cells.among([last]).sum() == 1:
                raise InputError(
                    f"The last row starts with '{last}', so it seems to sum up the others.",
                    Place(sheet.file, int(sheet.lines[-1]), f"column {name}"),
                    "Remove it. If it is an observation, list the column under data.categorical.",
                )
            return


def _sheet(path: Source, named: Sequence[Field], lines: Ints, separator: str | None) -> Sheet:
    if not len(lines):
        cause = "The DataFrame has no rows." if isinstance(path, Held) else "The file has a header and no rows."
        raise InputError(cause, Place(str(path)))
    cells: dict[str, Texts] = {}
    faults, fields = {}, {}
    for field in named:
        name = _name(field.name)
        place = Place(str(path), key=f"column {name}")
        if name in cells or name in faults:
            cells.pop(name, None)
            faults[name] = InputError(f"More than one column is named '{name}'.", place, "Rename or remove the others.")
        elif field.cells is None:
            faults[name] = InputError("It holds lists, records or bytes, not numbers, labels or dates.", place)
        elif name:
            cells[name], fields[name] = field.cells, field
    return Sheet(str(path), cells, faults, lines, fields, separator)


def _name(written: str) -> str:
    """A header as one would type it: with composed accents, and a space for a line break or a no-break space."""
    if written.isascii() and "\n" not in written:
        return written.strip()
    return " ".join(filter(None, map(str.strip, re.split("[\n\xa0]", unicodedata.normalize("NFC", written)))))
