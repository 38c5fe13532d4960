"""The ODE solver: adaptive steps that are explicit until a series proves stiff, and that stop wherever a mode changes.

The solved vector is the state followed by its derivative in each direction. Only the state steers the step, so a solve
without derivatives gives the same states. `modes` is None for equations that have none, and numba then leaves out the
code that serves them. Run as a program, this module prints the solver as LLVM IR.
"""

import sys

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.ode.crossings import ROUNDING, cross, first_change, reset_modes, span
from bayeswf.models.statements.ode.native import call, compiled, doubles, llvm_source, longs
from bayeswf.models.statements.ode.solver_layout import (
    DEPTH,
    ESTIMATE,
    FIRST,
    LAST,
    NEXT,
    PEAK,
    ROWS,
    SLOT_COUNT,
    STATE,
    UNIT,
    Slot,
)
from bayeswf.models.statements.ode.steps import explicit, implicit

type Progress = tuple[float, int, int, float]  # the next step's length, the steps taken, their limit, the stiff count

MAX_STEPS, STEPS_PER_POINT = 20_000, 20  # for each series; a solve that needs more is at a wild draw, and fails
FIRST_STEPS = 100  # the first step that is tried is one of this many over the whole series
# The usual control of the step (Hairer, Nørsett and Wanner, section II.4): its error goes as its length to the power
# ERROR_ORDER, it aims a little short, it shrinks at most so far, and it stretches a little to avoid a tiny last one.
ERROR_ORDER, SAFETY, LEAST_SHRINK, LAST_STRETCH = 5, 0.9, 0.1, 1.01
FORGIVEN = 0.5  # taken off the count of stiff steps by each that is not
BLURS, EDGE_BLURS = 8, 100  # in roundings of the time: a change this near a step's end is at it; an edge's last step
STIFF_STEPS = 15  # that stability seems to limit, or that come after a quarter of all steps are spent
GROWTH, EDGE_GROWTH = 10.0, 3.0  # from one step to the next; less where steps must follow a root to or from its edge

# A state's error is relative to its size, plus these shares of its peak and of its unit. A state that starts at 0
# borrows the largest state for a unit. If that proves to be `MISFIT` times its own peak, the series is solved again.
PEAK_SHARE, UNIT_SHARE, MISFIT = 1e-4, 1e-12, 1e8
# Such a state may be mere rounding noise, which no step resolves. So the first answer stands if the second would need
# more steps than this many, plus this multiple of the first's.
RETRY_STEPS, RETRY_MULTIPLE = 2000, 10
SMALLEST = 1e-290  # anything less has all but underflowed
# A state that leaves 0, or reaches it, has the same relative error at any length of step. So a step of less than this
# share of the time between two points is held to the looser tolerance, and it adds next to nothing.
BRIEF, BRIEF_TOLERANCE = 1e-9, 0.1


@compiled
def _error(work: Floats, size: int, tolerance: float, brief: bool) -> float:
    """The worst error over its allowance. The shares of peak and unit sink with the deepest state that is followed."""
    largest, depth, worst = 0.0, 1.0, 0.0
    for i in range(size):
        largest = max(largest, max(work[PEAK, i], abs(work[NEXT, i])))
        magnitude = max(abs(work[STATE, i]), abs(work[NEXT, i]))
        if magnitude < depth * work[PEAK, i] and not brief:
            depth = min(depth, max(magnitude / work[PEAK, i], work[DEPTH, i]))
    for i in range(size):
        unit = work[UNIT, i] if work[UNIT, i] else largest
        scale = max(abs(work[STATE, i]), abs(work[NEXT, i])) + depth * (PEAK_SHARE * work[PEAK, i] + UNIT_SHARE * unit)
        emerges = brief and abs(work[NEXT, i]) > abs(work[STATE, i])
        share = abs(work[ESTIMATE, i]) / ((BRIEF_TOLERANCE if emerges else tolerance) * (scale + SMALLEST))
        worst = max(worst, share) if np.isfinite(share) and np.isfinite(scale) else np.inf
    return worst


@compiled
def _advance(
    slots: Ints, t: float, end: float, progress: Progress, work: Floats, inputs: Floats, modes: int | None
) -> Progress:
    """Step to `end`."""
    h, taken, limit, stiff = progress
    rates, size, tolerance = slots[Slot.RATES], slots[Slot.STATE_COUNT], doubles(slots[Slot.TOLERANCE], (1,))[0]
    jacobian = doubles(slots[Slot.JACOBIAN_SPACE], (size, size))
    inverse = doubles(slots[Slot.INVERSE_SPACE], (size, 2 * size))
    stop, brief = end, BRIEF * (end - t)
    growth = EDGE_GROWTH if slots[Slot.HAS_EDGES] else GROWTH
    while t < end and taken <= limit:
        if slots[Slot.HAS_EDGES] and stop < end:
            h = min(h, max((stop - t) * (1 - 1 / EDGE_GROWTH), EDGE_BLURS * ROUNDING * max(abs(stop), end - t)))
        last = t + LAST_STRETCH * h >= stop
        is_stiff, eigenvalue = stiff >= STIFF_STEPS, 0.0
        step, reached = (stop - t, stop) if last else (h, t + h)
        if is_stiff:
            call(slots[Slot.JACOBIAN], t, work[STATE], inputs, jacobian)
            implicit(rates, t, step, work, inputs, jacobian, inverse)
        else:
            eigenvalue = explicit(rates, t, step, work, inputs, size)
        error = _error(work, size, tolerance, step < brief)
        proposed = step * min(growth, max(LEAST_SHRINK, SAFETY * np.exp(-1 / ERROR_ORDER * np.log(error))))
        h = max(h, proposed) if last and error <= 1 else proposed
        taken = taken + 1 if reached > t else limit + 1  # a step too short to move the time has failed
        if error > 1:
            continue
        if not is_stiff:
            seems_stiff = eigenvalue > 1 or taken > MAX_STEPS // 4
            stiff = stiff + 1 if seems_stiff else max(0.0, stiff - FORGIVEN)
        if modes is not None:
            if is_stiff:
                call(rates, reached, work[NEXT], inputs, work[LAST])
            span(slots, work, inverse, step, is_stiff)
            change = first_change(slots, work, inputs, t, reached)
            blur = BLURS * ROUNDING * max(abs(reached), step)
            if change <= reached:
                if min(change - t, reached - change) > max(tolerance * step, blur):
                    stop = change  # the cubic is accurate only near the step's ends, so take the step again
                    continue
                cross(slots, work, inputs, t, reached, change)
                t, stop = change, end
                if slots[Slot.HAS_EDGES]:
                    h = blur
                continue
        t = reached
        if last:
            stop = end
        for i in range(size):
            work[PEAK, i] = max(work[PEAK, i], abs(work[NEXT, i]))
            if min(work[STATE, i], work[NEXT, i]) < 0 < max(work[STATE, i], work[NEXT, i]):
                work[DEPTH, i] = 1
        for i in range(work.shape[1]):
            work[STATE, i], work[FIRST, i] = work[NEXT, i], work[LAST, i]
    return h, taken, limit, stiff


@compiled
def _integrate(slots: Ints, series: int, draw: int, limit: int, work: Floats, inputs: Floats, modes: int | None) -> int:
    """Returns the steps taken. Past `limit` it has failed, and leaves NaN. A state at a point includes its dose."""
    size, series_count, directions = slots[Slot.STATE_COUNT], slots[Slot.SERIES_COUNT], slots[Slot.DIRECTION_COUNT]
    bounds = longs(slots[Slot.BOUNDS], (series_count + 1,))
    first, end, points = bounds[series], bounds[series + 1], bounds[series_count]
    times, doses = doubles(slots[Slot.TIMES], (points,)), doubles(slots[Slot.DOSES], (points, size))
    states = doubles(slots[Slot.STATES], (size, points, slots[Slot.DRAW_COUNT]))
    slopes = doubles(slots[Slot.SLOPES], (points, directions * size))
    for i in range(size):
        work[STATE, i], work[PEAK, i] = inputs[i], abs(inputs[i])
        work[DEPTH, i] = doubles(slots[Slot.DEPTHS], (size,))[i]
        for d in range(directions):
            work[STATE, (d + 1) * size + i] = longs(slots[Slot.DIRECTIONS], (directions,))[d] == i
    t = doubles(slots[Slot.STARTS], (series_count,))[series]
    progress = (times[end - 1] - t) / FIRST_STEPS, 0, limit, 0.0
    is_placed = True  # the state did not get where it is by its rates
    for point in range(first, end):
        if is_placed:
            if modes is not None:
                reset_modes(slots, work, inputs, t)
            call(slots[Slot.RATES], t, work[STATE], inputs, work[FIRST])
        progress = _advance(slots, t, times[point], progress, work, inputs, modes)
        t, taken, is_placed = times[point], progress[1], False
        for i in range(size):
            work[STATE, i] += doses[point, i]
            is_placed |= doses[point, i] != 0
            states[i, point, draw] = work[STATE, i] if taken <= limit else np.nan
        for i in range(directions * size):
            slopes[point, i] = work[STATE, size + i]
    return progress[1]


@compiled
def _learn_units(work: Floats, size: int) -> bool:
    """Where a state's unit was far too large for it, put its own peak. Returns whether there was any such."""
    largest, learnt = 0.0, False
    for i in range(size):
        largest = max(largest, work[PEAK, i])
    for i in range(size):
        if SMALLEST < MISFIT * work[PEAK, i] < (work[UNIT, i] if work[UNIT, i] else largest):
            work[UNIT, i], learnt = work[PEAK, i], True
    return learnt


@compiled
def _solve(slots: Ints, modes: int | None) -> None:
    size, count = slots[Slot.STATE_COUNT], slots[Slot.ARGUMENT_COUNT]
    arguments = doubles(slots[Slot.ARGUMENTS], (count, slots[Slot.SERIES_COUNT], slots[Slot.DRAW_COUNT]))
    work = doubles(slots[Slot.WORK], (ROWS, size * (1 + slots[Slot.DIRECTION_COUNT])))
    inputs = doubles(slots[Slot.INPUTS], (count + 2 * slots[Slot.MODE_COUNT] + 1 + size,))
    bounds = longs(slots[Slot.BOUNDS], (arguments.shape[1] + 1,))
    for series in range(arguments.shape[1]):
        most = MAX_STEPS + STEPS_PER_POINT * (bounds[series + 1] - bounds[series])
        for draw in range(arguments.shape[2]):
            for k in range(count):
                inputs[k] = arguments[k, series, draw]
            limit, has_learnt, may_learn = most, False, True
            while True:
                if not has_learnt:
                    for i in range(size):
                        work[UNIT, i] = abs(inputs[i])
                taken = _integrate(slots, series, draw, limit, work, inputs, modes)
                if taken <= limit and may_learn and _learn_units(work, size):
                    limit, has_learnt = min(most, RETRY_STEPS + RETRY_MULTIPLE * taken), True
                elif taken > limit and has_learnt:
                    limit, has_learnt, may_learn = most, False, False
                else:
                    longs(slots[Slot.FAILURES], (1,))[0] += taken > limit
                    break


def _solve_smooth(address: int) -> int:
    _solve(longs(address, (SLOT_COUNT,)), None)
    return 0


def _solve_switching(address: int) -> int:
    slots = longs(address, (SLOT_COUNT,))
    _solve(slots, slots[Slot.MODE_COUNT])
    return 0


if __name__ == "__main__":
    sys.stdout.write(llvm_source({"smooth": _solve_smooth, "switching": _solve_switching}[sys.argv[1]]))
