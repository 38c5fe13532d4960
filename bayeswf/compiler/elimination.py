"""Gaussian elimination of a symmetric matrix, the array function behind correlated effects."""

import numpy as np

from bayeswf.compiler.array_function import ArraySlot, Cells
from bayeswf.compiler.emit import DOUBLE, LONG, Value, Writer
from bayeswf.core.arrays import Floats
from bayeswf.core.records import record


@record
class Elimination:
    """Regress each variable of a covariance matrix on those before it, as far as the first `pivots` of them.

    Argument and result are `size` by `size`, row by row, and the argument is not read below its diagonal. In row i
    of the result, the first min(i, pivots) entries are variable i's coefficients on those variables. From the diagonal
    on, it holds the covariances that are left given them. This is a Cholesky factorisation without square roots,
    together with the inverse of its factor (Goodnight 1979, "A tutorial on the SWEEP operator").
    """

    size: int
    pivots: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.size, self.pivots

    @property
    def output_count(self) -> int:
        return self.size**2

    @np.errstate(all="ignore")
    def compute(self, arguments: Floats) -> Floats:
        matrix = arguments.reshape(self.size, self.size, *arguments.shape[1:]).astype(np.float64)
        for pivot in range(self.pivots):
            for row in range(pivot + 1, self.size):
                coefficient = matrix[pivot, row] / matrix[pivot, pivot]
                matrix[row] -= coefficient * matrix[pivot]
                matrix[row, pivot] = coefficient
        return matrix.reshape(arguments.shape)

    def write_forward(self, out: Writer, case: Value) -> None:
        out.keep_small()
        size, pivots = _read_sizes(out)
        matrix = _Square(out, ArraySlot.OUTPUTS, case)
        matrix.copy(_Square(out, ArraySlot.ARGUMENTS, case))
        with out.loop(pivots) as pivot, out.loop(size, start=out.builder.add(pivot, LONG(1))) as row:
            coefficient = out.divide(matrix[pivot, row], matrix[pivot, pivot])
            with out.loop(size) as column:
                matrix.subtract(row, column, out.multiply(coefficient, matrix[pivot, column]))
            matrix[row, pivot] = coefficient

    def write_adjoint(self, out: Writer, case: Value) -> None:
        """The pivots in reverse. No step changes a row once it has been the pivot, so the result holds all it needs."""
        out.keep_small()
        size, pivots = _read_sizes(out)
        matrix, adjoints = _Square(out, ArraySlot.OUTPUTS, case), _Square(out, ArraySlot.ARGUMENT_ADJOINTS, case)
        adjoints.copy(_Square(out, ArraySlot.OUTPUT_ADJOINTS, case))
        with out.loop(pivots) as done:
            first_row = out.builder.sub(pivots, done)
            pivot = out.builder.sub(first_row, LONG(1))
            with out.loop(size, start=first_row) as row:
                coefficient = out.divide(matrix[pivot, row], matrix[pivot, pivot])
                coefficient_adjoint = out.accumulator()
                out.add_to(coefficient_adjoint, adjoints[row, pivot])
                adjoints[row, pivot] = DOUBLE(0)
                with out.loop(size) as column:
                    entry_adjoint = adjoints[row, column]
                    out.add_to(coefficient_adjoint, out.negate(out.multiply(entry_adjoint, matrix[pivot, column])))
                    adjoints.subtract(pivot, column, out.multiply(entry_adjoint, coefficient))
                share = out.divide(out.read(coefficient_adjoint, 0), matrix[pivot, pivot])
                adjoints.subtract(pivot, row, out.negate(share))
                adjoints.subtract(pivot, pivot, out.multiply(share, coefficient))


def _read_sizes(out: Writer) -> tuple[Value, Value]:
    (slots,) = out.function.args
    return out.read(slots, ArraySlot.SIZES, LONG), out.read(slots, ArraySlot.SIZES + 1, LONG)


class _Square:
    """One case's matrix in compiled code."""

    def __init__(self, out: Writer, slot: ArraySlot, case: Value) -> None:
        self.out, self.cells = out, Cells(out, slot, case)
        self.size, _ = _read_sizes(out)

    def _entry(self, row: Value, column: Value) -> Value:
        return self.out.builder.add(self.out.builder.mul(row, self.size), column)

    def __getitem__(self, place: tuple[Value, Value]) -> Value:
        return self.cells[self._entry(*place)]

    def __setitem__(self, place: tuple[Value, Value], value: Value) -> None:
        self.cells[self._entry(*place)] = value

    def subtract(self, row: Value, column: Value, amount: Value) -> None:
        self[row, column] = self.out.subtract(self[row, column], amount)

    def copy(self, source: "_Square") -> None:
        with self.out.loop(self.out.builder.mul(self.size, self.size)) as entry:
            self.cells[entry] = source.cells[entry]
