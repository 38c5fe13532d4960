"""The data in memory. Everything else refers to rows by their position in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayeswf.arrays import Bools, Floats, Ints
from bayeswf.errors import InputError, Place, nearest


def number_label(value: float) -> str:
    """The one spelling of a number that serves as a label: 308 for 308.0."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(float(value))


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers (NaN where missing), labels ("" where missing), or both: a date is its day number and its ISO text."""

    numbers: Floats | None = None
    text: NDArray[np.str_] | None = None

    @cached_property
    def missing(self) -> Bools:
        return np.isnan(self.numbers) if self.numbers is not None else np.asarray(self.text == "")

    @cached_property
    def factor(self) -> tuple[NDArray[np.str_], Ints]:
        """The distinct labels in sorted order, by value where they are numbers, and each row's position among them."""
        if self.numbers is not None:
            values, first, codes = np.unique(self.numbers, return_index=True, return_inverse=True)
            if self.text is not None:
                return self.text[first], codes
            return np.array(["" if np.isnan(value) else number_label(value) for value in values], dtype=str), codes
        assert self.text is not None
        levels, codes = np.unique(self.text, return_inverse=True)
        try:
            order = np.argsort(np.where(levels == "", "nan", levels).astype(float), kind="stable")
        except ValueError:
            return levels, codes
        return levels[order], np.argsort(order)[codes]

    @property
    def labels(self) -> NDArray[np.str_]:
        return self.text if self.text is not None else self.factor[0][self.factor[1]]

    def take(self, rows: Ints) -> "Column":
        return Column(*(None if part is None else part[rows] for part in (self.numbers, self.text)))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, with the file and line that each row came from.

    `time` and `series` name the columns that order rows and tell series apart; `id` names those that identify a row.
    `faults` holds, for a column that could not be read, the error to raise should anything use it.
    `dosing` pairs dose columns with responses: lags pass over a row that has the dose and lacks the response.
    """

    columns: Mapping[str, Column]
    files: NDArray[np.object_]
    lines: Ints
    faults: Mapping[str, InputError]
    time: str | None = None
    series: str | None = None
    id: tuple[str, ...] = ()
    dosing: tuple[tuple[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns or name in self.faults

    def column(self, name: str, asked_at: Place | None = None) -> Column:
        if name in self.faults:
            raise self.faults[name]
        if name not in self.columns:
            raise InputError(f"{self.files[0]} has no column '{name}'.", asked_at, nearest(name, self.columns))
        return self.columns[name]

    def numbers(self, name: str, asked_at: Place | None = None) -> Floats:
        column = self.column(name, asked_at)
        if column.numbers is None:
            raise InputError(
                f"The column '{name}' holds labels, such as '{column.labels[0]}', where numbers are needed.",
                asked_at,
                f'Use it as an index, as in effect[{name}], or compare it to a label: {name} == "{column.labels[0]}".',
            )
        return column.numbers

    def place(self, row: int, column: str | None = None) -> Place:
        return Place(self.files[row], int(self.lines[row]), column and f"column {column}")

    def take(self, rows: Ints) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, files=self.files[rows], lines=self.lines[rows])

    def with_columns(self, columns: Mapping[str, Column]) -> "Table":
        return replace(self, columns={**self.columns, **columns})

    @cached_property
    def series_codes(self) -> Ints:
        return self.column(self.series).factor[1] if self.series else np.zeros(len(self), dtype=np.int64)

    @cached_property
    def time_order(self) -> Ints:
        """The rows by series, then time; in the file's order where no time is set."""
        times = self.numbers(self.time) if self.time else np.zeros(len(self))
        return np.lexsort((times, self.series_codes))

    @cached_property
    def dose_only(self) -> Bools:
        pairs = ((np.nan_to_num(self.numbers(dose)) != 0) & self.column(name).missing for dose, name in self.dosing)
        return np.any([np.zeros(len(self), dtype=bool), *pairs], axis=0)

    def lagged(self, steps: int) -> Ints:
        """For each row, the row that many steps earlier in its series, or -1."""
        if not steps:
            return np.arange(len(self))
        order, earlier = self.time_order, np.full(len(self), -1)
        counts = ~self.dose_only[order]
        back = np.cumsum(counts) - counts - steps
        later, before = order[back >= 0], order[counts][back[back >= 0]]
        earlier[later] = np.where(self.series_codes[later] == self.series_codes[before], before, -1)
        return earlier

    def describe(self, rows: Sequence[int] | Ints, columns: Sequence[str] = ()) -> list[str]:
        """Name rows for a reader: the line, and the values of the identifying columns or else of `columns`."""
        shown = self.id or [name for name in (self.series, self.time) if name] or columns
        labels = {name: self.column(name).take(np.asarray(rows, dtype=np.int64)).labels for name in shown}
        cells = (", ".join(f"{name}={labels[name][at]}" for name in shown) for at in range(len(rows)))
        return [
            f"line {self.lines[row]}" + (f" ({text})" if text else "") for row, text in zip(rows, cells, strict=True)
        ]
