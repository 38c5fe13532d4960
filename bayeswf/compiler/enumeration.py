"""Compiled sums over the joint values of discrete parameters: for each group, a log-sum-exp of sums of entries.

The cells are planes by groups by values. An entry may stand in a cell for one value, or for all from or up to one, so
that a change point costs the rows plus the values, and not their product. Nothing is subtracted, so -inf is harmless.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import cache

from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.array_function import ROUTINE
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer

NEGLIGIBLE = -50.0  # in log density below a group's best value. Thousands of such would not change a sum's last digit


class Plane(IntEnum):
    """The values for which a cell counts."""

    ALONE = 0
    ONWARD = auto()
    UP_TO = auto()


class SumSlot(IntEnum):
    OUTPUTS = 0  # the total, and then the entries
    ADJOINTS = auto()
    GROUPS = auto()
    GROUP_WEIGHTS = auto()  # how many equal groups each stands for
    VALUES = auto()
    PLANES = auto()  # 1, or all of them
    CELLS = auto()
    INTO_CELLS = 7  # four slots, as `Writer.scatter` reads them
    INTO_ENTRIES = INTO_CELLS + 4


@cache
def routines() -> tuple[int, int]:
    """The addresses of the forward and adjoint functions. The second takes the total's own adjoint to be 1."""
    library = jit.load("enumeration", "", _source)
    return library.address("forward"), library.address("adjoint")


def _source() -> str:
    module = ir.Module()
    _Routine(module, "forward").forward()
    _Routine(module, "adjoint").adjoint()
    return str(module)


class _Routine(Writer):
    def __init__(self, module: ir.Module, name: str) -> None:
        super().__init__(module, name, ROUTINE)
        self.keep_small()
        (self.slots,) = self.function.args
        self.groups, self.count, self.planes = (
            self.read(self.slots, slot, LONG) for slot in (SumSlot.GROUPS, SumSlot.VALUES, SumSlot.PLANES)
        )
        self.cells = self.read(self.slots, SumSlot.CELLS, POINTER)
        self.plane_size = self.builder.mul(self.groups, self.count)

    def forward(self) -> None:
        """Leaves in the first plane each value's probability, times its group's weight."""
        outputs = self.read(self.slots, SumSlot.OUTPUTS, POINTER)
        weights = self.read(self.slots, SumSlot.GROUP_WEIGHTS, POINTER)
        self.fill(self.cells, self.builder.mul(self.planes, self.plane_size))
        self.scatter(self.slots, SumSlot.INTO_CELLS, outputs, self.cells)
        for plane in (Plane.ONWARD, Plane.UP_TO):
            with self._running(plane, backward=plane is Plane.UP_TO) as (alone, own, running):
                self.add_to(running, self.read(own, 0))
                self.add_to(alone, self.read(running, 0))
        total = self.accumulator()
        with self.loop(self.groups) as group:
            cells, weight = self.cell(self.cells, self.builder.mul(group, self.count)), self.read(weights, group)
            self.add_to(total, self.multiply(weight, self._normalise(cells, weight)))
        self.write(outputs, 0, self.read(total, 0))
        self.builder.ret(LONG(0))

    def adjoint(self) -> None:
        for plane in (Plane.ONWARD, Plane.UP_TO):
            with self._running(plane, backward=plane is Plane.ONWARD) as (alone, own, running):
                self.add_to(running, self.read(alone, 0))
                self.write(own, 0, self.read(running, 0))
        self.scatter(self.slots, SumSlot.INTO_ENTRIES, self.cells, self.read(self.slots, SumSlot.ADJOINTS, POINTER))
        self.builder.ret(LONG(0))

    def _normalise(self, cells: Value, weight: Value) -> Value:
        """Returns the log-sum-exp of one group's cells. A value at which the model is undefined is impossible."""
        builder, largest, mass = self.builder, self.accumulator(), self.accumulator()
        self.write(largest, 0, DOUBLE(-math.inf))
        with self.loop(self.count) as k:
            here, so_far = self.read(cells, k), self.read(largest, 0)
            self.write(largest, 0, builder.select(builder.fcmp_ordered(">", here, so_far), here, so_far))
        top = self.read(largest, 0)
        with self.loop(self.count) as k:
            gap = builder.fsub(self.read(cells, k), top)
            self.write(cells, k, builder.uitofp(builder.fcmp_ordered("==", gap, DOUBLE(0)), DOUBLE))
            counts = builder.fcmp_ordered(">", gap, DOUBLE(NEGLIGIBLE))
            with builder.if_then(builder.and_(counts, builder.fcmp_ordered("<", gap, DOUBLE(0)))):
                self.write(cells, k, self.intrinsic("exp", gap))
            self.add_to(mass, self.read(cells, k))
        share = builder.fdiv(weight, self.read(mass, 0))
        self.fill(cells, self.count, lambda k: builder.fmul(share, self.read(cells, k)))
        return builder.fadd(top, self.intrinsic("log", self.read(mass, 0)))

    @contextmanager
    def _running(self, plane: Plane, backward: bool) -> Iterator[tuple[Value, Value, Value]]:
        """Through each group's values, if there is such a plane: the first plane's cell, its own, and a running sum."""
        builder = self.builder
        with builder.if_then(builder.icmp_signed(">", self.planes, LONG(plane))), self.loop(self.groups) as group:
            running = self.accumulator()
            with self.loop(self.count) as step:
                k = builder.sub(builder.sub(self.count, LONG(1)), step) if backward else step
                alone = self.cell(self.cells, builder.add(builder.mul(group, self.count), k))
                yield alone, self.cell(alone, builder.mul(LONG(plane), self.plane_size)), running
