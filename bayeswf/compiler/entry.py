"""C entry points to a log density, and calling one for many points."""

import ctypes
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from enum import IntEnum
from functools import cache

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Writer
from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.records import record

type Filling = int | float | np.ndarray | Slots


class ManySlot(IntEnum):
    """What the function `many` reads: an entry, and the points at which to call it."""

    FUNCTION = 0
    DATA = 1
    SIZE = 2
    COUNT = 3
    POINTS = 4
    SLOPES = 5
    LOGP = 6


_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.POINTER(ctypes.c_double)] * 3, ctypes.c_void_p)
_MANY_SLOTS = ctypes.c_int64 * len(ManySlot)  # in their order; `Slots` would take longer than a small density does
_DEFINED, UNDEFINED, _FATAL = 0, 1, -1  # what an entry returns; nutpie rejects the second and stops at the third


class Slots:
    """The one argument through which compiled code gets all sizes, numbers and arrays. It keeps the arrays alive."""

    def __init__(self, items: Iterable[Filling]) -> None:
        self.items = list(items)
        self.array = np.array([self._bits(item) for item in self.items], dtype=np.int64)

    @classmethod
    def named(cls, items: Mapping[int, Filling]) -> "Slots":
        """From the content of every slot, by its place."""
        return cls(items[slot] for slot in range(len(items)))

    @staticmethod
    def _bits(item: Filling) -> int:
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


@record(eq=False)
class Entry:
    """`int f(size, position, gradient, logp, data)`, which is nutpie's signature; `owner` keeps `data` alive.

    An entry has working space of its own, so it serves one thread. `failures` counts the ODE solves that failed.
    `errors` holds what a Python function raised, which cannot pass through C.
    """

    size: int
    function: int
    data: int
    owner: object
    failures: Ints | None = None
    errors: list[BaseException] = field(default_factory=list)

    @classmethod
    def calling(cls, size: int, function: Callable[[Floats], tuple[float, Floats]]) -> "Entry":
        """An entry to a Python function from a point to its log density and gradient."""
        errors: list[BaseException] = []

        def call(size: int, position: ctypes.Array, gradient: ctypes.Array, logp: ctypes.Array, _: object) -> int:
            try:
                logp[0], np.ctypeslib.as_array(gradient, (size,))[:] = function(np.array(position[:size]))
            except BaseException as error:
                errors.append(error)
                return _FATAL
            return _DEFINED

        callback = _CALLBACK(call)
        return cls(size, ctypes.cast(callback, ctypes.c_void_p).value or 0, 0, callback, errors=errors)

    def raise_errors(self) -> None:
        if self.errors:
            raise self.errors[0]

    def evaluate(self, position: Floats, gradients: bool = True) -> tuple[Floats, Floats]:
        """For coordinates by points: the log density, -inf where it is undefined, and perhaps the gradients."""
        if position.ndim != 2 or len(position) != self.size:
            raise ValueError(f"expected {self.size} coordinates by points, not {position.shape}")
        logp, slopes = np.empty(position.shape[1]), []
        for block in blocks(len(logp), self.size):
            points = np.ascontiguousarray(position[:, block].T, dtype=np.float64)
            slope = np.zeros_like(points)
            arrays = (array.ctypes.data for array in (points, slope, logp[block]))
            _many()(_MANY_SLOTS(self.function, self.data, self.size, len(points), *arrays))
            self.raise_errors()
            if gradients:
                slopes.append(slope)
        return np.where(np.isfinite(logp), logp, -np.inf), np.concatenate(slopes).T if slopes else np.empty((0, 0))


@cache
def _many() -> Callable[[object], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address("many"))


@cache
def address(function: str) -> int:
    return jit.load("entry", "", _source).address(function)


def _source() -> str:
    module = ir.Module()
    _write_many(Writer(module, "many", ir.FunctionType(ir.VoidType(), [POINTER])))
    return str(module)


def _write_many(out: Writer) -> None:
    out.keep_small()
    builder, (slots,) = out.builder, out.function.args
    function, data = out.read(slots, ManySlot.FUNCTION, LONG), out.read(slots, ManySlot.DATA, POINTER)
    size, count = out.read(slots, ManySlot.SIZE, LONG), out.read(slots, ManySlot.COUNT, LONG)
    points, slopes = out.read(slots, ManySlot.POINTS, POINTER), out.read(slots, ManySlot.SLOPES, POINTER)
    logp = out.read(slots, ManySlot.LOGP, POINTER)
    with out.loop(count) as index:
        start = builder.mul(index, size)
        out.write(logp, index, DOUBLE(-np.inf))
        out.call_at(
            function, DENSITY, [size, out.cell(points, start), out.cell(slopes, start), out.cell(logp, index), data]
        )
    builder.ret_void()
