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
from enum import IntEnum, auto
from functools import cache, cached_property
from typing import Literal, get_args

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit, lapack
from bayeswf.compiler.cholesky_steps import Cells, CholeskySteps, Column, pattern
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Writer
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.compiler.simd import DOUBLES, LANES
from bayeswf.core.arrays import BLOCK_CELLS, Floats, Ints
from bayeswf.core.records import record
from bayeswf.stats.ordering import Ordering

Step = Literal["assemble", "factor", "colour", "invert"]

LAPACK_FROM = 80  # coordinates in the dense block; a smaller one does not repay the copies and SciPy's import
LAPACK_GAIN = 7  # how many of its multiplications take the time of one of ours
COPY_WORK, PIVOT_WORK = 12, 12  # in multiplications: for an entry's way to LAPACK and back, and for a root and a log
STRETCH = 512  # sums that stay in the cache while each weight in turn adds to them, so that neighbours seldom collide
LOST = 1 / np.finfo(float).eps  # where terms of this size cancel, rounding alone can make a peak in a log density
_STEP = ir.FunctionType(ir.VoidType(), [POINTER, LONG, POINTER, LONG, POINTER, LONG, POINTER])
"""Slots, a count of batches, the matrices and another array each with its length in a batch, and working space."""


class _Sums(IntEnum):
    TERMS = 0
    PLACES = auto()
    WEIGHT_OF = auto()
    VALUES = auto()


@record(eq=False)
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
        used = used[np.lexsort((self.weight_of[used], self.places[used] // STRETCH))]
        return Slots.named(
            {
                _Sums.TERMS: len(used),
                _Sums.PLACES: offsets(self.places[used], self.count),
                _Sums.WEIGHT_OF: offsets(self.weight_of[used], self.weight_count),
                _Sums.VALUES: self.values[used],
            }
        )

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


@record(eq=False)
class NormalVectors:
    """M has these `entries` in the pattern of the `ordering`, in which the appended 1 is last.

    `weights` has a column for each vector. The results are NaN for a matrix that is not positive definite, and an
    integral also if rounding has spoilt it.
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
    def work(self) -> float:
        """The cost of one factorisation, in multiplications."""
        dense, below = self.size - self._sparse, np.diff(self.ordering.starts)[: self._sparse] - 1
        sparse = len(self.entries.places) + self.entries.count + below @ (below + 1) / 2 + PIVOT_WORK * self.size
        return float(sparse + dense**3 / 6 / LAPACK_GAIN + COPY_WORK * dense**2 / 2)

    @cached_property
    def _slots(self) -> Slots:
        return pattern(self.ordering, self._sparse)

    def with_pulls(self, coordinates: Ints) -> "NormalVectors":
        """With a further weight for each of these, which is added to M's last row at that coordinate."""
        own, count = self.entries, len(coordinates)
        places = np.append(own.places, self.ordering.places(coordinates, np.full(count, self.size)))
        weight_of = np.append(own.weight_of, own.weight_count + np.arange(count))
        values = np.append(own.values, np.ones(count))
        return NormalVectors(
            self.ordering, WeightedSums(own.count, places, weight_of, values, own.weight_count + count)
        )

    def integrate(self, weights: Floats, rng: np.random.Generator | None = None) -> tuple[Floats, Floats]:
        """The log of the integral of exp(-v'Mv / 2) over x; and with `rng` a draw of x, as coordinates by vectors."""
        logs, drawn = np.empty(weights.shape[1]), np.empty((self.size if rng else 0, weights.shape[1]))
        for part, lower, log_root in self._factors(weights):
            _store(logs[None, part], (-log_root - lower[:, -1] / 2)[:, None])
            if rng:
                _store(drawn[:, part], self._coloured(lower, rng.standard_normal((len(lower), self.size + 1, LANES))))
        return logs + self.size * math.log(2 * math.pi) / 2, drawn

    def means(self, weights: Floats) -> Floats:
        """Coordinates by vectors."""
        return self.moments(weights, np.empty(0, dtype=np.int64))[0]

    def moments(self, weights: Floats, places: Ints) -> tuple[Floats, Floats]:
        """The means, and the covariances at these places of the pattern."""
        means, covariances = np.empty((self.size, weights.shape[1])), np.empty((len(places), weights.shape[1]))
        for part, lower, _ in self._factors(weights):
            _store(means[:, part], self._coloured(lower, np.zeros((len(lower), self.size + 1, LANES))))
            if len(places):
                inverse = np.zeros_like(lower)
                for packed, inverted in zip(self._dense_blocks(lower), self._dense_blocks(inverse), strict=True):
                    _invert_dense(packed, inverted)
                _call("invert", self._slots, lower, inverse, self.size + 1)
                _store(covariances[:, part], inverse.take(places, axis=1))
        return means, covariances

    def _coloured(self, lower: Floats, white: Floats) -> Floats:
        white[:, -1] = lower[:, -1] = 1  # which holds the appended coordinate at 1
        _call("colour", self._slots, lower, white)
        return white[:, :-1]

    def _factors(self, weights: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some of the vectors, their factors as batches by entries by lanes, and the logs of those's determinants.

        The last entry of a factor is not rooted: it is the least value of v'Mv.
        """
        step = LANES * max(1, BLOCK_CELLS // (LANES * self.entries.count))
        for start in range(0, weights.shape[1], step):
            part = slice(start, start + step)
            lower = self.entries.in_lanes(weights[:, part])
            sums = np.empty((len(lower), 2, LANES))
            _call("factor", self._slots, lower, sums, self.size + 1)
            log_root = np.where(sums[:, 1] < LOST, sums[:, 0], np.nan)
            for at, packed in enumerate(self._dense_blocks(lower)):
                log_root.flat[at] += _factor_dense(packed)
            yield part, lower, log_root

    def _dense_blocks(self, matrices: Floats) -> list[Floats]:
        """A view of each vector's block for LAPACK, which is a lower triangle, column by column."""
        if self._sparse == self.size:
            return []
        return [lane for batch in matrices[:, self.ordering.starts[self._sparse] :] for lane in batch.T]


def _call(step: Step, slots: Slots, matrices: Floats, other: Floats, coordinates: int = 0) -> None:
    """Each array is batches by cells by lanes. A step that needs working space gets it for so many coordinates."""
    work = np.empty((coordinates, LANES))
    arrays = matrices.ctypes.data, matrices.shape[1], other.ctypes.data, other.shape[1]
    _function(step)(slots.address, len(matrices), *arrays, work.ctypes.data)


def _in_columns(in_lanes: Floats) -> Floats:
    return _swapped(in_lanes).reshape(in_lanes.shape[1], -1)


def _in_lanes(columns: Floats) -> Floats:
    """Batches by rows by lanes. Copies of the last column fill the last batch."""
    if spare := -columns.shape[1] % LANES:
        columns = np.hstack([columns, *[columns[:, -1:]] * spare])
    return _swapped(np.ascontiguousarray(columns, dtype=np.float64).reshape(len(columns), -1, LANES))


def _swapped(cells: Floats) -> Floats:
    """A copy with the first two axes exchanged. NumPy is several times as quick if the lanes move as one item."""
    whole = cells.view(f"V{LANES * cells.itemsize}")[:, :, 0]
    return np.ascontiguousarray(whole.T)[:, :, None].view(np.float64)


def _store(columns: Floats, in_lanes: Floats) -> None:
    columns[:] = _in_columns(in_lanes)[:, : columns.shape[1]]


def _unpacked(packed: Floats) -> Floats:
    from scipy.linalg.lapack import dtpttr

    return np.asarray(dtpttr(math.isqrt(2 * len(packed)), packed, uplo="L")[0])


def _packed(lower: Floats) -> Floats:
    from scipy.linalg.lapack import dtrttp

    return np.asarray(dtrttp(lower, uplo="L")[0])


def _factor_dense(packed: Floats) -> float:
    """In place. Returns the log of the factor's determinant."""
    lower, corner = _unpacked(packed), packed[-1]
    lower[-1, -1] = np.finfo(float).max  # rounding may leave the last pivot at or below 0, where LAPACK would stop
    if not lapack.factor(lower):
        packed[:] = math.nan
        return math.nan
    lower[-1, -1] = corner - lower[-1, :-1] @ lower[-1, :-1]
    packed[:] = _packed(lower)
    return float(np.log(lower.diagonal()[:-1]).sum())


def _invert_dense(packed: Floats, inverse: Floats) -> None:
    lower = _unpacked(packed)
    lower[-1], lower[-1, -1] = 0, 1
    inverse[:] = _packed(lower) if lapack.invert(lower) else math.nan
    inverse[-1] = 0  # the appended 1 has no variance


@cache
def _function(step: Step) -> Callable[..., None]:
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p, ctypes.c_int64] * 3, ctypes.c_void_p)
    return signature(jit.load("normal vectors", "", _source).address(step))


def _source() -> str:
    module = ir.Module()
    for name in get_args(Step):
        out = _Step(module, name)
        with out.batches() as (matrix, other):
            getattr(out, name)(matrix, other)
        out.builder.ret_void()
    return str(module)


class _Step(Writer):
    """A method for each `Step` writes its work on one batch."""

    def __init__(self, module: ir.Module, name: Step) -> None:
        super().__init__(module, name, _STEP)
        self.keep_small()
        self.slots, self.count, self.matrices, self.entries, self.other, self.length, work = self.function.args
        self.work = Cells(self, work, DOUBLES)

    @contextmanager
    def batches(self) -> Iterator[tuple[Cells, Cells]]:
        matrices, other = Cells(self, self.matrices, DOUBLES), Cells(self, self.other, DOUBLES)
        with self.loop(self.count) as batch:
            yield matrices.row(batch, self.entries), other.row(batch, self.length)

    def assemble(self, matrix: Cells, weights: Cells) -> None:
        places, weight_of, values = (self.read(self.slots, slot, POINTER) for slot in list(_Sums)[1:])
        with self.loop(self.entries) as entry:
            matrix[entry] = DOUBLES(None)
        with self.loop(self.read(self.slots, _Sums.TERMS, LONG)) as term:
            value = self.spread(self.negate(self.read(values, term)))
            matrix.take(self.read_index(places, term), value, weights[self.read_index(weight_of, term)])

    def factor(self, lower: Cells, sums: Cells) -> None:
        """The `sums` are log det L, and the size of the terms that cancel in the integral.

        A pivot is as much less precise than its diagonal entry as it is smaller, and so is the square that it explains.
        """
        steps, work, cancelled = CholeskySteps(self, self.slots, lower), self.work, self.accumulator(DOUBLES)
        last, one = self.builder.sub(steps.size, LONG(1)), self.spread(DOUBLE(1))

        def note_loss(column: Column) -> None:
            with self.builder.if_then(column.is_pivot):
                inverse = self.divide(one, work[column.own])
                explained = self.multiply(self.multiply(work[last], inverse), work[last])
                loss = self.multiply(lower[column.first], inverse)
                self.add_to(cancelled, self.multiply(loss, self.add(one, explained)))

        steps.factor(work, note_loss)
        sums[LONG(0)], sums[LONG(1)] = steps.log_root(), self.read(cancelled, 0, DOUBLES)

    def colour(self, lower: Cells, white: Cells) -> None:
        CholeskySteps(self, self.slots, lower).colour(white)

    def invert(self, lower: Cells, inverse: Cells) -> None:
        """The inverse starts as 0, but for LAPACK's block.

        Its entries are the slopes of log det L by those of the matrix, doubled on the diagonal.
        """
        steps = CholeskySteps(self, self.slots, lower)
        self._scale_diagonal(steps, inverse, 0.5)
        steps.log_root_adjoint(self.spread(DOUBLE(1)), inverse)
        steps.adjoint(self.work, inverse)
        self._scale_diagonal(steps, inverse, 2)

    def _scale_diagonal(self, steps: CholeskySteps, matrix: Cells, factor: float) -> None:
        with steps.columns() as column:
            matrix[column.first] = self.multiply(matrix[column.first], self.spread(DOUBLE(factor)))
