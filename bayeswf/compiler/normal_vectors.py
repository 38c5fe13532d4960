"""Many normal vectors at once, whose precisions are weighted sums of the same sparse matrices.

The log density of a vector x is -v'Mv / 2 up to a constant, where v is x with a 1 appended. One Cholesky factorisation
of M then gives the integral over x, the mean and the draws (Rue and Held 2005, "Gaussian Markov random fields").
Each lane of the processor takes one matrix, so that the pattern is read once for several. LAPACK takes the dense block
that ends the factor, if it is large.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, cached_property
from typing import Literal

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Filling, Slots, offsets
from bayeswf.compiler.simd import DOUBLES, LANES
from bayeswf.core.arrays import BLOCK_CELLS, Floats, Ints
from bayeswf.stats.ordering import Ordering, runs

type Step = Literal["assemble", "factor", "substitute", "invert"]

LAPACK_FROM = 80  # coordinates in the dense block; a smaller one does not repay the copies and SciPy's import
LAPACK_GAIN = 7  # how many of its multiplications take the time of one of ours
COPY_WORK, PIVOT_WORK = 12, 12  # in multiplications: for an entry's way to LAPACK and back, and for a root and a log
_STEP = ir.FunctionType(ir.VoidType(), [POINTER, LONG, POINTER, POINTER])  # slots, batches, matrices, another array


class _Slot(IntEnum):
    SIZE = 0  # of x
    SPARSE = auto()  # the columns that are not LAPACK's
    ENTRIES = auto()
    TERMS = auto()
    WEIGHTS = auto()
    STARTS = auto()
    ROWS = auto()
    PAIR_STARTS = auto()  # into the next, for each column
    TARGETS = auto()  # the entry that each pair of a column's entries updates
    PLACES = auto()
    WEIGHT_OF = auto()
    VALUES = auto()


@dataclass(frozen=True, eq=False)
class WeightedSums:
    """So many sums, each of the `values * weights[weight_of]` at its place. `weights` is `weight_count` by columns."""

    count: int
    places: Ints
    weight_of: Ints
    values: Floats
    weight_count: int

    @cached_property
    def _slots(self) -> Slots:
        used = np.flatnonzero(self.values)
        used = used[np.argsort(self.weight_of[used], kind="stable")]  # neighbours then write to different places
        own: dict[int, Filling] = {
            _Slot.ENTRIES: self.count,
            _Slot.TERMS: len(used),
            _Slot.WEIGHTS: self.weight_count,
            _Slot.PLACES: offsets(self.places[used], self.count),
            _Slot.WEIGHT_OF: offsets(self.weight_of[used], self.weight_count),
            _Slot.VALUES: self.values[used],
        }
        return Slots(own.get(slot, 0) for slot in _Slot)

    def in_lanes(self, weights: Floats) -> Floats:
        """Batches by sums by lanes."""
        if len(weights) != self.weight_count:
            raise ValueError(f"expected {self.weight_count} weights by columns, not {weights.shape}")
        weights = _in_lanes(weights)
        sums = np.empty((len(weights), self.count, LANES))
        _call("assemble", self._slots, sums, weights)
        return sums

    def __call__(self, weights: Floats) -> Floats:
        """Sums by columns."""
        return _in_columns(self.in_lanes(weights))[:, : weights.shape[1]]


@dataclass(frozen=True, eq=False)
class NormalVectors:
    """M has these `entries` in the pattern of the `ordering`, in which the appended 1 is last.

    `weights` has a column for each vector. The results are NaN for a matrix that is not positive definite. `pull`, if
    given, is coordinates by vectors, the appended one included, and is added to M's last row.
    """

    ordering: Ordering
    entries: WeightedSums

    @property
    def size(self) -> int:
        return self.ordering.size - 1

    @cached_property
    def _sparse(self) -> int:
        is_full = np.diff(self.ordering.starts) == np.arange(self.size + 1, 0, -1)
        first_full = int(np.flatnonzero(~is_full).max(initial=-1)) + 1
        return first_full if self.size - first_full >= LAPACK_FROM else self.size

    @cached_property
    def _pair_counts(self) -> Ints:
        below = np.diff(self.ordering.starts)[: self._sparse] - 1
        return below * (below + 1) // 2

    @cached_property
    def work(self) -> float:
        """The cost of one factorisation, in multiplications."""
        dense = self.size - self._sparse
        sparse = len(self.entries.places) + self.entries.count + self._pair_counts.sum() + PIVOT_WORK * self.size
        return float(sparse + dense**3 / 6 / LAPACK_GAIN + COPY_WORK * dense**2 / 2)

    @cached_property
    def _slots(self) -> Slots:
        ordering, count = self.ordering, len(self.ordering.rows)
        ends = ordering.starts[1 : self._sparse + 1]
        below = ends - ordering.starts[: self._sparse] - 1
        entries = runs(ends - below, below)
        later = np.repeat(ends, below) - entries
        targets = ordering.places(ordering.rows[np.repeat(entries, later)], ordering.rows[runs(entries, later)])
        own: dict[int, Filling] = {
            _Slot.SIZE: self.size,
            _Slot.SPARSE: self._sparse,
            _Slot.ENTRIES: count,
            _Slot.STARTS: offsets(ordering.starts, count + 1),
            _Slot.ROWS: offsets(ordering.rows, ordering.size),
            _Slot.PAIR_STARTS: offsets(np.cumsum(self._pair_counts) - self._pair_counts, len(targets) + 1),
            _Slot.TARGETS: offsets(targets, count),
        }
        return Slots(own.get(slot, 0) for slot in _Slot)

    @cached_property
    def _last_row(self) -> Ints:
        return self.ordering.places(np.arange(self.size + 1), np.full(self.size + 1, self.size))

    def integrate(
        self, weights: Floats, rng: np.random.Generator | None = None, pull: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The log of the integral of exp(-v'Mv / 2) over x; and with `rng` a draw of x, as coordinates by vectors."""
        logs, drawn = np.empty(weights.shape[1]), np.empty((self.size if rng else 0, weights.shape[1]))
        for part, lower, log_root in self._factors(weights, pull):
            _store(logs[None, part], (-log_root - lower[:, -1] / 2)[:, None])
            if rng:
                _store(drawn[:, part], self._coloured(lower, rng.standard_normal((len(lower), self.size + 1, LANES))))
        return logs + self.size * math.log(2 * math.pi) / 2, drawn

    def means(self, weights: Floats) -> Floats:
        """Coordinates by vectors."""
        return self.moments(weights, np.empty(0, dtype=np.int64))[0]

    def moments(self, weights: Floats, places: Ints) -> tuple[Floats, Floats]:
        """The means, and the covariances at these places of the pattern (Takahashi, Fagan and Chen 1973)."""
        means, covariances = np.empty((self.size, weights.shape[1])), np.empty((len(places), weights.shape[1]))
        for part, lower, _ in self._factors(weights):
            _store(means[:, part], self._coloured(lower, np.zeros((len(lower), self.size + 1, LANES))))
            if len(places):
                inverse = np.zeros_like(lower)
                for packed, inverted in zip(self._dense_blocks(lower), self._dense_blocks(inverse), strict=True):
                    _invert_dense(packed, inverted)
                _call("invert", self._slots, lower, inverse)
                _store(covariances[:, part], inverse[:, places])
        return means, covariances

    def _coloured(self, lower: Floats, white: Floats) -> Floats:
        white[:, -1] = 1
        _call("substitute", self._slots, lower, white)
        return white[:, :-1]

    def _factors(self, weights: Floats, pull: Floats | None = None) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some of the vectors, their factors as batches by entries by lanes, and the logs of those's determinants.

        The last entry of a factor is not rooted: it is the least value of v'Mv.
        """
        step = LANES * max(1, BLOCK_CELLS // (LANES * self.entries.count))
        for start in range(0, weights.shape[1], step):
            part = slice(start, start + step)
            lower = self.entries.in_lanes(weights[:, part])
            log_root = np.empty((len(lower), LANES))
            if pull is not None:
                lower[:, self._last_row] += _in_lanes(pull[:, part])
            _call("factor", self._slots, lower, log_root)
            for at, packed in enumerate(self._dense_blocks(lower)):
                log_root.flat[at] += _factor_dense(packed)
            yield part, lower, log_root

    def _dense_blocks(self, matrices: Floats) -> list[Floats]:
        """A view of each vector's block for LAPACK, which is a lower triangle, column by column."""
        if self._sparse == self.size:
            return []
        return [lane for batch in matrices[:, self.ordering.starts[self._sparse] :] for lane in batch.T]


def _call(step: Step, slots: Slots, matrices: Floats, other: Floats) -> None:
    _function(step)(slots.address, len(matrices), matrices.ctypes.data, other.ctypes.data)


def _in_columns(in_lanes: Floats) -> Floats:
    return in_lanes.swapaxes(0, 1).reshape(in_lanes.shape[1], -1)


def _in_lanes(columns: Floats) -> Floats:
    """Batches by rows by lanes. Copies of the last column fill the last batch."""
    if spare := -columns.shape[1] % LANES:
        columns = np.hstack([columns, *[columns[:, -1:]] * spare])
    return np.ascontiguousarray(columns.reshape(len(columns), -1, LANES).swapaxes(0, 1), dtype=np.float64)


def _store(columns: Floats, in_lanes: Floats) -> None:
    columns[:] = _in_columns(in_lanes)[:, : columns.shape[1]]


def _unpacked(packed: Floats) -> Floats:
    from scipy.linalg import lapack

    return np.asarray(lapack.dtpttr(math.isqrt(2 * len(packed)), packed, uplo="L")[0])


def _factor_dense(packed: Floats) -> float:
    """In place. Returns the log of the factor's determinant."""
    from scipy.linalg import lapack

    matrix, corner = _unpacked(packed), packed[-1]
    matrix[-1, -1] = np.finfo(float).max  # rounding may leave the last pivot at or below 0, where LAPACK would stop
    lower, failed = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
    if failed:
        packed[:] = math.nan
        return math.nan
    lower[-1, -1] = corner - lower[-1, :-1] @ lower[-1, :-1]
    packed[:] = lapack.dtrttp(lower, uplo="L")[0]
    return float(np.log(lower.diagonal()[:-1]).sum())


def _invert_dense(packed: Floats, inverse: Floats) -> None:
    from scipy.linalg import lapack

    lower = _unpacked(packed)
    lower[-1], lower[-1, -1] = 0, 1
    inverse[:] = lapack.dtrttp(lapack.dpotri(lower, lower=True, overwrite_c=True)[0], uplo="L")[0]
    inverse[-1] = 0  # the appended 1 has no variance


@cache
def _function(step: Step) -> Callable[[int, int, int, int], None]:
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    return signature(jit.load("normal vectors", "", _source).address(step))


def _source() -> str:
    module = ir.Module()
    _Step(module, "assemble").assemble()
    _Step(module, "factor").factor()
    _Step(module, "substitute").substitute()
    _Step(module, "invert").invert()
    return str(module)


class _Lanes:
    """One batch of an array, in compiled code."""

    def __init__(self, out: Writer, array: Value, batch: Value, length: Value) -> None:
        self.out, self.first = out, out.cell(array, out.builder.mul(batch, length), DOUBLES)

    def __getitem__(self, index: Value) -> Value:
        return self.out.builder.load(self.out.cell(self.first, index, DOUBLES), align=8, typ=DOUBLES)

    def __setitem__(self, index: Value, value: Value) -> None:
        self.out.builder.store(value, self.out.cell(self.first, index, DOUBLES), align=8)

    def take(self, index: Value, one: Value, other: Value) -> None:
        self[index] = self.out.subtract(self[index], self.out.multiply(one, other))


class _Step(Writer):
    def __init__(self, module: ir.Module, name: Step) -> None:
        super().__init__(module, name, _STEP)
        self.keep_small()
        slots, self.batches, self.matrices, self.other = self.function.args
        self.slot = {slot: self.read(slots, slot, LONG if slot < _Slot.STARTS else POINTER) for slot in _Slot}
        self.one = self.spread(DOUBLE(1))

    def assemble(self) -> None:
        with self._batches(self.slot[_Slot.WEIGHTS]) as (matrix, weights):
            with self.loop(self.slot[_Slot.ENTRIES]) as entry:
                matrix[entry] = DOUBLES(None)
            with self.loop(self.slot[_Slot.TERMS]) as term:
                value = self.spread(self.negate(self.read(self.slot[_Slot.VALUES], term)))
                matrix.take(self._at(_Slot.PLACES, term), value, weights[self._at(_Slot.WEIGHT_OF, term)])

    def factor(self) -> None:
        with self._batches(LONG(1)) as (lower, log_root):
            total = self.accumulator(DOUBLES)
            with self._columns(self.slot[_Slot.SPARSE]) as (column, first, end):
                lower[first] = root = self.intrinsic("sqrt", lower[first])
                self.add_to(total, self.intrinsic("log", root))
                scale = self.divide(self.one, root)
                with self.loop(end, self._next(first)) as entry:
                    lower[entry] = self.multiply(lower[entry], scale)
                with self._pairs(column, first, end) as (upper, below, target):
                    lower.take(target, lower[upper], lower[below])
            log_root[LONG(0)] = self.builder.load(total, typ=DOUBLES)

    def substitute(self) -> None:
        """Solves L'v = white for x, with the last of v held at 1."""
        size = self.slot[_Slot.SIZE]
        with self._batches(self._next(size)) as (lower, vector), self._columns(size, backwards=True) as (_, first, end):
            known = self.accumulator(DOUBLES)
            with self.loop(end, self._next(first)) as entry:
                self.add_to(known, self.multiply(lower[entry], vector[self._at(_Slot.ROWS, entry)]))
            own = self._at(_Slot.ROWS, first)
            vector[own] = self.divide(self.subtract(vector[own], self.builder.load(known, typ=DOUBLES)), lower[first])

    def invert(self) -> None:
        """The inverse starts as 0, but for LAPACK's block."""
        with (
            self._batches(self.slot[_Slot.ENTRIES]) as (lower, inverse),
            self._columns(self.slot[_Slot.SPARSE], backwards=True) as (column, first, end),
        ):
            with self._pairs(column, first, end) as (upper, below, target):
                inverse.take(upper, lower[below], inverse[target])
                with self.builder.if_then(self.builder.icmp_signed("!=", upper, below)):
                    inverse.take(below, lower[upper], inverse[target])
            inverse[first] = scale = self.divide(self.one, lower[first])
            with self.loop(end, self._next(first)) as entry:
                inverse[entry] = self.multiply(inverse[entry], scale)
                inverse.take(first, lower[entry], inverse[entry])
            inverse[first] = self.multiply(inverse[first], scale)

    @contextmanager
    def _batches(self, length: Value) -> Iterator[tuple[_Lanes, _Lanes]]:
        """The whole of a step: each batch of the matrices, and of the other array, in which one has this length."""
        with self.loop(self.batches) as batch:
            yield _Lanes(self, self.matrices, batch, self.slot[_Slot.ENTRIES]), _Lanes(self, self.other, batch, length)
        self.builder.ret_void()

    @contextmanager
    def _columns(self, count: Value, backwards: bool = False) -> Iterator[tuple[Value, Value, Value]]:
        """Each column's place in the order, its diagonal entry, and the end of its entries."""
        with self.loop(count) as done:
            column = self.builder.sub(count, self._next(done)) if backwards else done
            yield column, self._at(_Slot.STARTS, column), self._at(_Slot.STARTS, self._next(column))

    @contextmanager
    def _pairs(self, column: Value, first: Value, end: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each entry under a diagonal, each entry from that one down, and the entry where the rows of the two meet."""
        counter = self.accumulator(LONG)
        self.write(counter, 0, self._at(_Slot.PAIR_STARTS, column))
        with self.loop(end, self._next(first)) as upper, self.loop(end, upper) as below:
            pair = self.read(counter, 0, LONG)
            self.write(counter, 0, self._next(pair))
            yield upper, below, self._at(_Slot.TARGETS, pair)

    def _at(self, slot: _Slot, index: Value) -> Value:
        return self.read_index(self.slot[slot], index)

    def _next(self, index: Value) -> Value:
        return self.builder.add(index, LONG(1))
