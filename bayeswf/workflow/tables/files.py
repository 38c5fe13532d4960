"""The rows of a CSV file or a workbook as text, each with its line. No cell is given a meaning here."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bayeswf.core.arrays import MOST_TABLE_CELLS, TEXT_BATCH_CELLS, Bools, Ints
from bayeswf.core.errors import InputError, Place, listing, nearest
from bayeswf.core.held import Source
from bayeswf.core.records import record
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.texts import Texts

MAX_COLUMNS = 5_000  # each is read by itself, and a wider file is most likely transposed or wrongly split
# 20 for each cell of the largest table, so that a small archive cannot fill the memory.
MAX_UNPACKED_BYTES = 2_000_000_000
SEPARATORS = (",", ";", "\t", "|")

_SAMPLE_CHARACTERS = 1_000_000  # within which the sample lines are sought, so that a large file is not split twice
_SAMPLE_LINES = 200  # enough that a title or a few odd rows do not decide the separator

type Rows = Iterable[tuple[int, Sequence[str]]]
# How a file keeps a column: as text that may spell anything, as text by its declared type, or as values that we spelt.
type Storage = Literal["text", "strings", "values", "durations"]


@record
class Field:
    """A column under its name as written. `cells` is None for lists, records and bytes.

    A `categorical` may list its `levels`, and say that they are `ordered` from low to high.
    They are `as_met` if its writer may just have listed them in the order of their first rows.
    """

    name: str
    cells: Texts | None
    storage: Storage = "text"
    categorical: bool = False
    levels: tuple[str, ...] = ()
    ordered: bool = False
    as_met: bool = False


@record
class RawCells:
    """The cells of all rows end to end. Row i has `widths[i]` of them, and starts on `lines[i]` of the file.

    In a workbook, `is_text` tells the cells that hold text from those that hold a value or nothing.
    """

    cells: Texts
    widths: Ints
    lines: Ints
    separator: str | None = None
    is_text: Bools | None = None

    def storage(self, column: int, rows: Ints) -> Storage:
        if self.is_text is None:
            return "text"
        starts = (np.cumsum(self.widths) - self.widths)[rows[self.widths[rows] > column]]
        return "text" if self.is_text[starts + column].any() else "values"

    def columns(self) -> list[Texts]:
        """Each column's cells, empty where a row stops short."""
        starts = np.cumsum(self.widths) - self.widths
        cells, empty = Texts.joined([self.cells, Texts.of([""])]), len(self.cells)
        return [cells.take(np.where(at < self.widths, starts + at, empty)) for at in range(self.widths.max(initial=0))]


def read_text_cells(path: Path, spec: DataSpec, known: Collection[str]) -> RawCells:
    text = _decoded(path, spec)
    separator = spec.separator
    if stated := re.match(r'"?sep=(.)"?\n', text):
        separator, text = separator or stated[1], text[stated.end() - 1 :]
    separator = separator or _separator(text, path, spec, known)
    return _split(text, separator, path) or _gathered(_records(text, separator, path), path, separator)


def _split(text: str, separator: str, path: Path) -> RawCells | None:
    """Cut all lines at once, which is right unless a quoted cell holds a separator, a quote or a line break."""
    if separator == " ":
        return None
    lines, _ = Texts.of([text]).split("\n")
    cells, widths = lines.split(separator)
    refuse_size(len(widths), int(widths.max()), path)
    cells = cells.trimmed()
    if '"' in text:
        if not cells.matching('[^"]*|"[^"]*"').all():
            return None
        cells = cells.trimmed('"').trimmed()
    return RawCells(cells, widths, np.arange(1, len(widths) + 1), separator)


def _decoded(path: Path, spec: DataSpec) -> str:
    remedy = "Save it as UTF-8, or set data.encoding: cp1252 for a Windows export, utf-16 for 'Unicode text'."
    try:
        text = io.TextIOWrapper(io.BytesIO(_unpacked(path)), spec.encoding or "utf-8").read().removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no text encoding '{spec.encoding}'.", Place(str(path)), remedy) from None
    except UnicodeDecodeError as error:
        place = Place(str(path), error.object.count(b"\n", 0, error.start) + 1)
        raise InputError(f"This is not {error.encoding.upper()} text.", place, remedy) from None
    if (at := text.find("\0")) >= 0:
        raise InputError("This is not plain text: it has a NUL.", Place(str(path), text.count("\n", 0, at) + 1), remedy)
    return text


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        if file.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:  # seeking unpacks, and keeps nothing in memory
            raise InputError(f"A file may unpack to at most {MAX_UNPACKED_BYTES:,} bytes.", Place(str(path)))
        file.rewind()
        return file.read()


def format_suffix(path: Path) -> str:
    """The suffix that names the format: .csv for data.csv.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@record
class _Separation:
    """What speaks for one separator: whether the header has it, and as often as is usual; and how many lines do."""

    in_header: bool
    header_agrees: bool
    lines_agreeing: int

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "_Separation":
        counts = [line.count(separator) for line in lines]
        usual, agreeing = Counter(counts).most_common(1)[0]
        return cls(counts[0] > 0, usual > 0 and counts[0] == usual, agreeing if usual else 0)

    @property
    def strength(self) -> tuple[bool, int]:
        return self.header_agrees, self.lines_agreeing


def _separator(text: str, path: Path, spec: DataSpec, known: Collection[str]) -> str:
    """The one separator under which the most of the first lines, the header among them, have one length."""
    from_header = text[:_SAMPLE_CHARACTERS].split("\n")[(spec.header or 1) - 1 :]
    lines = [line for line in from_header if line.strip()][:_SAMPLE_LINES]
    if lines and not spec.header:  # a title has no say
        named = [len({cell.strip('" ') for cell in re.split("[,;\t|]", line)}.intersection(known)) for line in lines]
        lines = lines[named.index(max(named)) :]
    sample = re.sub(r'"[^"]*"', "x", "\n".join(lines)).split("\n")

    evidence = {separator: _Separation.of(sample, separator) for separator in SEPARATORS}
    strongest = max(each.strength for each in evidence.values())
    best = [separator for separator in SEPARATORS if evidence[separator].strength == strongest]
    if spec.decimal == "," and "," in best and not evidence[","].in_header:
        return ";"
    if format_suffix(path) == ".tsv" and "\t" in best:
        return "\t"
    if len(best) > 1 and evidence[best[0]].header_agrees:
        cause = f"Either {best[0]!r} or {best[1]!r} could separate the cells."
        raise InputError(cause, Place(str(path), 1), 'Say which with data.separator, such as separator: ";".')
    return max(best, key=lambda separator: evidence[separator].in_header)


def _records(text: str, separator: str, path: Path) -> Rows:
    """Unlike pandas' reader, this tells a record's true line, and a short row from one with empty cells."""
    unpadded = re.sub(rf'" +(?={re.escape(separator)}|\n|\Z)', '"', text) if separator != " " else text
    reader = csv.reader(io.StringIO(unpadded), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"A quoted cell that starts in this row is not closed properly ({error})."
        raise InputError(cause, Place(str(path), line), 'Close it, and double each " inside it.') from None


def read_workbook_cells(path: Path, spec: DataSpec) -> RawCells:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"A workbook may unpack to at most {MAX_UNPACKED_BYTES:,} bytes.", Place(str(path)))
    with path.open("rb") as file:
        sheet = _sheet(openpyxl.load_workbook(file, read_only=True, data_only=True), path, spec)
        is_text = bytearray()

        def spelt(row: Sequence[Any]) -> list[str]:
            is_text.extend(isinstance(value, str) and value != "" for value in row)
            return [_cell_text(value, spec) for value in row]

        raw = _gathered(enumerate(map(spelt, _values(sheet)), 1), path)
        return replace(raw, is_text=np.frombuffer(is_text, dtype=bool))


def _values(sheet: Any) -> Iterator[tuple[Any, ...]]:
    """Each row up to its last value, as cells far to the right may hold only a colour."""
    sheet.reset_dimensions()  # some programs state too small a size, which would cut rows off
    for row in sheet.iter_rows(values_only=True):
        yield row[: max((at + 1 for at, value in enumerate(row) if value is not None), default=0)]


def _sheet(workbook: Any, path: Path, spec: DataSpec) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if spec.sheet:
        if spec.sheet not in sheets:
            raise InputError(f"There is no sheet '{spec.sheet}'.", Place(str(path)), nearest(spec.sheet, sheets))
        return sheets[spec.sheet]
    likeness = {name: _table_likeness(sheet) for name, sheet in sheets.items()}
    best = [name for name in sheets if likeness[name] == max(likeness.values())]
    if len(best) > 1 and any(likeness[best[0]]):
        cause = f"Several sheets could hold the data: {listing(best)}."
        raise InputError(cause, Place(str(path)), "Name one as data.sheet.")
    return sheets[best[0]]


def _table_likeness(sheet: Any) -> tuple[bool, bool]:
    """Whether the sheet holds more than lines of notes, and whether it holds anything."""
    rows = [[value for value in row if value is not None] for row in islice(_values(sheet), 1000)]
    return sum(len(row) > 1 or any(not isinstance(value, str) for value in row) for row in rows) > 1, any(rows)


def _cell_text(value: Any, spec: DataSpec) -> str:
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", spec.decimal or ".")
    return "" if value is None else str(value)


def _gathered(rows: Rows, path: Path, separator: str | None = None) -> RawCells:
    """Cells move to Arrow in batches, so that few are Python objects at any time."""
    batches, widths, lines = [], [], []
    cells: list[str] = []
    for line, row in rows:
        cells += row
        widths.append(len(row))
        lines.append(line)
        if len(cells) > TEXT_BATCH_CELLS:
            refuse_size(len(widths), len(row), path)
            batches.append(Texts.of(cells))
            cells = []
    refuse_size(len(widths), max(widths, default=0), path)
    joined = Texts.joined([*batches, Texts.of(cells)])
    return RawCells(joined.trimmed(), np.array(widths, dtype=np.int64), np.array(lines, dtype=np.int64), separator)


def refuse_size(rows: int, columns: int, path: Source) -> None:
    if rows * columns > MOST_TABLE_CELLS or columns > MAX_COLUMNS:
        cause = f"A table may have at most {MAX_COLUMNS:,} columns and {MOST_TABLE_CELLS:,} cells."
        raise InputError(cause, Place(str(path)), "Keep only the columns that the models use.")
