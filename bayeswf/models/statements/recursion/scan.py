"""A recursion as a block. Its cases are rows in order of time, and each step reads the outputs of a few before it."""

import ctypes
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import cached_property

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.array_function import ROUTINE
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.compiler.graph import Depends, Node, apply, constant, depending, frontier, in_order, leaf, replaced
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.blocks import Memory, Routine
from bayeswf.models.statements.structure.axis import rows_of
from bayeswf.models.statements.structure.design import Design
from bayeswf.store.cache import digest

_ANY = Depends.ROW | Depends.UNKNOWN


class ScanSlot(IntEnum):
    """Arguments are by cases by draws, and outputs by points by draws."""

    CASES = 0
    POINTS = auto()
    DRAWS = auto()
    TARGETS = auto()  # the point that each case writes. The points before it hold what its lags read
    ARGUMENTS = auto()
    OUTPUTS = auto()
    ARGUMENT_ADJOINTS = auto()
    OUTPUT_ADJOINTS = auto()


@record(eq=False)
class Scan:
    """`steps` give one row's outputs, and read earlier ones as `output` leaves of the block `name`.

    It starts at the first row with `history` rows before it, in each series and after each dropped row.
    """

    name: str
    steps: Sequence[Node]
    history: int
    tolerance_name: None = None

    @cached_property
    def earlier(self) -> list[Node]:
        return [node for node in in_order(self.steps) if node.op == "output" and node.tag.block == self.name]

    @cached_property
    def arguments(self) -> list[Node]:
        """The largest parts that do not wait for an earlier row's outputs."""
        waiting = depending(self.steps, self.earlier.__contains__)
        return frontier(self.steps, lambda node: node not in waiting)

    @property
    def output_count(self) -> int:
        return len(self.steps)

    @cached_property
    def reach(self) -> int:
        return max((node.tag.lag for node in self.earlier), default=1)

    def rows(self, design: Design) -> Ints:
        """All those of the table at which it takes a step, in order."""
        order = design.table.time_order
        return order[design.unbroken[order] >= self.history]

    def batch(self, design: Design, rows: Ints) -> "_Pass":
        own = self.rows(design)
        wanted = own[np.isin(own, design.with_past(rows_of(rows)))]
        points = np.zeros(len(design.table), dtype=np.int64)
        points[wanted] = self.reach + np.arange(len(wanted))
        return _Pass(self, wanted, points)

    def run(self, arguments: Floats, targets: Ints, outputs: Floats) -> None:
        """Fill the `targets` among the points of `outputs`, in order."""
        slots = self.slots(targets, arguments, outputs, outputs.shape[2])
        ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self.address("forward"))(slots.address)

    def slots(self, targets: Ints, arguments: Floats, outputs: Floats, draws: int, *adjoints: Floats) -> Slots:
        points = outputs.size // (self.output_count * draws)
        checked = offsets(targets - self.reach, points - self.reach) + np.int32(self.reach)
        return Slots([len(targets), points, draws, checked, arguments, outputs, *adjoints])

    @cached_property
    def _shape(self) -> tuple[list[Node], list[Node]]:
        """The steps and their arguments, with a numbered leaf for each argument."""
        leaves = [leaf("argument", k, _ANY if each.unknown else Depends.ROW) for k, each in enumerate(self.arguments)]
        return replaced(self.steps, dict(zip(self.arguments, leaves, strict=True))), leaves

    @cached_property
    def key(self) -> str:
        return digest([step.key for step in self._shape[0]])

    def address(self, function: str) -> int:
        return jit.load("scan", self.key, self._source).address(function)

    def _source(self) -> str:
        module = ir.Module()
        _Routine(module, "forward", *self._shape, self.earlier).forward()
        _Routine(module, "adjoint", *self._shape, self.earlier).adjoint()
        return str(module)


class _Routine(Writer):
    def __init__(self, module: ir.Module, name: str, steps: list[Node], arguments: list[Node], earlier: list[Node]):
        super().__init__(module, name, ROUTINE)
        self.steps, self.arguments, self.earlier = steps, arguments, earlier
        (self.slots,) = self.function.args
        self.cases, self.points, self.draws = (
            self.read(self.slots, slot, LONG) for slot in (ScanSlot.CASES, ScanSlot.POINTS, ScanSlot.DRAWS)
        )
        self.targets, self.inputs, self.outputs = map(
            self._array, (ScanSlot.TARGETS, ScanSlot.ARGUMENTS, ScanSlot.OUTPUTS)
        )

    def _array(self, slot: ScanSlot) -> Value:
        return self.read(self.slots, slot, POINTER)

    def _offset(self, entry: int, length: Value, place: Value, draw: Value) -> Value:
        add, times = self.builder.add, self.builder.mul
        return add(times(add(times(LONG(entry), length), place), self.draws), draw)

    def _load(self, case: Value, point: Value, draw: Value) -> dict[Node, Value]:
        """Read a step's leaves, and return the offset of each."""
        found = {node: self._offset(node.tag, self.cases, case, draw) for node in self.arguments}
        for node in self.earlier:
            before = self.builder.sub(point, LONG(node.tag.lag))
            found[node] = self._offset(node.tag.position, self.points, before, draw)
        for node, offset in found.items():
            self.values[node] = self.read(self.outputs if node in self.earlier else self.inputs, offset)
        return found

    def forward(self) -> None:
        with self.loop(self.cases) as case:
            point = self.read_index(self.targets, case)
            with self.loop(self.draws) as draw:
                self._load(case, point, draw)
                for position, value in enumerate(self.compute(self.steps)):
                    self.write(self.outputs, self._offset(position, self.points, point, draw), value)
        self.builder.ret(LONG(0))

    def adjoint(self) -> None:
        """For one draw, from the last row to the first, so that all later rows have added to a row's adjoints."""
        by_arguments, by_outputs = self._array(ScanSlot.ARGUMENT_ADJOINTS), self._array(ScanSlot.OUTPUT_ADJOINTS)
        seeds = [leaf("seed", position, _ANY) for position in range(len(self.steps))]
        objective = sum((apply("scaled", *pair) for pair in zip(seeds, self.steps, strict=True)), constant(0))
        sources = [node for node in (*self.arguments, *self.earlier) if node.unknown]
        with self.loop(self.cases) as count:
            case = self.builder.sub(self.builder.sub(self.cases, LONG(1)), count)
            point = self.read_index(self.targets, case)
            places = self._load(case, point, LONG(0))
            for seed in seeds:
                self.values[seed] = self.read(by_outputs, self._offset(seed.tag, self.points, point, LONG(0)))
            for source, share in zip(sources, self.compute(gradient(objective, sources)), strict=True):
                self.add_to(self.cell(by_outputs if source in self.earlier else by_arguments, places[source]), share)
        self.builder.ret(LONG(0))


@record(eq=False)
class _Pass:
    """One scan through `case_rows`. The first points stay 0, and stand for every row that has no output."""

    scan: Scan
    case_rows: Ints
    point_of_row: Ints

    @property
    def point_count(self) -> int:
        return self.scan.reach + len(self.case_rows)

    @property
    def key(self) -> str:
        return self.scan.key

    def points(self, rows: Ints) -> Ints:
        return self.point_of_row[rows_of(rows)]

    def compute(self, arguments: Floats, tolerance: float) -> Floats:
        outputs = np.zeros((self.scan.output_count, self.point_count, arguments.shape[2]))
        self.scan.run(arguments, self.points(self.case_rows), outputs)
        return outputs

    def routines(self, memory: Memory, tolerance: float) -> tuple[Routine, Routine]:
        adjoints = memory.argument_adjoints, memory.output_adjoints
        slots = self.scan.slots(self.points(self.case_rows), memory.arguments, memory.outputs, 1, *adjoints)
        return Routine(self.scan.address("forward"), slots), Routine(self.scan.address("adjoint"), slots)
