"""C entry points to a log density: calling one for many points, and changing its coordinates linearly."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Writer
from bayeswf.core.arrays import Floats, Ints, blocks


class Slots:
    """The one argument through which compiled code gets all sizes, numbers and arrays. It keeps the arrays alive."""

    def __init__(self, items: Iterable["int | float | np.ndarray | Slots"]) -> None:
        self.items = list(items)
        self.array = np.array([self._bits(item) for item in self.items], dtype=np.int64)

    @staticmethod
    def _bits(item: "int | float | np.ndarray | Slots") -> int:
        if isinstance(item, Slots):
            return item.address
        if isinstance(item, np.ndarray):
            if not item.flags.c_contiguous or item.dtype not in (np.float64, np.int32, np.int64):
                raise TypeError(f"compiled code cannot read this array of {item.dtype}")
            return int(item.ctypes.data)
        return int(np.float64(item).view(np.int64)) if isinstance(item, float) else int(item)

    @property
    def address(self) -> int:
        return int(self.array.ctypes.data)


def offsets(values: Ints, size: int) -> np.ndarray:
    """Positions in a buffer, as compiled code reads them: unchecked, so they are checked here."""
    if len(values) and not 0 <= values.min() <= values.max() < min(size, 2**31):
        raise IndexError("an offset lies outside its buffer")
    return np.ascontiguousarray(values, dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Entry:
    """`int f(size, position, gradient, logp, data)`, which is nutpie's signature; `owner` keeps `data` alive.

    An entry has working space of its own, so it serves one thread. `failures` counts the ODE solves that failed.
    """

    size: int
    function: int
    data: int
    owner: Any
    failures: Ints | None = None

    def evaluate(self, position: Floats, gradients: bool = True) -> tuple[Floats, Floats]:
        """For coordinates by points: the log density, -inf where it is undefined, and perhaps the gradients."""
        if position.ndim != 2 or len(position) != self.size:
            raise ValueError(f"expected {self.size} coordinates by points, not {position.shape}")
        logp, slopes = np.empty(position.shape[1]), []
        for block in blocks(len(logp), self.size):
            points = np.ascontiguousarray(position[:, block].T, dtype=np.float64)
            slope = np.zeros_like(points)
            slots = Slots([self.function, self.data, self.size, len(points), points, slope, logp[block]])
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address("many"))(slots.address)
            slopes += [slope] * gradients
        return np.where(np.isfinite(logp), logp, -np.inf), np.concatenate(slopes).T if slopes else np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Affine:
    """position = centre + M u. The sparse matrix M is triangular once its rows and columns are put in some order."""

    centre: Floats
    rows: Ints
    columns: Ints
    weights: Floats

    @classmethod
    def identity(cls, size: int) -> "Affine":
        return cls(np.zeros(size), np.arange(size), np.arange(size), np.ones(size))

    def apply(self, u: Floats) -> Floats:
        position = np.repeat(self.centre[:, None], u.shape[1], axis=1)
        np.add.at(position, self.rows, self.weights[:, None] * u[self.columns])
        return position

    def wrap(self, inner: Entry) -> Entry:
        """The density of u, short of the constant Jacobian. It reports a value or gradient that is not finite."""
        size, scatters = inner.size, list[int | np.ndarray]()
        for to, start in ((self.rows, self.columns), (self.columns, self.rows)):
            order = np.argsort(start, kind="stable")  # neighbours then write to different places
            scatters += [len(order), offsets(to[order], size), offsets(start[order], size), self.weights[order]]
        slots = Slots([inner.function, inner.data, self.centre, np.empty(size), np.empty(size), *scatters])
        return Entry(size, address("affine"), slots.address, (slots, inner), inner.failures)


@cache
def address(function: str) -> int:
    return jit.load("entry", "", _source).address(function)


def _source() -> str:
    module = ir.Module()
    _write_affine(Writer(module, "affine", DENSITY))
    _write_many(Writer(module, "many", ir.FunctionType(ir.VoidType(), [POINTER])))
    _write_position(Writer(module, "position", ir.FunctionType(LONG, [LONG, LONG, POINTER, POINTER, POINTER])))
    return str(module)


def _write_position(out: Writer) -> None:
    """nutpie calls this to turn a draw into what it stores; it reads an affine entry's slots."""
    size, _, u, position, slots = out.function.args
    centre = out.read(slots, 2, POINTER)
    out.fill(position, size, lambda index: out.read(centre, index))
    out.scatter(slots, 5, u, position)
    out.builder.ret(LONG(0))


def _write_affine(out: Writer) -> None:
    builder, (size, u, gradient, logp, slots) = out.builder, out.function.args
    centre, position, slope = (out.read(slots, slot, POINTER) for slot in (2, 3, 4))
    out.fill(position, size, lambda index: out.read(centre, index))
    out.scatter(slots, 5, u, position)
    status = out.call_at(out.read(slots, 0, LONG), DENSITY, [size, position, slope, logp, out.read(slots, 1, POINTER)])
    out.fill(gradient, size)
    out.scatter(slots, 9, slope, gradient)
    zero = out.accumulator()  # 0 times anything that is not finite is NaN
    out.add_to(zero, builder.fmul(out.read(logp, 0), DOUBLE(0)))
    with out.loop(size) as index:
        out.add_to(zero, builder.fmul(out.read(gradient, index), DOUBLE(0)))
    undefined = builder.fcmp_unordered("!=", builder.load(zero, typ=DOUBLE), DOUBLE(0))
    builder.ret(builder.select(undefined, LONG(1), status))


def _write_many(out: Writer) -> None:
    builder, (slots,) = out.builder, out.function.args
    function, size, count = (out.read(slots, slot, LONG) for slot in (0, 2, 3))
    data, points, slopes, logp = (out.read(slots, slot, POINTER) for slot in (1, 4, 5, 6))
    with out.loop(count) as index:
        start = builder.mul(index, size)
        out.write(logp, index, DOUBLE(-np.inf))
        out.call_at(
            function, DENSITY, [size, out.cell(points, start), out.cell(slopes, start), out.cell(logp, index), data]
        )
    builder.ret_void()
