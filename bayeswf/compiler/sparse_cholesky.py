"""The Cholesky factor of one sparse matrix and its solves, for Python.

The libraries that do this need `scipy.sparse`, whose import takes longer than most fits.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal, get_args

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.cholesky_steps import Cells, CholeskySteps, Column, pattern
from bayeswf.compiler.emit import LONG, POINTER, Writer
from bayeswf.core.arrays import Floats
from bayeswf.stats.ordering import Ordering

Step = Literal["mend", "solve", "colour"]
_STEP = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, POINTER, LONG])  # pattern, entries, an array, its width


class Cholesky:
    """Factors any number of matrices with the pattern of `ordering`.

    A matrix and its factor L are each a vector of entries, as `Ordering.gather` gives. Vectors are coordinates, or
    coordinates by any number of columns.
    """

    def __init__(self, ordering: Ordering) -> None:
        self.ordering, self._pattern = ordering, pattern(ordering)

    def mended(self, matrix: Floats, least: Floats) -> Floats:
        """L for a positive definite matrix near this one, with no pivot under `least`, which is by coordinate.

        A negative pivot changes sign, and a small one grows until it can no more swamp the coordinates that follow
        (Gill and Murray 1974). Neither happens to a positive definite matrix.
        """
        lower = np.array(matrix, dtype=np.float64)
        diagonal = np.maximum(np.abs(lower[self.ordering.diagonal]), least)
        self._call("mend", lower, np.array([np.zeros_like(diagonal), diagonal, least]), self.ordering.size)
        if not np.isfinite(lower).all():
            raise np.linalg.LinAlgError("the matrix overflows")
        return lower

    def solve(self, lower: Floats, vectors: Floats) -> Floats:
        """The inverse of L times the vectors. `colour` of this is the inverse of the matrix times them."""
        return self._substitute("solve", lower, vectors)

    def colour(self, lower: Floats, white: Floats) -> Floats:
        """The inverse of L' times the vectors: from standard normal points to those whose precision is the matrix."""
        return self._substitute("colour", lower, white)

    def _substitute(self, step: Step, lower: Floats, vectors: Floats) -> Floats:
        if vectors.ndim > 2 or len(vectors) != self.ordering.size:
            raise ValueError(f"expected {self.ordering.size} coordinates by vectors, not {vectors.shape}")
        result = np.array(vectors, dtype=np.float64, order="C")
        self._call(step, lower, result, result.shape[1] if result.ndim == 2 else 1)
        return result

    def _call(self, step: Step, lower: Floats, array: Floats, width: int) -> None:
        if lower.shape != self.ordering.rows.shape:
            raise ValueError(f"expected {len(self.ordering.rows)} entries, not {lower.shape}")
        lower = np.ascontiguousarray(lower, dtype=np.float64)
        _function(step)(self._pattern.address, lower.ctypes.data, array.ctypes.data, width)


@cache
def _function(step: Step) -> Callable[[int, int, int, int], None]:
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
    return signature(jit.load("sparse cholesky", "", _source).address(step))


def _source() -> str:
    module = ir.Module()
    for name in get_args(Step):
        getattr(out := _Step(module, name), name)()
        out.builder.ret_void()
    return str(module)


class _Step(Writer):
    def __init__(self, module: ir.Module, name: Step) -> None:
        super().__init__(module, name, _STEP)
        self.keep_small()
        slots, lower, array, self.width = self.function.args
        self.steps, self.array = CholeskySteps(self, slots, Cells(self, lower)), Cells(self, array)

    def mend(self) -> None:
        work, diagonal, least = (self.array.row(LONG(row), self.width) for row in range(3))

        def mend_pivot(column: Column) -> None:
            own = column.own
            work[own] = self.extreme(self.intrinsic("fabs", work[own]), ">", least[own])
            with self.steps.entries(column.below, column.end) as (_, row):
                needed = self.divide(self.multiply(work[row], work[row]), diagonal[row])
                work[own] = self.extreme(work[own], ">", needed)

        self.steps.factor(work, mend_pivot)

    def solve(self) -> None:
        self.steps.solve(self.array, self.width)

    def colour(self) -> None:
        self.steps.colour(self.array, self.width)
