"""The data in memory. Everything else refers to rows by their position in a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.collation import sort_key
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record

# What a column's levels are for. New rows may well bring a new group. A "number" enters arithmetic too.
type LabelUse = Literal["group", "factor", "number"]


class Written(Protocol):
    """The cells of a column, as its file spells them."""

    def factorize(self) -> tuple[Ints, Self]: ...

    def tolist(self) -> list[str]: ...


def number_label(value: float) -> str:
    """The one spelling of a number that serves as a label: 308 for 308.0."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(float(value))


def label_values(labels: Sequence[str] | NDArray[np.str_]) -> Floats | None:
    """The numbers that the labels spell, if they all do. A missing one is NaN."""
    text = np.asarray(labels, dtype=str)
    try:
        return np.where(text == "", "nan", text).astype(float)
    except ValueError:
        return None


@record(eq=False)
class Column:
    """Numbers (NaN where missing), labels ("" where missing), or both: a date is its day number and its ISO text.

    `levels` is the declared order of labels, and may hold some that no row has.
    They are `incidental` if a program may have put them in that order unasked, so that it does not rank them.
    `spelling` gives the labels of numbers that were not written plainly, such as 007.
    `nominal` numbers were stored as text, so a formula takes them for a factor.
    """

    numbers: Floats | None = None
    text: NDArray[np.str_] | None = None
    levels: tuple[str, ...] = ()
    spelling: Mapping[float, str] = field(default_factory=dict)
    nominal: bool = False
    incidental: bool = False

    @cached_property
    def missing(self) -> Bools:
        return np.isnan(self.numbers) if self.numbers is not None else np.asarray(self.text == "")

    @property
    def is_factor(self) -> bool:
        return self.numbers is None or self.nominal

    @cached_property
    def plain_factor(self) -> tuple[NDArray[np.str_], Ints]:
        """As `factor`, but by value or else by code point, whatever is declared. Stored formats rest on this order."""
        if self.numbers is not None:
            values, first, codes = np.unique(self.numbers, return_index=True, return_inverse=True)
            if self.text is not None:
                return self.text[first], codes
            return np.array(["" if np.isnan(value) else number_label(value) for value in values], dtype=str), codes
        assert self.text is not None
        labels, codes = np.unique(self.text, return_inverse=True)
        if (spelt := label_values(labels)) is None:
            return labels, codes
        return _reordered(labels, codes, np.argsort(spelt, kind="stable"))

    @cached_property
    def factor(self) -> tuple[NDArray[np.str_], Ints]:
        """The labels that some row has, and each row's position among them.

        Declared levels come first, in their order. Others sort by value if all are numbers, and else as in R.
        """
        labels, codes = self.plain_factor
        if self.spelling:
            spelt = {number_label(value): text for value, text in self.spelling.items()}
            return np.array([spelt.get(label, label) for label in labels.tolist()], dtype=str), codes
        if self.numbers is not None:
            return labels, codes
        texts, order = labels.tolist(), list(range(len(labels)))
        if label_values(labels) is None:
            order.sort(key=lambda at: sort_key(texts[at]))
        if self.levels:
            ranks = {label: rank for rank, label in enumerate(self.levels)}
            order.sort(key=lambda at: ranks.get(texts[at], len(ranks)))
        return _reordered(labels, codes, np.array(order, dtype=np.int64))

    @property
    def present(self) -> tuple[str, ...]:
        """The labels of `factor`, without that of a missing value."""
        return tuple(label for label in self.factor[0].tolist() if label)

    @property
    def labels(self) -> NDArray[np.str_]:
        if self.text is not None:
            return self.text
        labels, codes = self.factor
        return labels[codes]

    @property
    def plain_labels(self) -> NDArray[np.str_]:
        """The labels with each number spelt plainly, for what must not change with the file's format."""
        if self.text is not None:
            return self.text
        labels, codes = self.plain_factor
        return labels[codes]

    @property
    def content(self) -> tuple[object, ...]:
        """All that a model can read in the column, as the parts of a digest."""
        cells = self.text if self.numbers is None else self.numbers
        return cells, self.levels, sorted(self.spelling.items()), self.nominal

    def take(self, rows: Ints) -> "Column":
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(self, numbers=numbers, text=None if self.text is None else self.text[rows])


def _reordered(labels: NDArray[np.str_], codes: Ints, order: Ints) -> tuple[NDArray[np.str_], Ints]:
    return labels[order], np.argsort(order)[codes]


@record(eq=False)
class Copies:
    """For each row, the one that it was copied from, or itself.

    `moves` has a factor and a shift for each row of each column of numbers that was changed in the copies. They take
    the origin's value to the copy's, and do the same for a true value that only a model knows.
    """

    origins: Ints
    moves: Mapping[str, tuple[Floats, Floats]]


@record(eq=False)
class Table:
    """Columns of equal length, with the file and line that each row came from.

    `time` and `series` name the columns that order rows and tell series apart; `id` names those that identify a row.
    `faults` holds, for a column that could not be read, the error to raise should anything use it.
    `dosing` pairs dose columns with responses: lags pass over a row that has the dose and lacks the response.
    `dropped` has the series' label and the time of each row that was left out for a missing value.
    `written` holds the cells of the columns of numbers, from the reading until it is known which serve as labels.
    `untyped` marks a table of format 1, which kept neither the spellings of numbers nor the units of durations.
    """

    columns: Mapping[str, Column]
    files: NDArray[np.object_]
    lines: Ints
    faults: Mapping[str, InputError]
    time: str | None = None
    series: str | None = None
    id: tuple[str, ...] = ()
    dosing: tuple[tuple[str, str], ...] = ()
    written: Mapping[str, Written] = field(default_factory=dict)
    untyped: bool = False
    dropped: tuple[tuple[str, float], ...] = ()
    copies: Copies | None = None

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
        return Place(self.files[row], int(self.lines[row]), f"column {column}" if column else None)

    def take(self, rows: Ints) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, files=self.files[rows], lines=self.lines[rows], written={}, copies=None)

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
        """For each row, whether it gives a dose and lacks the response."""
        found = np.zeros(len(self), dtype=bool)
        for dose, response in self.dosing:
            found |= (np.nan_to_num(self.numbers(dose)) != 0) & self.column(response).missing
        return found

    @cached_property
    def _timeline(self) -> tuple[Ints, Floats]:
        """The series' code and the time of each row, and then of each dropped row whose place no other has taken."""
        codes, times = self.series_codes, self.numbers(self.time) if self.time else np.zeros(len(self))
        if not self.dropped:
            return codes, times
        labels = self.column(self.series).factor[0].tolist() if self.series else [""]
        code_of = {label: code for code, label in enumerate(labels)}
        # A complex number holds a series and a time as one value, so that NumPy's sets can compare the pairs.
        moments = np.array([complex(code_of[label], time) for label, time in self.dropped if label in code_of], complex)
        gaps = np.setdiff1d(moments, (codes + 1j * times)[~self.dose_only])
        return np.append(codes, gaps.real.astype(np.int64)), np.append(times, gaps.imag)

    @cached_property
    def series_starts(self) -> Floats:
        """By code, each series' first time, even if that row was dropped."""
        codes, times = self._timeline
        starts = np.full(codes.max() + 1, np.nan)
        np.fmin.at(starts, codes, times)
        return starts

    def _back(self, steps: int) -> Ints:
        """For each row, the position in `_timeline` that many steps earlier in its series, or -1."""
        codes, times = self._timeline
        order, earlier = np.lexsort((times, codes)), np.full(len(codes), -1)
        is_step = ~np.pad(self.dose_only, (0, len(codes) - len(self)))[order]
        steps_before = np.cumsum(is_step) - is_step
        wanted = steps_before - steps
        later, before = order[wanted >= 0], order[is_step][wanted[wanted >= 0]]
        earlier[later] = np.where(codes[later] == codes[before], before, -1)
        return earlier[: len(self)]

    def lagged(self, steps: int) -> Ints:
        """For each row, the row that many steps earlier in its series; -1 if there is none, or it was dropped."""
        if not steps:
            return np.arange(len(self))
        earlier = self._back(steps)
        return np.where(earlier < len(self), earlier, -1)

    def lag_was_dropped(self, lags: Iterable[int]) -> Bools:
        """For each row, whether any of these lags falls on a dropped row."""
        found = np.zeros(len(self), dtype=bool)
        if self.dropped:
            for steps in lags:
                found |= self._back(steps) >= len(self)
        return found

    def describe(self, rows: Sequence[int] | Ints) -> list[str]:
        """Name rows for a reader, by line alone: these names go into results.json, which quotes no cell."""
        return [f"line {self.lines[row]}" for row in rows]
