"""A covariance matrix from a file that has the labels as its header and its first column, as R and pandas write it."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.records import record
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.files import SEPARATORS, read_text_cells, read_workbook_cells
from bayeswf.workflow.tables.sheet import PARQUET, WORKBOOKS, reading
from bayeswf.workflow.tables.spelling import matched

ASYMMETRY = 1e-6  # of the mean variance, by which an entry may differ from its mirror image
JITTER = 1e-8  # of the variance, added to the diagonal of a matrix that is singular, as where two levels are twins
NEGATIVE = 1e-4  # of the mean variance; rounding to six digits can take a singular matrix's least eigenvalue so low

_SEPARATOR = re.compile(f"[{''.join(SEPARATORS)}]".encode())
_EVERY_CELL = "Give a number in every cell, or in one triangle, and 0 for none."


@record(eq=False)
class Covariance:
    """`matrix` is positive definite."""

    labels: tuple[str, ...]
    matrix: Floats

    def find(self, labels: Sequence[str]) -> Ints:
        """The place of each label, or -1."""
        places = {label: place for place, label in enumerate(self.labels)}
        return np.array(
            [places.get(label, -1) for label in matched(labels, self.labels, by_value=True)], dtype=np.int64
        )

    @cached_property
    def text(self) -> str:
        """For a saved run to keep."""
        out = io.StringIO()
        csv.writer(out).writerows([self.labels, *(row[: at + 1].tolist() for at, row in enumerate(self.matrix))])
        return out.getvalue()

    @classmethod
    def of_text(cls, text: str) -> Self:
        labels, *rows = csv.reader(io.StringIO(text))
        lower = np.zeros((len(labels), len(labels)))
        lower[np.tril_indices(len(labels))] = [float(cell) for row in rows for cell in row]
        return cls(tuple(labels), lower + np.tril(lower, -1).T)


def read_covariance(path: Path, like: DataSpec, place: Place) -> Covariance:
    """The file has the encoding of the data that it is `like`."""
    rows = _rows(path, like, place)
    if len(rows) < 2:
        raise InputError("This file holds no matrix.", Place(str(path)), _SHAPE)
    header, count = rows.pop(min(rows)), len(rows)
    if len(header) == count and all(header) and max(map(len, rows.values())) == count:  # no labels down the side
        rows = {line: [label, *row] for label, (line, row) in zip(header, rows.items(), strict=True)}
    labels, header = [row[0] for row in rows.values()], header[-count:]  # R's write.table leaves the corner out
    matrix = np.array([_numbers(row, count, Place(str(path), line)) for line, row in rows.items()])
    if header == [_as_r_names_it(label) for label in labels]:
        header = labels
    header = matched(header, labels, by_value=True)
    if len(set(labels)) < len(labels) or set(header) != set(labels):
        odd = sorted(set(header) ^ set(labels)) or sorted({label for label in labels if labels.count(label) > 1})
        cause = f"The header and the first column must each have every label once, unlike {listing(map(repr, odd))}."
        raise InputError(cause, Place(str(path)), _SHAPE)
    column_of = {label: at for at, label in enumerate(header)}
    matrix = _filled(matrix[:, [column_of[label] for label in labels]], labels, path)
    return Covariance(tuple(labels), _definite(matrix, labels, path))


_SHAPE = "Write a square matrix, with the labels as its header and as its first column."


def _rows(path: Path, like: DataSpec, place: Place) -> dict[int, list[str]]:
    """By line, the cells up to the last that holds something."""
    spec, suffix = DataSpec(path=path.name, encoding=like.encoding), path.suffix.lower()
    if suffix in PARQUET:
        raise InputError("A covariance cannot be read from Parquet.", Place(str(path)), "Save it as CSV or xlsx.")
    with reading(path, place):
        if suffix in WORKBOOKS:
            raw = read_workbook_cells(path, spec)
        elif suffix != ".gz" and not _SEPARATOR.search(path.read_bytes()):  # as R's write.table leaves it
            raw = read_text_cells(path, spec.model_copy(update={"separator": " "}), ())
        else:
            raw = read_text_cells(path, spec, ())
    cells, ends = raw.cells.tolist(), np.cumsum(raw.widths).tolist()
    rows = {int(line): cells[end - width : end] for line, end, width in zip(raw.lines, ends, raw.widths, strict=True)}
    for row in rows.values():
        while row and not row[-1]:
            row.pop()
    return {line: row for line, row in rows.items() if row}


def _as_r_names_it(label: str) -> str:
    """A data frame keeps its rows' labels, and makes names of those of its columns."""
    return re.sub(r"[^\w.]", ".", label if label[:1].isalpha() else f"X{label}")


def _numbers(row: Sequence[str], count: int, place: Place) -> list[float]:
    """NaN for an empty cell."""
    if len(row) > count + 1:
        raise InputError(f"The matrix has {count} rows, and this one has {len(row) - 1} entries.", place, _SHAPE)
    numbers = [np.nan] * count
    for at, cell in enumerate(row[1:]):
        with suppress(ValueError):
            numbers[at] = float(cell.replace(",", "."))
        if cell and not np.isfinite(numbers[at]):
            raise InputError(f"'{cell}' is not a covariance.", place, _EVERY_CELL)
    return numbers


def _filled(matrix: Floats, labels: Sequence[str], path: Path) -> Floats:
    """A file may give one triangle alone. Any other empty cell could as well be a 0 or a slip."""
    empty = np.isnan(matrix)
    if np.array_equal(empty ^ empty.T, ~np.eye(len(empty), dtype=bool)) and not empty.diagonal().any():
        return np.where(empty, matrix.T, matrix)
    if empty.any():
        row, column = np.argwhere(empty)[0]
        cause = f"The matrix has no entry for '{labels[row]}' with '{labels[column]}'."
        raise InputError(cause, Place(str(path)), _EVERY_CELL)
    return matrix


def _definite(matrix: Floats, labels: Sequence[str], path: Path) -> Floats:
    variance, uneven = np.abs(matrix.diagonal()).mean(), np.abs(matrix - matrix.T)
    if uneven.max() > ASYMMETRY * variance:
        row, column = divmod(int(uneven.argmax()), len(uneven))
        cause = f"The matrix has {matrix[row, column]:g} for '{labels[row]}' with '{labels[column]}', "
        raise InputError(f"{cause}and {matrix[column, row]:g} the other way.", Place(str(path)), "Make it symmetric.")
    matrix = (matrix + matrix.T) / 2
    least = np.linalg.eigvalsh(matrix)[0]
    if least <= -NEGATIVE * variance:
        cause = f"No effects can have these covariances: the matrix has an eigenvalue of {least:.2g}."
        remedy = "Give covariances or correlations, not distances, and write them with more digits."
        raise InputError(cause, Place(str(path)), remedy)
    return matrix + max(JITTER * variance - least, 0) * np.eye(len(matrix))
