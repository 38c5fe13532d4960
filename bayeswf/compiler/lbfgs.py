"""One climb of a log density by L-BFGS with backtracking (Nocedal and Wright 2006, chapters 3 and 7), compiled.

A step in NumPy would cost a hundred gradients of a small density.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats

MEMORY = 5  # the steps from which curvature is estimated
SMALL_GAIN = 1e-3  # in log density: what is left to gain 0.05 SDs from the top of a normal density
SUFFICIENT_GAIN = 1e-4  # of what the slope promised: Armijo's condition, with the book's constant
PATIENCE = 3  # a climb ends after this many steps in a row that promise less, at a smooth top or at a kink
SHRINKAGES = (0.1, 0.5)  # the usual safeguards on a step that is tried again
BOLDNESS = 3.0  # where the slope grows, the next step is so many times as long

_VECTORS = 4 + 2 * MEMORY  # of working space; `_Climb` names them
_DOT = ir.FunctionType(DOUBLE, [LONG, POINTER, POINTER])
_COMBINE = ir.FunctionType(ir.VoidType(), [LONG, POINTER, DOUBLE, POINTER, DOUBLE, POINTER])
_CLIMB = ir.FunctionType(ir.VoidType(), [LONG, LONG, POINTER, LONG, POINTER, POINTER, POINTER])


def climber(entry: Entry, steps: int) -> Callable[[Floats], tuple[Floats, float, float, bool, int]]:
    """A function for one thread, from a start to the end of its climb.

    It gives the point, the log density and the squared slope there, whether it arrived, and the gradients that it took.
    """
    point, work, report = np.empty(entry.size), np.empty((_VECTORS, entry.size)), np.empty(4)
    arrays = [array.ctypes.data_as(ctypes.c_void_p) for array in (point, work, report)]  # which keep them alive

    def climb(start: Floats) -> tuple[Floats, float, float, bool, int]:
        point[:] = start
        _compiled()(entry.size, entry.function, entry.data, steps, *arrays)
        entry.raise_errors()
        logp, steepness, idle, gradients = report.tolist()
        return point.copy(), logp, steepness, idle >= PATIENCE, int(gradients)

    return climb


@cache
def _compiled() -> Callable[..., None]:
    address = jit.load("lbfgs", "", lambda: str(_Climb().module)).address("climb")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4, *[ctypes.c_void_p] * 3)(address)


def _write_dot(out: Writer) -> ir.Function:
    out.keep_small()
    size, first, second = out.function.args
    total = out.accumulator()
    with out.loop(size) as index:
        out.add_to(total, out.multiply(out.read(first, index), out.read(second, index)))
    out.builder.ret(out.read(total, 0))
    return out.function


def _write_combine(out: Writer) -> ir.Function:
    """target = a x + b y."""
    out.keep_small()
    size, target, a, x, b, y = out.function.args
    out.fill(target, size, lambda index: out.dot(a, out.read(x, index), b, out.read(y, index)))
    out.builder.ret_void()
    return out.function


class _Climb(Writer):
    """The memory holds moves and their falls of gradient in a ring, scaled so that the product of each pair is 1."""

    def __init__(self) -> None:
        module = ir.Module()
        self._dot = _write_dot(Writer(module, "dot", _DOT))
        self._combine = _write_combine(Writer(module, "combine", _COMBINE))
        super().__init__(module, "climb", _CLIMB)
        self.keep_small()
        builder = self.builder
        self.size, self.density, self.data, steps, self.point, self.work, report = self.function.args
        self.slope, self.move, self.trial, self.new_slope = (self._vector(LONG(at)) for at in range(4))
        self.weights = builder.alloca(DOUBLE, MEMORY)
        self.logp, self.new_logp, self.scale, self.length, self.idle, self.gradients = (
            self.accumulator() for _ in range(6)
        )
        self.remembered = self.accumulator(LONG)  # since the memory was last cleared

        self._evaluate(self.point, self.slope, self.logp)
        norm = self.intrinsic("sqrt", self._inner(self.slope, self.slope))
        self.write(self.scale, 0, self.divide(DOUBLE(1), self.extreme(norm, ">", DOUBLE(1))))
        self.write(self.length, 0, DOUBLE(1))
        with self.loop(steps):
            is_defined = self.holds(self.read(self.logp, 0), ">", -np.inf)
            with builder.if_then(builder.and_(is_defined, self.holds(self.read(self.idle, 0), "<", PATIENCE))):
                self._step()
        self.write(report, 0, self.read(self.logp, 0))
        self.write(report, 1, self._inner(self.slope, self.slope))
        self.write(report, 2, self.read(self.idle, 0))
        self.write(report, 3, self.read(self.gradients, 0))
        builder.ret_void()

    def _step(self) -> None:
        builder = self.builder
        self._choose_move()
        self._sum(self.trial, self.point, DOUBLE(1), self.move)
        self._evaluate(self.trial, self.new_slope, self.new_logp)
        promised = self._inner(self.move, self.slope)
        gained = self.subtract(self.read(self.new_logp, 0), self.read(self.logp, 0))
        idler = self.add(self.read(self.idle, 0), DOUBLE(1))
        self.write(self.idle, 0, builder.select(self.holds(promised, ">", 2 * SMALL_GAIN), DOUBLE(0), idler))
        sufficient = self.multiply(DOUBLE(SUFFICIENT_GAIN), self.intrinsic("fabs", promised))
        with builder.if_else(self.holds(gained, ">", sufficient)) as (better, worse):
            with better:
                self._learn()
                self._scaled(self.point, DOUBLE(1), self.trial)
                self._scaled(self.slope, DOUBLE(1), self.new_slope)
                self.write(self.logp, 0, self.read(self.new_logp, 0))
                self.write(self.length, 0, DOUBLE(1))
            with worse:
                least, most = map(DOUBLE, SHRINKAGES)
                top = self.divide(promised, self.multiply(DOUBLE(2), self.subtract(promised, gained)))  # of a parabola
                top = builder.select(self.holds(top, ">", least), top, least)  # which also absorbs a NaN
                self.write(self.length, 0, self.multiply(self.read(self.length, 0), self.extreme(top, "<", most)))

    def _choose_move(self) -> None:
        """The two-loop recursion. `scale` is the inverse curvature, where the memory has none."""
        builder, count = self.builder, self.read(self.remembered, 0, LONG)
        oldest = builder.select(
            builder.icmp_signed(">", count, LONG(MEMORY)), builder.sub(count, LONG(MEMORY)), LONG(0)
        )
        self._scaled(self.move, DOUBLE(1), self.slope)
        with self.loop(builder.sub(count, oldest)) as age:
            move, turn, weight = self._memory(builder.sub(builder.sub(count, LONG(1)), age))
            self.write(weight, 0, self._inner(move, self.move))
            self._sum(self.move, self.move, self.negate(self.read(weight, 0)), turn)
        self._scaled(self.move, self.read(self.scale, 0), self.move)
        with self.loop(count, oldest) as at:
            move, turn, weight = self._memory(at)
            self._sum(self.move, self.move, self.subtract(self.read(weight, 0), self._inner(turn, self.move)), move)
        self._scaled(self.move, self.read(self.length, 0), self.move)

    def _learn(self) -> None:
        """From a move that is taken. Where the slope grows, forget the curvature and take a longer step."""
        count = self.read(self.remembered, 0, LONG)
        move, turn, _ = self._memory(count)
        self._sum(turn, self.slope, DOUBLE(-1), self.new_slope)
        bend = self._inner(self.move, turn)
        with self.builder.if_else(self.holds(bend, ">", 0)) as (concave, convex):
            with concave:
                self.write(self.scale, 0, self.divide(bend, self._inner(turn, turn)))
                unit = self.divide(DOUBLE(1), self.intrinsic("sqrt", bend))
                self._scaled(move, unit, self.move)
                self._scaled(turn, unit, turn)
                self.write(self.remembered, 0, self.builder.add(count, LONG(1)))
            with convex:
                ratio = self.divide(self._inner(self.move, self.move), self._inner(self.new_slope, self.new_slope))
                self.write(self.scale, 0, self.multiply(DOUBLE(BOLDNESS), self.intrinsic("sqrt", ratio)))
                self.write(self.remembered, 0, LONG(0))

    def _evaluate(self, point: Value, slope: Value, logp: Value) -> None:
        """The log density is -inf unless it and the gradient are finite."""
        self.write(logp, 0, DOUBLE(-np.inf))
        self.fill(slope, self.size)
        self.call_at(self.density, DENSITY, [self.size, point, slope, logp, self.data])
        self.add_to(self.gradients, DOUBLE(1))
        zero = self.accumulator()  # 0 times anything that is not finite is NaN
        self.add_to(zero, self.builder.fmul(self.read(logp, 0), DOUBLE(0)))
        with self.loop(self.size) as index:
            self.add_to(zero, self.builder.fmul(self.read(slope, index), DOUBLE(0)))
        with self.builder.if_then(self.true(self.read(zero, 0))):
            self.write(logp, 0, DOUBLE(-np.inf))

    def _vector(self, at: Value) -> Value:
        return self.cell(self.work, self.builder.mul(at, self.size))

    def _memory(self, step: Value) -> tuple[Value, Value, Value]:
        """Where a step's move, its fall of gradient and its weight in the recursion are kept."""
        place = self.builder.srem(step, LONG(MEMORY))
        move, turn = (self._vector(self.builder.add(place, LONG(_VECTORS - back * MEMORY))) for back in (1, 2))
        return move, turn, self.cell(self.weights, place)

    def _inner(self, first: Value, second: Value) -> Value:
        return self.builder.call(self._dot, [self.size, first, second])

    def _sum(self, target: Value, first: Value, factor: Value, second: Value) -> None:
        self.builder.call(self._combine, [self.size, target, DOUBLE(1), first, factor, second])

    def _scaled(self, target: Value, factor: Value, vector: Value) -> None:
        self.builder.call(self._combine, [self.size, target, factor, vector, DOUBLE(0), vector])
