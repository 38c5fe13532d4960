"""A linear change of a density's coordinates, held as the steps of a sparse substitution."""

import ctypes
from dataclasses import replace
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import UNDEFINED, Entry, Filling, Slots, offsets
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record


class _Slot(IntEnum):
    """What the functions `affine` and `position` read. Each list of shears has the four slots of `Writer.scatter`."""

    FUNCTION = 0
    DATA = 1
    CENTRE = 2
    SCALE = 3
    POSITION = 4
    FORWARD = 5
    BACKWARD = 9


class Shears(NamedTuple):
    """The steps `x[rows[k]] += weights[k] * x[columns[k]]`, each of which sees what those before it did.

    A step from a coordinate to itself multiplies it by 1 plus the weight.
    """

    rows: Ints
    columns: Ints
    weights: Floats

    @classmethod
    def of(cls, *parts: tuple[Ints | int, Ints | int, Floats | float]) -> "Shears":
        """One part after another. The rows, columns and weights of each broadcast together."""
        rows, columns, weights = [np.empty(0, dtype=np.int64)], [np.empty(0, dtype=np.int64)], [np.empty(0)]
        for part in parts:
            part_rows, part_columns, part_weights = np.broadcast_arrays(*part)
            used = part_weights != 0
            rows.append(part_rows[used])
            columns.append(part_columns[used])
            weights.append(part_weights[used])
        return cls(np.concatenate(rows), np.concatenate(columns), np.concatenate(weights))

    def transposed(self) -> "Shears":
        return Shears(self.columns[::-1], self.rows[::-1], self.weights[::-1])

    def inverse(self) -> "Shears":
        weights = -self.weights / (1 + np.where(self.rows == self.columns, self.weights, 0))
        return Shears(self.rows[::-1], self.columns[::-1], weights[::-1])

    def scaled(self, scale: Floats) -> "Shears":
        """The steps that do to `scale * x` what these do to x."""
        return Shears(self.rows, self.columns, self.weights * scale[self.rows] / scale[self.columns])

    def apply(self, vectors: Floats) -> Floats:
        """To coordinates by vectors."""
        result = np.array(vectors.T, dtype=np.float64, order="C")
        slots = Slots(self.slots(len(vectors)))
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        function(address("shear"))(slots.address, result.ctypes.data, *result.shape)
        return result.T

    def slots(self, size: int) -> list[Filling]:
        weights = np.ascontiguousarray(self.weights, dtype=np.float64)
        return [len(weights), offsets(self.rows, size), offsets(self.columns, size), weights]


@record(eq=False)
class Affine:
    """position = centre + M u, where M multiplies by `scale` and then shears.

    So M may be the inverse of a sparse factor, which is dense, and its own inverse and determinant cost no more.
    """

    centre: Floats
    scale: Floats
    shears: Shears

    @classmethod
    def identity(cls, size: int) -> "Affine":
        return cls(np.zeros(size), np.ones(size), Shears.of())

    @cached_property
    def log_volume(self) -> float:
        """The log of the map's determinant."""
        stretches = 1 + self.shears.weights[self.shears.rows == self.shears.columns]
        return float(np.log(self.scale).sum() + np.log(stretches).sum())

    def apply(self, u: Floats) -> Floats:
        return self.centre[:, None] + self.shears.apply(self.scale[:, None] * u)

    def undo(self, position: Floats) -> Floats:
        return self.shears.inverse().apply(position - self.centre[:, None]) / self.scale[:, None]

    def linear(self) -> "Affine":
        """M alone."""
        return replace(self, centre=np.zeros_like(self.centre))

    def transposed(self) -> "Affine":
        """The transpose of M, which takes a gradient to the coordinates u."""
        return replace(self.linear(), shears=self.shears.transposed().scaled(self.scale))

    def holding(self, coordinate: int) -> "Affine":
        """The same, but that this coordinate stays at the centre."""
        return replace(self, shears=Shears.of(self.shears, (coordinate, coordinate, -1.0)))

    def wrap(self, inner: Entry) -> Entry:
        """The density of u, short of the constant Jacobian. It reports a value or gradient that is not finite."""
        items: dict[int, Filling] = {
            _Slot.FUNCTION: inner.function,
            _Slot.DATA: inner.data,
            _Slot.CENTRE: self.centre,
            _Slot.SCALE: self.scale,
            _Slot.POSITION: np.empty(inner.size),
        }
        items.update(enumerate(self.shears.slots(inner.size), _Slot.FORWARD))
        items.update(enumerate(self.shears.transposed().slots(inner.size), _Slot.BACKWARD))
        slots = Slots.named(items)
        return replace(inner, function=address("affine"), data=slots.address, owner=(slots, inner))


@cache
def address(function: str) -> int:
    return jit.load("affine", "", _source).address(function)


def _source() -> str:
    module = ir.Module()
    _write_affine(Writer(module, "affine", DENSITY))
    _write_shear(Writer(module, "shear", ir.FunctionType(ir.VoidType(), [POINTER, POINTER, LONG, LONG])))
    _write_position(Writer(module, "position", ir.FunctionType(LONG, [LONG, LONG, POINTER, POINTER, POINTER])))
    return str(module)


def _write_shear(out: Writer) -> None:
    out.keep_small()
    slots, vectors, count, size = out.function.args
    with out.loop(count) as index:
        vector = out.cell(vectors, out.builder.mul(index, size))
        out.scatter(slots, 0, vector, vector)
    out.builder.ret_void()


def _write_position(out: Writer) -> None:
    """nutpie calls this to turn a draw into what it stores; it reads an affine entry's slots."""
    out.keep_small()
    size, _, u, position, slots = out.function.args
    _map(out, slots, size, u, position)
    out.builder.ret(LONG(0))


def _map(out: Writer, slots: Value, size: Value, u: Value, position: Value) -> None:
    centre, scale = out.read(slots, _Slot.CENTRE, POINTER), out.read(slots, _Slot.SCALE, POINTER)
    out.fill(position, size, lambda index: out.multiply(out.read(scale, index), out.read(u, index)))
    out.scatter(slots, _Slot.FORWARD, position, position)
    out.fill(position, size, lambda index: out.builder.fadd(out.read(centre, index), out.read(position, index)))


def _write_affine(out: Writer) -> None:
    builder, (size, u, gradient, logp, slots) = out.builder, out.function.args
    function, data = out.read(slots, _Slot.FUNCTION, LONG), out.read(slots, _Slot.DATA, POINTER)
    position, scale = out.read(slots, _Slot.POSITION, POINTER), out.read(slots, _Slot.SCALE, POINTER)
    _map(out, slots, size, u, position)
    status = out.call_at(function, DENSITY, [size, position, gradient, logp, data])
    out.scatter(slots, _Slot.BACKWARD, gradient, gradient)
    zero = out.accumulator()  # 0 times anything that is not finite is NaN
    out.add_to(zero, builder.fmul(out.read(logp, 0), DOUBLE(0)))
    with out.loop(size) as index:
        slope = out.multiply(out.read(scale, index), out.read(gradient, index))
        out.write(gradient, index, slope)
        out.add_to(zero, builder.fmul(slope, DOUBLE(0)))
    undefined = builder.fcmp_unordered("!=", builder.load(zero, typ=DOUBLE), DOUBLE(0))
    builder.ret(builder.select(undefined, LONG(UNDEFINED), status))
