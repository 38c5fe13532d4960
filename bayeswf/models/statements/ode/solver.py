"""The ODE solver as a block: its arguments are those of the equations, and its outputs are the states."""

import ctypes
import os
import subprocess
import sys

import numpy as np

from bayeswf.compiler import jit
from bayeswf.compiler.entry import Filling, Slots, offsets
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.blocks import Memory, Routine
from bayeswf.models.statements.ode.schedule import Schedule
from bayeswf.models.statements.ode.solver_layout import ROWS, AdjointSlot, Slot
from bayeswf.models.statements.ode.system import System
from bayeswf.models.statements.structure.design import Design
from bayeswf.store.cache import digest


@record(eq=False)
class Solver:
    system: System
    tolerance_name: str = "ODE tolerance"

    @property
    def arguments(self) -> list[Node]:
        return self.system.arguments

    @property
    def output_count(self) -> int:
        return len(self.system.states)

    def batch(self, design: Design, rows: Ints) -> "_Solves":
        return _Solves(self.system, Schedule.of(design, rows))


@record(eq=False)
class _Solves:
    """One solve for each series of a schedule."""

    system: System
    schedule: Schedule

    @property
    def case_rows(self) -> Ints:
        return self.schedule.series_rows

    @property
    def point_count(self) -> int:
        return len(self.schedule.times)

    @property
    def key(self) -> str:
        schedule = self.schedule
        return digest(self.system.key, schedule.bounds, schedule.starts, schedule.times, schedule.doses)

    def points(self, rows: Ints) -> Ints:
        return self.schedule.points(rows)

    def compute(self, arguments: Floats, tolerance: float) -> Floats:
        """The states are NaN from where a solve failed."""
        states = np.empty((len(self.system.states), self.point_count, arguments.shape[2]))
        if states.size:
            slots = self._slots(arguments.ravel(), states, None, tolerance, np.zeros(1, dtype=np.int64))
            ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self._integrator)(slots.address)
        return states

    def routines(self, memory: Memory, tolerance: float) -> tuple[Routine, Routine]:
        """The solve gives each state's slope by each unknown argument too, so the adjoint is a sparse product."""
        series_count, directions = len(self.case_rows), np.array(self.system.directions, dtype=np.int64)
        point, direction, state = np.indices((self.point_count, len(directions), len(self.system.states))).reshape(
            3, -1
        )
        series = np.repeat(np.arange(series_count), np.diff(self.schedule.bounds))[point]
        slopes = np.zeros(len(point))
        solve = self._slots(memory.arguments, memory.outputs, slopes, tolerance, memory.failures)
        product = Slots.named(
            {
                AdjointSlot.STATE_ADJOINTS: memory.output_adjoints,
                AdjointSlot.ARGUMENT_ADJOINTS: memory.argument_adjoints,
                AdjointSlot.COUNT: len(slopes),
                AdjointSlot.ARGUMENTS: offsets(directions[direction] * series_count + series, len(memory.arguments)),
                AdjointSlot.STATES: offsets(state * self.point_count + point, len(memory.outputs)),
                AdjointSlot.SLOPES: slopes,
            }
        )
        return Routine(self._integrator, solve), Routine(self.system.address("adjoint"), product)

    @property
    def _integrator(self) -> int:
        name = "switching" if self.system.switches.modes else "smooth"
        return jit.load("integrator", name, lambda: _integrator_source(name)).address("solve")

    def _slots(
        self, arguments: Floats, states: Floats, slopes: Floats | None, tolerance: float, failures: Ints
    ) -> Slots:
        system, schedule = self.system, self.schedule
        size, count, modes = len(system.states), len(system.arguments), len(system.switches.modes)
        directions = np.array([] if slopes is None else system.directions, dtype=np.int64)
        inputs = np.zeros(count + 2 * modes + 1 + size)
        items: dict[int, Filling] = {
            Slot.RATES: system.address("rates" if slopes is None else "augmented"),
            Slot.JACOBIAN: system.address("jacobian"),
            Slot.NEXT_MODES: system.address("next_modes") if modes else 0,
            Slot.MAY_CHANGE: system.address("may_change") if modes else 0,
            Slot.DELAYS: system.address("delays") if modes else 0,
            Slot.STATE_COUNT: size,
            Slot.ARGUMENT_COUNT: count,
            Slot.MODE_COUNT: modes,
            Slot.DIRECTION_COUNT: len(directions),
            Slot.SERIES_COUNT: len(self.case_rows),
            Slot.DRAW_COUNT: len(arguments) // (count * len(self.case_rows)),
            Slot.HAS_EDGES: system.switches.has_edges,
            Slot.TOLERANCE: np.array([tolerance]),
            Slot.DEPTHS: system.depths,
            Slot.DIRECTIONS: directions,
            Slot.BOUNDS: schedule.bounds,
            Slot.STARTS: schedule.starts,
            Slot.TIMES: schedule.times,
            Slot.DOSES: schedule.doses,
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
        return Slots.named(items)


def _integrator_source(name: str) -> str:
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
