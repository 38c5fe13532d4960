"""The Cholesky factor of a sparse matrix, its solves and its adjoint, for Python and for compiled code alike.

The libraries that do this need `scipy.sparse`, whose import takes longer than most fits, and a kernel cannot call them.
The factorisation is left-looking (Davis 2006, "Direct methods for sparse linear systems", section 4.8).
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import cache
from typing import Literal

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.core.arrays import Floats
from bayeswf.stats.ordering import Ordering

type Step = Literal["factor", "mend", "adjoint", "solve", "colour"]

STEP = ir.FunctionType(LONG, [POINTER, POINTER, POINTER, LONG])
"""Every step takes `Cholesky.slots`, the entries of L, an array that it overwrites, and a count.

`factor` turns the matrix's entries into L's where they lie, reads neither of the last two, and returns the number of
pivots that were not positive. `mend` is the same, and its array has the diagonal and then the least pivots. The array
of `solve` and `colour` is so many vectors, end to end. That of `adjoint` has derivatives by the entries of L, which
become those by the entries of the matrix.
"""


class _Slot(IntEnum):
    SIZE = 0
    STARTS = auto()
    ROWS = auto()
    ROW_STARTS = auto()  # into the next two, for each column in turn
    ROW_ENTRIES = auto()  # the entries to the left of that column's diagonal
    ROW_ENDS = auto()  # where the column of each of those ends
    WORK = auto()


class Cholesky:
    """Factors any number of matrices with the pattern of `ordering`. It has working space, so it serves one thread.

    A matrix and its factor L are each a vector of entries, as `Ordering.gather` gives. Vectors are coordinates, or
    coordinates by any number of columns.
    """

    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        size, count = ordering.size, len(ordering.rows)
        below = np.flatnonzero(ordering.rows != ordering.columns)
        by_row = below[np.argsort(ordering.rank[ordering.rows[below]], kind="stable")]
        row_starts = np.searchsorted(ordering.rank[ordering.rows[by_row]], np.arange(size + 1))
        self.slots = Slots.named(
            {
                _Slot.SIZE: size,
                _Slot.STARTS: offsets(ordering.starts, count + 1),
                _Slot.ROWS: offsets(ordering.rows, size),
                _Slot.ROW_STARTS: offsets(row_starts, count + 1),
                _Slot.ROW_ENTRIES: offsets(by_row, count),
                _Slot.ROW_ENDS: offsets(ordering.starts[ordering.rank[ordering.columns[by_row]] + 1], count + 1),
                _Slot.WORK: np.zeros(size),
            }
        )

    def own_slots(self) -> Slots:
        """`slots` with other working space, for another thread."""
        return Slots.named(dict(enumerate(self.slots.items)) | {_Slot.WORK: np.zeros(self.ordering.size)})

    def factor(self, matrix: Floats) -> Floats:
        """L, where L L' is the matrix. Raises `LinAlgError` unless that is positive definite."""
        lower = np.array(matrix, dtype=np.float64)
        if self._call("factor", lower, lower, 0):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return lower

    def mended(self, matrix: Floats, least: Floats) -> Floats:
        """L for a positive definite matrix near this one, with no pivot under `least`, which is by coordinate.

        A negative pivot changes sign, and a small one grows until it can no more swamp the coordinates that follow
        (Gill and Murray 1974). Neither happens to a positive definite matrix.
        """
        lower = np.array(matrix, dtype=np.float64)
        self._call("mend", lower, np.concatenate([np.maximum(np.abs(lower[self.ordering.diagonal]), least), least]), 0)
        if not np.isfinite(lower).all():
            raise np.linalg.LinAlgError("the matrix overflows")
        return lower

    def log_determinant(self, lower: Floats) -> float:
        """That of the matrix."""
        return float(2 * np.log(lower[self.ordering.diagonal]).sum())

    def solve(self, lower: Floats, vectors: Floats) -> Floats:
        """The inverse of L times the vectors. `colour` of this is the inverse of the matrix times them."""
        return self._substitute("solve", lower, vectors)

    def colour(self, lower: Floats, white: Floats) -> Floats:
        """The inverse of L' times the vectors: from standard normal points to those whose precision is the matrix."""
        return self._substitute("colour", lower, white)

    def inverse(self, lower: Floats) -> Floats:
        """The entries of the matrix's inverse that lie in the pattern, as half the slopes of its log determinant."""
        diagonal, slopes = self.ordering.diagonal, np.zeros(len(lower))
        slopes[diagonal] = 1 / lower[diagonal]
        self._call("adjoint", lower, slopes, 0)
        slopes[diagonal] *= 2  # an entry off the diagonal stands for two
        return slopes

    def _substitute(self, step: Step, lower: Floats, vectors: Floats) -> Floats:
        if vectors.ndim > 2 or len(vectors) != self.ordering.size:
            raise ValueError(f"expected {self.ordering.size} coordinates by vectors, not {vectors.shape}")
        result = np.array(vectors.T, dtype=np.float64, order="C")
        self._call(step, lower, result, len(np.atleast_2d(result)))
        return result.T

    def _call(self, step: Step, lower: Floats, array: Floats, count: int) -> int:
        if lower.shape != self.ordering.rows.shape:
            raise ValueError(f"expected {len(self.ordering.rows)} entries, not {lower.shape}")
        lower = np.ascontiguousarray(lower, dtype=np.float64)
        function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3, ctypes.c_int64)(address(step))
        return int(function(self.slots.address, lower.ctypes.data, array.ctypes.data, count))


@cache
def address(step: Step) -> int:
    """For `Writer.call_at`, with the signature `STEP`."""
    return jit.load("sparse cholesky", "", _source).address(step)


def _source() -> str:
    module = ir.Module()
    _Step(module, "factor").factor(mend=False)
    _Step(module, "mend").factor(mend=True)
    _Step(module, "adjoint").adjoint()
    _Step(module, "solve").solve()
    _Step(module, "colour").colour()
    return str(module)


class _Step(Writer):
    def __init__(self, module: ir.Module, name: Step) -> None:
        super().__init__(module, name, STEP)
        self.keep_small()
        slots, self.lower, self.array, self.count = self.function.args
        self.size = self.read(slots, _Slot.SIZE, LONG)
        self.arrays = {slot: self.read(slots, slot, POINTER) for slot in list(_Slot)[1:]}
        self.work = self.arrays[_Slot.WORK]

    def factor(self, mend: bool) -> None:
        failures = self.accumulator()
        with self._columns() as (column, first, end):
            with self.loop(end, first) as entry:
                self.write(self.work, self._row(entry), self.read(self.lower, entry))
            with self._updates(column) as (_, weight, entry):
                self._take(self.work, self._row(entry), self.multiply(weight, self.read(self.lower, entry)))
            if mend:
                self._mend_pivot(first, end)
            pivot = self.read(self.work, self._row(first))
            self.add_to(failures, self.number(self.builder.not_(self.holds(pivot, ">", 0))))
            scale = self.divide(DOUBLE(1), self.intrinsic("sqrt", pivot))
            with self.loop(end, first) as entry:
                self.write(self.lower, entry, self.multiply(self.read(self.work, self._row(entry)), scale))
        self.builder.ret(self.builder.fptosi(self.read(failures, 0), LONG))

    def _mend_pivot(self, first: Value, end: Value) -> None:
        own, diagonal, least = self._row(first), self.array, self.cell(self.array, self.size)
        size = self.intrinsic("fabs", self.read(self.work, own))
        self.write(self.work, own, self.extreme(size, ">", self.read(least, own)))
        with self.loop(end, self._next(first)) as entry:
            tie = self.read(self.work, self._row(entry))
            needed = self.divide(self.multiply(tie, tie), self.read(diagonal, self._row(entry)))
            self.write(self.work, own, self.extreme(self.read(self.work, own), ">", needed))

    def adjoint(self) -> None:
        """The statements of `factor`, each differentiated, in reverse."""
        slopes = self.array
        with self._columns(backwards=True) as (column, first, end):
            scale, total = self.divide(DOUBLE(1), self.read(self.lower, first)), self.accumulator()
            with self.loop(end, first) as entry:
                slope = self.multiply(self.read(slopes, entry), scale)
                self.add_to(total, self.multiply(slope, self.read(self.lower, entry)))
                self.write(slopes, entry, slope)
                self.write(self.work, self._row(entry), slope)
            self._take(slopes, first, self.multiply(self.read(total, 0), self.multiply(scale, DOUBLE(0.5))))
            self.write(self.work, self._row(first), self.read(slopes, first))
            with self._updates(column) as (left, weight, entry):
                slope = self.read(self.work, self._row(entry))
                self._take(slopes, entry, self.multiply(slope, weight))
                self._take(slopes, left, self.multiply(slope, self.read(self.lower, entry)))
        self.builder.ret(LONG(0))

    def solve(self) -> None:
        with self._vectors() as vector, self._columns() as (_, first, end):
            solved = self.divide(self.read(vector, self._row(first)), self.read(self.lower, first))
            self.write(vector, self._row(first), solved)
            with self.loop(end, self._next(first)) as entry:
                self._take(vector, self._row(entry), self.multiply(solved, self.read(self.lower, entry)))
        self.builder.ret(LONG(0))

    def colour(self) -> None:
        with self._vectors() as vector, self._columns(backwards=True) as (_, first, end):
            known = self.accumulator()
            with self.loop(end, self._next(first)) as entry:
                self.add_to(known, self.multiply(self.read(vector, self._row(entry)), self.read(self.lower, entry)))
            rest = self.subtract(self.read(vector, self._row(first)), self.read(known, 0))
            self.write(vector, self._row(first), self.divide(rest, self.read(self.lower, first)))
        self.builder.ret(LONG(0))

    @contextmanager
    def _vectors(self) -> Iterator[Value]:
        with self.loop(self.count) as index:
            yield self.cell(self.array, self.builder.mul(index, self.size))

    @contextmanager
    def _columns(self, backwards: bool = False) -> Iterator[tuple[Value, Value, Value]]:
        """Each column's place in the order, its diagonal entry, and the end of its entries."""
        with self.loop(self.size) as done:
            column = self.builder.sub(self.size, self._next(done)) if backwards else done
            yield column, self._at(_Slot.STARTS, column), self._at(_Slot.STARTS, self._next(column))

    @contextmanager
    def _updates(self, column: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each entry to the left of this column's diagonal, its value, and each entry from that one down."""
        start, stop = self._at(_Slot.ROW_STARTS, column), self._at(_Slot.ROW_STARTS, self._next(column))
        with self.loop(stop, start) as index:
            left = self._at(_Slot.ROW_ENTRIES, index)
            weight = self.read(self.lower, left)
            with self.loop(self._at(_Slot.ROW_ENDS, index), left) as entry:
                yield left, weight, entry

    def _at(self, slot: _Slot, index: Value) -> Value:
        return self.read_index(self.arrays[slot], index)

    def _row(self, entry: Value) -> Value:
        return self._at(_Slot.ROWS, entry)

    def _next(self, index: Value) -> Value:
        return self.builder.add(index, LONG(1))

    def _take(self, base: Value, index: Value, amount: Value) -> None:
        self.write(base, index, self.subtract(self.read(base, index), amount))
