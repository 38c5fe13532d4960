"""The inner loop of a random-walk Metropolis chain on a C entry. Its random numbers are drawn beforehand."""

import ctypes
from enum import IntEnum

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Writer
from bayeswf.compiler.entry import Entry, Slots
from bayeswf.core.arrays import Floats


class _Slot(IntEnum):
    FUNCTION = 0
    DATA = 1
    SIZE = 2
    COUNT = 3
    PATH = 4
    LOGP = 5
    HURDLES = 6
    SLOPE = 7


def walk(entry: Entry, start: Floats, logp: float, steps: Floats, hurdles: Floats) -> tuple[Floats, Floats]:
    """The point and the log density after each of `steps`, which is coordinates by steps, as the points are.

    A step is taken if it raises the log density by more than its hurdle, the log of a uniform number.
    """
    if steps.shape != (entry.size, len(hurdles)):
        raise ValueError(f"expected {entry.size} coordinates by {len(hurdles)} steps, not {steps.shape}")
    path, heights = np.empty((len(hurdles) + 1, entry.size)), np.full(len(hurdles) + 1, -np.inf)
    path[0], path[1:], heights[0] = start, steps.T, logp
    slots = Slots.named(
        {
            _Slot.FUNCTION: entry.function,
            _Slot.DATA: entry.data,
            _Slot.SIZE: entry.size,
            _Slot.COUNT: len(hurdles),
            _Slot.PATH: path,
            _Slot.LOGP: heights,
            _Slot.HURDLES: hurdles,
            _Slot.SLOPE: np.zeros(entry.size),
        }
    )
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.load("walk", "", _source).address("walk"))(slots.address)
    entry.raise_errors()
    return path[1:].T, heights[1:]


def _source() -> str:
    """Each row of the path holds a step, then the point proposed, and then the point kept."""
    module = ir.Module()
    out = Writer(module, "walk", ir.FunctionType(ir.VoidType(), [POINTER]))
    out.keep_small()
    builder, (slots,) = out.builder, out.function.args
    function, size, count = (out.read(slots, slot, LONG) for slot in (_Slot.FUNCTION, _Slot.SIZE, _Slot.COUNT))
    data, path, logp = (out.read(slots, slot, POINTER) for slot in (_Slot.DATA, _Slot.PATH, _Slot.LOGP))
    hurdles, slope = out.read(slots, _Slot.HURDLES, POINTER), out.read(slots, _Slot.SLOPE, POINTER)
    with out.loop(count) as index:
        following = builder.add(index, LONG(1))
        here, there = out.cell(path, builder.mul(index, size)), out.cell(path, builder.mul(following, size))
        out.fill(there, size, lambda at: builder.fadd(out.read(here, at), out.read(there, at)))
        out.call_at(function, DENSITY, [size, there, slope, out.cell(logp, following), data])
        old, new = out.read(logp, index), out.read(logp, following)
        clears = builder.fcmp_ordered(">", builder.fsub(new, old), out.read(hurdles, index))
        taken = builder.and_(clears, builder.fcmp_ordered("<", new, DOUBLE(np.inf)))
        out.write(logp, following, builder.select(taken, new, old))
        out.fill(there, size, lambda at: builder.select(taken, out.read(there, at), out.read(here, at)))
    builder.ret_void()
    return str(module)
