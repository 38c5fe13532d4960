"""The sparse Cholesky factorisation, its adjoint and its solves, as loops that any compiled function can include.

They serve one matrix, or one in each lane of the processor. The factorisation is left-looking (Davis 2006, "Direct
methods for sparse linear systems", section 4.8).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum, auto

import numpy as np

from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.compiler.instructions import like
from bayeswf.compiler.simd import Kind
from bayeswf.core.records import record
from bayeswf.stats.ordering import Ordering

SINGLE = LONG(1)  # the width of one vector


class _Slot(IntEnum):
    SIZE = 0
    PIVOTS = auto()
    STARTS = auto()
    ROWS = auto()
    ROW_STARTS = auto()  # into the next two, for each column in turn
    ROW_ENTRIES = auto()  # the entries to the left of that column's diagonal
    ROW_ENDS = auto()  # where the column of each of those ends


def pattern(ordering: Ordering, pivots: int | None = None) -> Slots:
    """What `CholeskySteps` reads. If only the first so many columns are `pivots`, the rest get the Schur complement."""
    size, count = ordering.size, len(ordering.rows)
    pivots = size if pivots is None else pivots
    below = np.flatnonzero(ordering.rows != ordering.columns)
    below = below[below < ordering.starts[pivots]]
    by_row = below[np.argsort(ordering.rank[ordering.rows[below]], kind="stable")]
    row_starts = np.searchsorted(ordering.rank[ordering.rows[by_row]], np.arange(size + 1))
    return Slots.named(
        {
            _Slot.SIZE: size,
            _Slot.PIVOTS: pivots,
            _Slot.STARTS: offsets(ordering.starts, count + 1),
            _Slot.ROWS: offsets(ordering.rows, size),
            _Slot.ROW_STARTS: offsets(row_starts, count + 1),
            _Slot.ROW_ENTRIES: offsets(by_row, count),
            _Slot.ROW_ENDS: offsets(ordering.starts[ordering.rank[ordering.columns[by_row]] + 1], count + 1),
        }
    )


@record
class Cells:
    """An array in compiled code, whose cells each hold a number, or a number for each lane."""

    out: Writer
    base: Value
    kind: Kind = DOUBLE

    def __getitem__(self, index: Value) -> Value:
        return self.out.builder.load(self.out.cell(self.base, index, self.kind), align=8, typ=self.kind)

    def __setitem__(self, index: Value, value: Value) -> None:
        self.out.builder.store(value, self.out.cell(self.base, index, self.kind), align=8)

    def take(self, index: Value, one: Value, other: Value) -> None:
        """Subtracts a product."""
        self[index] = self.out.subtract(self[index], self.out.multiply(one, other))

    def row(self, index: Value, width: Value) -> "Cells":
        return replace(self, base=self.out.cell(self.base, self.out.builder.mul(index, width), self.kind))


@record
class Column:
    """Its coordinate, its diagonal entry, the entry after that, and the end of its entries."""

    own: Value
    first: Value
    below: Value
    end: Value
    place: Value  # in the order
    is_pivot: Value


class CholeskySteps:
    """Writes into `out`, for the `pattern` at `slots`.

    `lower` has the entries of a matrix, as `Ordering.gather` gives them, or those of its factor L. `work` has a cell
    for each coordinate, and `vectors` are coordinates by `width` columns.
    """

    def __init__(self, out: Writer, slots: Value, lower: Cells) -> None:
        self.out, self.lower = out, lower
        self._slot = {slot: out.read(slots, slot, LONG if slot < _Slot.STARTS else POINTER) for slot in _Slot}
        self.size = self._slot[_Slot.SIZE]

    def factor(self, work: Cells, at_pivot: Callable[[Column], None] = lambda _: None) -> None:
        """Turns the matrix into L where it lies; NaN unless it is positive definite.

        `at_pivot` finds each column in `work`, before it is divided by the root of its pivot, and may change it.
        """
        out, lower = self.out, self.lower
        with self.columns() as column:
            with self.entries(column.first, column.end) as (entry, row):
                work[row] = lower[entry]
            with self._updates(column) as (_, weight, entry, row):
                work.take(row, weight, lower[entry])
            at_pivot(column)
            scale = self._scale(column, out.intrinsic("sqrt", work[column.own]))
            with self.entries(column.first, column.end) as (entry, row):
                lower[entry] = out.multiply(work[row], scale)

    def adjoint(self, work: Cells, slopes: Cells) -> None:
        """Turns derivatives by what `factor` left into those by the matrix. It is that function, in reverse."""
        out, lower = self.out, self.lower
        with self.columns(backwards=True) as column:
            scale, total = self._scale(column, lower[column.first]), out.accumulator(lower.kind)
            with self.entries(column.first, column.end) as (entry, row):
                slopes[entry] = work[row] = slope = out.multiply(slopes[entry], scale)
                out.add_to(total, out.multiply(slope, lower[entry]))
            with out.builder.if_then(column.is_pivot):
                slopes.take(column.first, out.read(total, 0, lower.kind), out.multiply(scale, like(scale, 0.5)))
            work[column.own] = slopes[column.first]
            with self._updates(column) as (left, weight, entry, row):
                slope = work[row]
                slopes.take(entry, slope, weight)
                slopes.take(left, slope, lower[entry])

    def log_root(self) -> Value:
        """The sum of the logs of the pivots, which is log det L."""
        out, total = self.out, self.out.accumulator(self.lower.kind)
        with self.columns() as column, out.builder.if_then(column.is_pivot):
            out.add_to(total, out.intrinsic("log", self.lower[column.first]))
        return out.read(total, 0, self.lower.kind)

    def log_root_adjoint(self, slope: Value, slopes: Cells) -> None:
        with self.columns() as column, self.out.builder.if_then(column.is_pivot):
            slopes[column.first] = self.out.add(slopes[column.first], self.out.divide(slope, self.lower[column.first]))

    def solve(self, vectors: Cells, width: Value = SINGLE) -> None:
        """Multiplies the vectors by the inverse of L."""
        with self.columns() as column:
            self._divide(solved := vectors.row(column.own, width), self.lower[column.first], width)
            with self.entries(column.below, column.end) as (entry, row):
                self._take_row(vectors.row(row, width), self.lower[entry], solved, width)

    def colour(self, vectors: Cells, width: Value = SINGLE) -> None:
        """Multiplies the vectors by the inverse of L'."""
        with self.columns(backwards=True) as column:
            wanted = vectors.row(column.own, width)
            with self.entries(column.below, column.end) as (entry, row):
                self._take_row(wanted, self.lower[entry], vectors.row(row, width), width)
            self._divide(wanted, self.lower[column.first], width)

    @contextmanager
    def columns(self, backwards: bool = False) -> Iterator[Column]:
        builder = self.out.builder
        with self.out.loop(self.size) as done:
            place = builder.sub(self.size, self._next(done)) if backwards else done
            first, end = self._at(_Slot.STARTS, place), self._at(_Slot.STARTS, self._next(place))
            is_pivot = builder.icmp_signed("<", place, self._slot[_Slot.PIVOTS])
            yield Column(self._at(_Slot.ROWS, first), first, self._next(first), end, place, is_pivot)

    @contextmanager
    def entries(self, start: Value, end: Value) -> Iterator[tuple[Value, Value]]:
        """Each of these entries, and the coordinate of its row."""
        with self.out.loop(end, start) as entry:
            yield entry, self._at(_Slot.ROWS, entry)

    @contextmanager
    def _updates(self, column: Column) -> Iterator[tuple[Value, Value, Value, Value]]:
        """Each entry to the left of this column's diagonal, its value, and each entry from that down with its row."""
        start, stop = self._at(_Slot.ROW_STARTS, column.place), self._at(_Slot.ROW_STARTS, self._next(column.place))
        with self.out.loop(stop, start) as index:
            left = self._at(_Slot.ROW_ENTRIES, index)
            weight = self.lower[left]
            with self.entries(left, self._at(_Slot.ROW_ENDS, index)) as (entry, row):
                yield left, weight, entry, row

    def _scale(self, column: Column, root: Value) -> Value:
        one = like(root, 1)
        return self.out.builder.select(column.is_pivot, self.out.divide(one, root), one)

    def _divide(self, row: Cells, divisor: Value, width: Value) -> None:
        scale = self.out.divide(like(divisor, 1), divisor)
        with self.out.loop(width) as k:
            row[k] = self.out.multiply(row[k], scale)

    def _take_row(self, target: Cells, weight: Value, source: Cells, width: Value) -> None:
        with self.out.loop(width) as k:
            target.take(k, weight, source[k])

    def _at(self, slot: _Slot, index: Value) -> Value:
        return self.out.read_index(self._slot[slot], index)

    def _next(self, index: Value) -> Value:
        return self.out.builder.add(index, LONG(1))
