"""A covariance matrix from a file that has the labels as its header and its first column, as R and pandas write it."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place, listing
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.files import read_text_cells
from bayeswf.workflow.tables.spelling import matched

ASYMMETRY = 1e-6  # of the mean variance, by which an entry may differ from its mirror image
JITTER = 1e-8  # of the variance, added to the diagonal of a matrix that is singular, as where two levels are twins
NEGATIVE = 1e-4  # of the mean variance; rounding to six digits can take a singular matrix's least eigenvalue so low


@dataclass(frozen=True, eq=False)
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
    try:
        raw = read_text_cells(path, DataSpec(path=path.name, encoding=like.encoding), ())
    except OSError as error:
        remedy = "The path starts from the workflow's folder."
        raise InputError(f"Cannot read {path}: {error.strerror}.", place, remedy) from None
    cells, ends = raw.cells.tolist(), np.cumsum(raw.widths).tolist()
    rows = {int(line): cells[end - width : end] for line, end, width in zip(raw.lines, ends, raw.widths, strict=True)}
    rows = {line: row for line, row in rows.items() if any(row)}
    if len(rows) < 2:
        raise InputError("This file holds no matrix.", Place(str(path)), _SHAPE)
    header = rows.pop(min(rows))
    labels, header = [row[0] for row in rows.values()], header[-len(rows) :]  # R's write.table leaves the corner out
    matrix = np.array([_numbers(row, len(rows), Place(str(path), line)) for line, row in rows.items()])
    header = matched(header, labels, by_value=True)
    if len(set(labels)) < len(labels) or set(header) != set(labels):
        odd = sorted(set(header) ^ set(labels)) or sorted({label for label in labels if labels.count(label) > 1})
        cause = f"The header and the first column must each have every label once, unlike {listing(map(repr, odd))}."
        raise InputError(cause, Place(str(path)), _SHAPE)
    column_of = {label: at for at, label in enumerate(header)}
    return Covariance(tuple(labels), _definite(matrix[:, [column_of[label] for label in labels]], labels, path))


_SHAPE = "Write a square matrix, with the labels as its header and as its first column."


def _numbers(row: Sequence[str], count: int, place: Place) -> list[float]:
    if len(row) != count + 1:
        raise InputError(f"The matrix has {count} rows, and this one has {len(row) - 1} entries.", place, _SHAPE)
    numbers = []
    for cell in row[1:]:
        try:
            numbers.append(float(cell.replace(",", ".")))
        except ValueError:
            numbers.append(np.nan)
        if not np.isfinite(numbers[-1]):
            raise InputError(f"'{cell}' is not a covariance.", place, "Give a number in every cell, and 0 for none.")
    return numbers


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
