"""A model's differential equations: their compiled rates and sensitivities, and the times at which they are solved."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import DOUBLE, POINTER, Writer
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.compiler.graph import Node, apply, depending, frontier, in_order, leaf, replaced
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.ode.solver_layout import ROWS, Slot
from bayeswf.models.statements.ode.switches import Switches
from bayeswf.models.statements.program import TIME, Equations
from bayeswf.models.statements.structure.design import Design
from bayeswf.store.cache import digest

TOLERANCE = 1e-6  # relative, for each step
LOG_SCALE_DEPTH = 1e-280  # a state whose logarithm the likelihood takes matters until it underflows
REGROWTH_DEPTH = 1e-50  # one whose equation is not linear may grow back from a trough
_MAGNIFIES = {"log": 0, "sqrt": 0, "^": 0, "/": 1}  # the argument whose error counts for more as it nears 0
_FUNCTION = ir.FunctionType(ir.VoidType(), [DOUBLE, POINTER, POINTER, POINTER])  # time, state, arguments, result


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
        starts = table.series_starts if structure.start is None else np.full(len(ends), float(structure.start))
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
        self._rates = replaced(equations.rates, dict(zip(inputs, self._leaves[len(self.states) :], strict=True)))
        self._switches = Switches(self._rates, self.states)
        self.directions = [k for k, argument in enumerate(self.arguments) if argument.unknown]
        self._depths = self._depths_to_follow(equations)
        self.key = digest(self.directions, self._depths, *(rate.key for rate in self._rates))

    def _depths_to_follow(self, equations: Equations) -> Floats:
        """For each state, the share of its peak down to which the solver holds its relative error."""
        magnified = [node.args[_MAGNIFIES[node.op]] for node in in_order([equations.log_lik]) if node.op in _MAGNIFIES]
        on_log_scale = {node.tag[0] for node in in_order(magnified) if node.op == "value"}
        depths = []
        for name, rate in zip(equations.names, self._rates, strict=True):
            slopes = gradient(rate, self.states)
            is_linear = not depending(slopes, lambda node: node == TIME or node in self.states)
            depths.append(LOG_SCALE_DEPTH if name in on_log_scale else 1.0 if is_linear else REGROWTH_DEPTH)
        return np.array(depths)

    def _source(self) -> str:
        """The functions that `Slot` lists. `augmented` is the rates of the state and of its derivatives."""
        switches, module = self._switches, ir.Module()
        following = [leaf("following", k) for k in range(len(switches.modes))]
        until, highs = leaf("until"), [leaf("high", k) for k in range(len(self.states))]
        jacobian = [gradient(rate, self.states) for rate in switches.rates]
        forcing = [gradient(rate, [self._leaves[k] for k in self.directions]) for rate in switches.rates]
        vector, augmented, delays = [*self.states], [*switches.rates], []
        for d, argument in enumerate(self.directions):
            slopes = [leaf("slope", (d, k)) for k in range(len(self.states))]
            vector += slopes
            delays.append(switches.delay(following, slopes, self._leaves[argument]))
            for row, force in zip(jacobian, forcing, strict=True):
                augmented.append(sum((apply("scaled", s, j) for s, j in zip(slopes, row, strict=True)), force[d]))
        functions = {"rates": switches.rates, "augmented": augmented, "jacobian": [x for row in jacobian for x in row]}
        if switches.modes:
            may_change = [switches.may_change(until, highs)]
            functions |= {"next_modes": switches.next_modes(), "may_change": may_change, "delays": delays}
        for name, roots in functions.items():
            _write(
                Writer(module, name, _FUNCTION),
                roots,
                vector,
                [*self._leaves, *switches.modes, *following, until, *highs],
            )
        return str(module)

    @cached_property
    def _library(self) -> jit.Library:
        return jit.load("equations", self.key, self._source)

    @cached_property
    def _solver(self) -> int:
        name = "switching" if self._switches.modes else "smooth"
        return jit.load("integrator", name, lambda: _solver_source(name)).address("solve")

    def _slots(
        self, grid: Grid, arguments: Floats, states: Floats, slopes: Floats | None, tolerance: float, failures: Ints
    ) -> Slots:
        size, count, modes = len(self.states), len(self.arguments), len(self._switches.modes)
        directions = np.array([] if slopes is None else self.directions, dtype=np.int64)
        address, inputs = self._library.address, np.zeros(count + 2 * modes + 1 + size)
        items: dict[Slot, int | np.ndarray] = {
            Slot.RATES: address("rates" if slopes is None else "augmented"),
            Slot.JACOBIAN: address("jacobian"),
            Slot.NEXT_MODES: address("next_modes") if modes else 0,
            Slot.MAY_CHANGE: address("may_change") if modes else 0,
            Slot.DELAYS: address("delays") if modes else 0,
            Slot.STATE_COUNT: size,
            Slot.ARGUMENT_COUNT: count,
            Slot.MODE_COUNT: modes,
            Slot.DIRECTION_COUNT: len(directions),
            Slot.SERIES_COUNT: len(grid.series),
            Slot.DRAW_COUNT: len(arguments) // (count * len(grid.series)),
            Slot.HAS_EDGES: self._switches.has_edges,
            Slot.TOLERANCE: np.array([tolerance]),
            Slot.DEPTHS: self._depths,
            Slot.DIRECTIONS: directions,
            Slot.BOUNDS: grid.bounds,
            Slot.STARTS: grid.starts,
            Slot.TIMES: grid.times,
            Slot.DOSES: grid.doses,
            Slot.ARGUMENTS: arguments,
            Slot.STATES: states,
            Slot.SLOPES: 0 if slopes is None else slopes,
            Slot.FAILURES: failures,
            Slot.WORK: np.zeros((ROWS, size * (1 + len(directions)))),
            Slot.JACOBIAN_SPACE: np.zeros((size, size)),
            Slot.INVERSE_SPACE: np.zeros((size, 2 * size)),
            Slot.INPUTS: inputs,
            Slot.MODES: inputs[count:],
        }
        return Slots(items[slot] for slot in Slot)

    def solve(self, grid: Grid, arguments: Floats, tolerance: float) -> Floats:
        """States by points by draws, from arguments by series by draws; NaN from where a solve failed."""
        states = np.empty((len(self.states), len(grid.times), arguments.shape[2]))
        if states.size:
            slots = self._slots(grid, arguments.ravel(), states, None, tolerance, np.zeros(1, dtype=np.int64))
            ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self._solver)(slots.address)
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
        return [self._solver, call, len(to), *scatter, slopes]


def _write(out: Writer, roots: Sequence[Node], vector: Sequence[Node], inputs: Sequence[Node]) -> None:
    """A function that reads `vector` from its state and `inputs` from its arguments."""
    time, state, arguments, result = out.function.args
    used, out.values = set(in_order(roots)), {TIME: time}
    for source, leaves in ((state, vector), (arguments, inputs)):
        out.values |= {node: out.read(source, k) for k, node in enumerate(leaves) if node in used}
    for k, value in enumerate(out.compute(roots)):
        out.write(result, k, value)
    out.builder.ret_void()


def _solver_source(name: str) -> str:
    """numba reads its settings once for a process, so it gets one of its own, where the user's do not apply.

    It need not optimise, since `jit` does.
    """
    settings = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    settings |= {"NUMBA_DISABLE_JIT": "0", "NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", "bayeswf.models.statements.ode.integrator", name]
    done = subprocess.run(command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"numba could not compile the ODE solver:\n{done.stderr.decode(errors='replace')}")
    return done.stdout.decode()
