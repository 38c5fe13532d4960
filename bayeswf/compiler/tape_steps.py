"""The compiled steps of a `tape.Tape`, each with its adjoint. The enumerations give the order of their slots."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import cache, cached_property

from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.array_function import ROUTINE
from bayeswf.compiler.cholesky_steps import SINGLE, Cells, CholeskySteps
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer

_PASS = ir.FunctionType(ir.VoidType(), [POINTER] * 3)  # a step's slots, the values, the adjoints
_KINDS = ("clear", "sum", "products", "matrix", "factor", "solve", "colour", "colour_many", "gram")


class _Run(IntEnum):
    """What the two routines read. Each step is three items: its two functions and its slots."""

    VALUES = 0
    ADJOINTS = auto()
    ONE = auto()  # the cell that holds 1, after which come the tape's other cells
    END = auto()
    COUNT = auto()
    STEPS = auto()


class _Sum(IntEnum):
    COUNT = 0
    TARGETS = auto()
    WEIGHTS = auto()
    FIRST = auto()
    SECOND = auto()


class _Matrix(IntEnum):
    HEIGHT = 0
    WIDTH = auto()
    ENTRIES = auto()
    TARGET = auto()
    SOURCE = auto()


class _Lower(IntEnum):
    """A step on entries in the pattern of a factor, and on one other array."""

    PATTERN = 0
    ENTRIES = auto()
    OTHER = auto()
    WORK = auto()  # cells that only a factorisation has


@cache
def address(name: str) -> int:
    return jit.load("tape", "", _source).address(name)


def _source() -> str:
    module = ir.Module()
    _write_routine(Writer(module, "forward", ROUTINE), backward=False)
    _write_routine(Writer(module, "backward", ROUTINE), backward=True)
    for name in (*_KINDS, *(f"{kind}_adjoint" for kind in _KINDS)):
        getattr(out := _Pass(module, name), name)()
        out.builder.ret_void()
    return str(module)


def _write_routine(out: Writer, backward: bool) -> None:
    (slots,), builder = out.function.args, out.builder
    values, adjoints, steps = (out.read(slots, slot, POINTER) for slot in (_Run.VALUES, _Run.ADJOINTS, _Run.STEPS))
    one, end, count = (out.read(slots, slot, LONG) for slot in (_Run.ONE, _Run.END, _Run.COUNT))
    if not backward:
        out.fill(out.cell(values, one), builder.sub(end, one))
        out.write(values, one, DOUBLE(1))
    with out.loop(count) as done:
        at = builder.sub(builder.sub(count, LONG(1)), done) if backward else done
        step = out.cell(steps, builder.mul(at, LONG(3)), LONG)
        out.call_at(out.read(step, int(backward), LONG), _PASS, [out.read(step, 2, POINTER), values, adjoints])
    builder.ret(LONG(0))


class _Pass(Writer):
    """A method for each of `_KINDS` and for its adjoint writes the function of that name."""

    def __init__(self, module: ir.Module, name: str) -> None:
        super().__init__(module, name, _PASS)
        self.slots, self.stored, self.adjoints = self.function.args

    def clear(self) -> None:
        self._zero(self.stored)

    def clear_adjoint(self) -> None:
        self._zero(self.adjoints)

    def _zero(self, buffer: Value) -> None:
        targets = self._array(_Sum.TARGETS)
        with self.loop(self._number(_Sum.COUNT)) as k:
            self.write(buffer, self.read_index(targets, k), DOUBLE(0))

    def sum(self) -> None:
        with self._items(_Sum.FIRST) as (weight, target, first):
            self._gain(self.stored, target, weight, self.read(self.stored, first))

    def sum_adjoint(self) -> None:
        with self._items(_Sum.FIRST) as (weight, target, first):
            self._gain(self.adjoints, first, weight, self.read(self.adjoints, target))

    def products(self) -> None:
        with self._items(_Sum.FIRST, _Sum.SECOND) as (weight, target, first, second):
            weighted = self.multiply(weight, self.read(self.stored, first))
            self._gain(self.stored, target, weighted, self.read(self.stored, second))

    def products_adjoint(self) -> None:
        with self._items(_Sum.FIRST, _Sum.SECOND) as (weight, target, first, second):
            slope = self.multiply(weight, self.read(self.adjoints, target))
            self._gain(self.adjoints, first, slope, self.read(self.stored, second))
            self._gain(self.adjoints, second, slope, self.read(self.stored, first))

    @contextmanager
    def _items(self, *sources: _Sum) -> Iterator[list[Value]]:
        weights, cells = self._array(_Sum.WEIGHTS), [self._array(slot) for slot in (_Sum.TARGETS, *sources)]
        with self.loop(self._number(_Sum.COUNT)) as k:
            yield [self.read(weights, k), *(self.read_index(each, k) for each in cells)]

    def matrix(self) -> None:
        targets, sources = self._run(self.stored, _Matrix.TARGET), self._run(self.stored, _Matrix.SOURCE)
        entries, width = self._array(_Matrix.ENTRIES), self._number(_Matrix.WIDTH)
        with self.loop(self._number(_Matrix.HEIGHT)) as row:
            self.add_to(self.cell(targets, row), self._inner(self._row(entries, row, width), sources, width))

    def matrix_adjoint(self) -> None:
        targets, sources = self._run(self.adjoints, _Matrix.TARGET), self._run(self.adjoints, _Matrix.SOURCE)
        entries, width = self._array(_Matrix.ENTRIES), self._number(_Matrix.WIDTH)
        with self.loop(self._number(_Matrix.HEIGHT)) as row:
            self._gain_row(sources, self.read(targets, row), self._row(entries, row, width), width)

    def factor(self) -> None:
        self._steps.factor(self._cells(self.stored, _Lower.WORK))
        self.add_to(self._run(self.stored, _Lower.OTHER), self.negate(self._steps.log_root()))

    def factor_adjoint(self) -> None:
        slopes = self._cells(self.adjoints, _Lower.ENTRIES)
        self._steps.log_root_adjoint(self.negate(self.read(self._run(self.adjoints, _Lower.OTHER), 0)), slopes)
        self._steps.adjoint(self._cells(self.stored, _Lower.WORK), slopes)

    def solve(self) -> None:
        self._solve(self.stored, SINGLE)

    def solve_adjoint(self) -> None:
        self._colour(self.adjoints, SINGLE)
        self._take_outer(self.adjoints, self.stored, SINGLE)

    def colour(self) -> None:
        self._colour(self.stored, SINGLE)

    def colour_adjoint(self) -> None:
        self._solve(self.adjoints, SINGLE)
        self._take_outer(self.stored, self.adjoints, SINGLE)

    def colour_many(self) -> None:
        self._colour(self.stored, self._steps.size)

    def colour_many_adjoint(self) -> None:
        self._solve(self.adjoints, self._steps.size)
        self._take_outer(self.stored, self.adjoints, self._steps.size)

    def gram(self) -> None:
        """Each entry is the inner product of two rows of a square matrix."""
        entries, root = self._run(self.stored, _Lower.ENTRIES), self._run(self.stored, _Lower.OTHER)
        width = self._steps.size
        with self._steps.columns() as column, self._steps.entries(column.first, column.end) as (entry, row):
            self.write(
                entries, entry, self._inner(self._row(root, column.own, width), self._row(root, row, width), width)
            )

    def gram_adjoint(self) -> None:
        entries, width = self._run(self.adjoints, _Lower.ENTRIES), self._steps.size
        root, slopes = self._run(self.stored, _Lower.OTHER), self._run(self.adjoints, _Lower.OTHER)
        with self._steps.columns() as column, self._steps.entries(column.first, column.end) as (entry, row):
            slope = self.read(entries, entry)
            self._gain_row(self._row(slopes, column.own, width), slope, self._row(root, row, width), width)
            self._gain_row(self._row(slopes, row, width), slope, self._row(root, column.own, width), width)

    def _solve(self, buffer: Value, width: Value) -> None:
        """The other array is coordinates by `width` vectors, here and below."""
        self._steps.solve(self._cells(buffer, _Lower.OTHER), width)

    def _colour(self, buffer: Value, width: Value) -> None:
        self._steps.colour(self._cells(buffer, _Lower.OTHER), width)

    def _take_outer(self, of_rows: Value, of_columns: Value, width: Value) -> None:
        """From the derivative by each entry of L, the inner product of what its row and its column have in those."""
        slopes = self._run(self.adjoints, _Lower.ENTRIES)
        left, right = self._run(of_rows, _Lower.OTHER), self._run(of_columns, _Lower.OTHER)
        with self._steps.columns() as column, self._steps.entries(column.first, column.end) as (entry, row):
            product = self._inner(self._row(left, row, width), self._row(right, column.own, width), width)
            self.add_to(self.cell(slopes, entry), self.negate(product))

    @cached_property
    def _steps(self) -> CholeskySteps:
        return CholeskySteps(self, self._array(_Lower.PATTERN), self._cells(self.stored, _Lower.ENTRIES))

    def _cells(self, buffer: Value, slot: int) -> Cells:
        return Cells(self, self._run(buffer, slot))

    def _number(self, slot: int) -> Value:
        return self.read(self.slots, slot, LONG)

    def _array(self, slot: int) -> Value:
        return self.read(self.slots, slot, POINTER)

    def _run(self, buffer: Value, slot: int) -> Value:
        return self.cell(buffer, self._number(slot))

    def _row(self, matrix: Value, row: Value, width: Value) -> Value:
        return self.cell(matrix, self.builder.mul(row, width))

    def _gain(self, base: Value, index: Value, one: Value, other: Value) -> None:
        self.add_to(self.cell(base, index), self.multiply(one, other))

    def _gain_row(self, target: Value, weight: Value, source: Value, width: Value) -> None:
        with self.loop(width) as k:
            self._gain(target, k, weight, self.read(source, k))

    def _inner(self, one: Value, other: Value, width: Value) -> Value:
        total = self.accumulator()
        with self.loop(width) as k:
            self._gain(total, LONG(0), self.read(one, k), self.read(other, k))
        return self.read(total, 0)
