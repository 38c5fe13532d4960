"""A model's differential equations: their compiled rates and sensitivities, and the times at which they are solved."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from llvmlite import ir

from bayeswf.arrays import Floats, Ints
from bayeswf.engine.compiler import jit
from bayeswf.engine.compiler.derivative import gradient
from bayeswf.engine.compiler.emit import DOUBLE, POINTER, Writer
from bayeswf.engine.compiler.entry import Slots, offsets
from bayeswf.engine.compiler.graph import apply, constant, depending, frontier, leaf, replaced
from bayeswf.engine.statement_model.program import TIME, Equations
from bayeswf.model.design import Design
from bayeswf.store.cache import digest

TOLERANCE = 1e-6  # relative, for each step
_RATES = ir.FunctionType(ir.VoidType(), [DOUBLE, POINTER, POINTER, POINTER])  # time, state, arguments, result


@dataclass(frozen=True, eq=False)
class Grid:
    """The distinct times of each series at which a state is wanted or a dose given, in order.

    `series` has a row from each series, `bounds` each one's first and last point, and `doses` is points by states.
    """

    series: Ints
    bounds: Ints
    starts: Floats
    times: Floats
    doses: Floats
    rows: Ints
    places: Ints

    @classmethod
    def of(cls, design: Design, wanted: Ints) -> Self:
        table, structure = design.table, design.structure
        assert table.time is not None
        codes, times = table.series_codes, table.numbers(table.time)
        ends = np.full(codes.max() + 1, -np.inf)
        np.maximum.at(ends, codes[wanted], times[wanted])
        amounts = [sum(np.nan_to_num(table.numbers(c)) for c in s.doses) + 0 * times for s in structure.states.values()]
        rows = np.union1d(wanted, np.flatnonzero(np.any(amounts, axis=0) & (times <= ends[codes])))
        points, places = np.unique(codes[rows] + 1j * times[rows], return_inverse=True)
        doses = np.column_stack([np.bincount(places, amount[rows]) for amount in amounts])
        present, firsts = np.unique(points.real.astype(np.int64), return_index=True)
        starts = np.full(len(ends), np.inf if structure.start is None else structure.start)
        if structure.start is None:
            np.fmin.at(starts, codes, times)
        series = wanted[np.unique(codes[wanted], return_index=True)[1]]
        return cls(series, np.append(firsts, len(points)), starts[present], points.imag.copy(), doses, rows, places)

    def points(self, rows: Ints) -> Ints:
        return self.places[np.searchsorted(self.rows, rows)]

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.bounds, self.starts, self.times, self.doses


class System:
    """`arguments` are what each series' solve needs: the initial values, then all that is constant in the rates."""

    def __init__(self, equations: Equations) -> None:
        self.states = equations.states
        moving = depending(equations.rates, lambda node: node == TIME or node in self.states)
        inputs = frontier(equations.rates, lambda node: node not in moving)
        self.arguments = [*equations.initials, *inputs]
        self._leaves = [leaf("argument", k) for k in range(len(self.arguments))]
        self.rates = replaced(equations.rates, dict(zip(inputs, self._leaves[len(self.states) :], strict=True)))
        self.directions = [k for k, argument in enumerate(self.arguments) if argument.unknown]
        self.key = digest(self.directions, *(rate.key for rate in self.rates))

    def _source(self) -> str:
        """The rates, their Jacobian, and the rates of the state followed by its derivative in each direction."""
        size, module = len(self.states), ir.Module()
        jacobian = [gradient(rate, self.states) for rate in self.rates]
        forcing = [gradient(rate, [self._leaves[k] for k in self.directions]) for rate in self.rates]
        vector, augmented = [*self.states], [*self.rates]
        for d in range(len(self.directions)):
            vector += (slopes := [leaf("slope", (d, k)) for k in range(size)])
            for row, force in zip(jacobian, forcing, strict=True):
                augmented.append(sum((apply("scaled", s, j) for s, j in zip(slopes, row, strict=True)), force[d]))
        flat = [entry for row in jacobian for entry in row]
        for name, roots in (("rates", self.rates), ("jacobian", flat), ("augmented", augmented)):
            out = Writer(module, name, _RATES)
            time, state, arguments, result = out.function.args
            out.values = {TIME: time} | {node: out.read(state, k) for k, node in enumerate(vector)}
            out.values |= {node: out.read(arguments, k) for k, node in enumerate(self._leaves)}
            for k, value in enumerate(out.compute([constant(root) for root in roots])):
                out.write(result, k, value)
            out.builder.ret_void()
        return str(module)

    @cached_property
    def _library(self) -> jit.Library:
        return jit.load("equations", self.key, self._source)

    def _slots(
        self, grid: Grid, arguments: Floats, states: Floats, slopes: Floats | None, tolerance: float, failures: Ints
    ) -> Slots:
        """The layout that `engine.statement_model.integrator` reads."""
        size, count = len(self.states), len(self.arguments)
        directions = np.array([] if slopes is None else self.directions, dtype=np.int64)
        copies, length = len(arguments) // (count * len(grid.series)), size * (1 + len(directions))
        functions = map(self._library.address, ("rates" if slopes is None else "augmented", "jacobian"))
        work = np.zeros(12 * length + 3 * size * size + count)
        sizes = [size, count, len(directions), len(grid.series), copies]
        buffers = [arguments, states, states if slopes is None else slopes, work, failures]
        return Slots([*functions, *sizes, np.array([tolerance]), directions, *grid.arrays, *buffers])

    def solve(self, grid: Grid, arguments: Floats, tolerance: float) -> Floats:
        """States by points by draws, from arguments by series by draws; NaN from where a solve failed."""
        states = np.empty((len(self.states), len(grid.times), arguments.shape[2]))
        if states.size:
            slots = self._slots(grid, arguments.ravel(), states, None, tolerance, np.zeros(1, dtype=np.int64))
            ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(_solver())(slots.address)
        return states

    def kernel_slots(
        self, grid: Grid, stored: Floats, first_argument: int, first_state: int, tolerance: float, failures: Ints
    ) -> Sequence[int | np.ndarray | Slots]:
        """The solver's call within the density, and the scatter from the states' adjoints to the arguments'."""
        points, count = len(grid.times), len(grid.series)
        point, direction, state = np.indices((points, len(self.directions), len(self.states))).reshape(3, -1)
        series = np.repeat(np.arange(count), np.diff(grid.bounds))
        to = first_argument + np.array(self.directions, dtype=np.int64)[direction] * count + series[point]
        slopes = np.zeros(len(to))
        call = self._slots(grid, stored[first_argument:first_state], stored[first_state:], slopes, tolerance, failures)
        scatter = offsets(to, len(stored)), offsets(first_state + state * points + point, len(stored))
        return [_solver(), call, len(to), *scatter, slopes]


def _solver() -> int:
    def source() -> str:
        from bayeswf.engine.statement_model.integrator import llvm_source

        return llvm_source()

    return jit.load("integrator", "", source).address("solve")
