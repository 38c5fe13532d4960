"""Bare matrices of draws by observations, as `.npy` or CSV files."""

import csv
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import PANEL_CELLS, Floats
from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held
from bayeswf.models.stored.source import LAYOUT, LogLikelihood, arrays_among, spans

BOOKKEEPING = {"", "unnamed: 0", "chain", "draw", "iteration", "sample", "index", "chain__", "iter__", "draw__"}

SAMPLED = 100  # rows and columns that show a matrix's orientation; with fewer columns it cannot be transposed draws
ROWS_DIFFER = 0.3  # the share of the variance between rows that draws do not reach, and observations do
COLUMNS_ALIKE = 0.05  # the variance between columns, as a share of that between rows, below which they look like draws

type Line = tuple[int, str]  # its number in the file, and its text


def _panels(mapped: Callable[[], NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """The file is mapped afresh for each piece of a panel, so that what has been read leaves the process's memory."""
    whole = mapped()
    *chains, draws, size = whole.shape
    pieces = list(spans(draws, whole.strides[-2] // whole.itemsize))
    for span in spans(size, whole.size // size):
        panel = np.empty((*chains, draws, span.stop - span.start), whole.dtype)
        for at, rows in product(np.ndindex(*chains), pieces):
            panel[*at, rows] = mapped()[*at, rows, span]
        yield panel.reshape(-1, panel.shape[-1])


def read_npy(path: Path) -> LogLikelihood:
    try:
        return _matrix(str(path), partial(np.lib.format.open_memmap, path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"this is not a whole .npy array of numbers ({error}).", Place(str(path)), LAYOUT) from None


def read_array(held: Held) -> LogLikelihood:
    array = np.ascontiguousarray(held.value)
    if np.ma.is_masked(held.value):
        raise InputError("this array has masked values, which cannot be scored.", Place(str(held)))
    return _matrix(str(held), lambda: array)


def _matrix(file: str, mapped: Callable[[], NDArray[Any]]) -> LogLikelihood:
    """Draws by observations; or three axes, of which the shorter of the first two is the chains."""
    array, place = mapped(), Place(file)
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu":
        raise InputError(f"this array has shape {array.shape} and type {array.dtype}.", place, LAYOUT)
    if array.ndim == 2:
        _check_orientation(array, place)
    axes = (1, 0, 2) if array.ndim == 3 and array.shape[1] < array.shape[0] else range(array.ndim)
    panels = partial(_panels, lambda: mapped().transpose(axes))
    chains = min(array.shape[:2]) if array.ndim == 3 else None
    return LogLikelihood(file, int(np.prod(array.shape[:-1])), array.shape[-1:], panels, chains)


def _check_orientation(matrix: NDArray[Any], place: Place) -> None:
    """Observations differ from one another far more than draws do. The other way round, the matrix is transposed."""
    rows, columns = matrix.shape
    sample = np.asarray(matrix[:: max(1, rows // SAMPLED), :: max(1, columns // SAMPLED)], dtype=float)
    if columns < SAMPLED or rows < 2 or not np.isfinite(sample).all():
        return
    by_row, by_column = sample.mean(1).var(), sample.mean(0).var()
    if by_row > ROWS_DIFFER * sample.var() and 1e-12 * by_row < by_column < COLUMNS_ALIKE * by_row:
        cause = f"this {rows} by {columns} matrix looks transposed: its rows differ, and its columns hardly do."
        raise InputError(cause, place, f"{LAYOUT} Save the transpose, or drop the warm-up draws if it has any.")


class Spool:
    """Rows of a text file, which can only be read in order, kept as numbers in a temporary file."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: Floats) -> None:
        self._file.write(np.ascontiguousarray(rows).data)
        self._file.flush()
        self.rows += len(rows)

    def mapped(self) -> NDArray[Any]:
        return np.memmap(self._file, np.float64, "r", shape=(self.rows, self.width))

    def result(self, file: str) -> LogLikelihood:
        if not self.rows or not self.width:
            raise InputError("this file holds no draws.", Place(file), LAYOUT)
        return LogLikelihood(file, self.rows, (self.width,), partial(_panels, self.mapped))


def numbered_lines(path: Path) -> Iterator[Line]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())


def cells(line: str, separator: str = ",") -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        raise InputError(
            f"The line '{line[:40]}...' is not a row of cells.", remedy="Separate them by commas."
        ) from None


def parse(path: Path, lines: Iterable[Line], width: int, used: Sequence[int], separator: str = ",") -> Iterator[Floats]:
    """The columns `used` of lines that have `width` cells, a batch of rows at a time."""
    for batch in batched(lines, max(1, PANEL_CELLS // (8 * width))):
        for number, line in batch:
            if (found := line.count(separator) + 1) != width:
                cause = f"this line has {found} cells, where {width} are expected."
                raise InputError(cause, Place(str(path), number), "Is the file cut short, or not separated by commas?")
        try:
            text = [line for _, line in batch]
            yield np.loadtxt(text, delimiter=separator, usecols=used, ndmin=2, quotechar='"', comments=None)
        except ValueError as error:
            number, at, cell = _first_word(batch, used, separator) or (batch[0][0], 0, str(error))
            raise InputError(f"'{cell[:40]}' is not a number.", Place(str(path), number, f"column {at + 1}")) from None


def _first_word(lines: Iterable[Line], used: Sequence[int], separator: str) -> tuple[int, int, str] | None:
    """The line, column and text of the first used cell that is not a number."""
    for number, line in lines:
        row = cells(line, separator)
        for at in used:
            if not _is_number(row[at]):
                return number, at, row[at]
    return None


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def read_csv(path: Path) -> LogLikelihood:
    """A header and a column of row names are optional: pandas and R write both unless told otherwise."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    lines = (line for line in numbered_lines(path) if not line[1].startswith("#"))
    first = next(lines, (1, "0"))
    header = cells(first[1], separator)
    counting = any(header == [str(at + start) for at in range(len(header))] for start in (0, 1))
    titled = counting or not all(map(_is_number, filter(None, header))) or header[0] == ""
    used = [at for at, name in enumerate(header) if not titled or name.lower().strip(".") not in BOOKKEEPING]
    shape: tuple[int, ...] = (len(used),)
    labels = tuple(header[at] for at in used) if titled else ()
    for array in arrays_among(header).values():
        if len(array.shape) > 1 and set(array.columns) == set(used):
            used, shape, labels = list(array.columns), array.shape, ()
    spool = Spool(len(used))
    for rows in parse(path, lines if titled else chain([first], lines), len(header), used, separator):
        spool.append(rows)
    result = spool.result(str(path))
    _check_orientation(spool.mapped(), Place(str(path)))
    return replace(result, shape=shape, coordinates=(labels,) if labels else ())
