"""Finding the first time within a step at which a mode changes, and carrying the solution across it.

The states follow a cubic between the step's ends. Interval bounds on each switch show the stretches in which nothing
can change, so a pulse is found even where both its edges lie inside the step. `switches.py` says what modes are.
"""

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.ode.native import call, compiled, doubles
from bayeswf.models.statements.ode.solver_layout import (
    ARRIVING,
    ESTIMATE,
    FIRST,
    FOLLOWING,
    IN_FORCE,
    LAST,
    LEAVING,
    NEXT,
    NO_MODE,
    SPARE,
    STATE,
    Slot,
)

ROUNDING = 1e-15  # times closer than this share of their size are one time
# Bounds can be too loose to clear any stretch, as for the difference of two equal states. So the shortest stretch that
# is examined, as a share of the step, starts at FINEST and grows with each trial to at most COARSEST. It doubles
# whenever it proves too long.
FINEST, COARSENING, COARSEST = 1e-8, 1.007, 1 / 64
LAST_BLURS = 4  # a step is often cut to end just past a change, so bisection first tries this near to its end


@compiled
def span(slots: Ints, work: Floats, inverse: Floats, step: float, stiff: bool) -> None:
    """Set the cubic's end slopes. A stiff state's rates magnify its error, so the step's own inverse damps them."""
    size = slots[Slot.STATE_COUNT]
    for i in range(size):
        work[LEAVING, i], work[ARRIVING, i] = step * work[FIRST, i], step * work[LAST, i]
        if stiff:
            work[LEAVING, i] = work[ARRIVING, i] = work[NEXT, i] - work[STATE, i]
            for j in range(size):
                rise = work[NEXT, j] - work[STATE, j]
                work[LEAVING, i] += inverse[i, size + j] * (step * work[FIRST, j] - rise)
                work[ARRIVING, i] += inverse[i, size + j] * (step * work[LAST, j] - rise)


@compiled
def _cubic(work: Floats, i: int, share: float) -> tuple[float, float]:
    """A state at a share of the step, and its derivative by that share."""
    rise, leaving, arriving = work[NEXT, i] - work[STATE, i], work[LEAVING, i], work[ARRIVING, i]
    second, third = 3 * rise - 2 * leaving - arriving, leaving + arriving - 2 * rise
    value = work[STATE, i] + share * (leaving + share * (second + share * third))
    return value, leaving + share * (2 * second + 3 * share * third)


@compiled
def _changed(slots: Ints, work: Floats, inputs: Floats, t: float, step: float, at: float) -> bool:
    """Whether the modes at a time differ from the step's. Leaves the states at that time in SPARE."""
    for i in range(slots[Slot.STATE_COUNT]):
        work[SPARE, i] = _cubic(work, i, (at - t) / step)[0]
    modes, changed = doubles(slots[Slot.MODES], (2, slots[Slot.MODE_COUNT])), False
    call(slots[Slot.NEXT_MODES], at, work[SPARE], inputs, modes[FOLLOWING])
    for k in range(modes.shape[1]):
        changed |= modes[IN_FORCE, k] != modes[FOLLOWING, k]
    return changed


@compiled
def _may_change(slots: Ints, work: Floats, inputs: Floats, t: float, step: float, early: float, late: float) -> bool:
    """A cubic stays between its Bézier control points, which give the box."""
    corner, reach = slots[Slot.ARGUMENT_COUNT] + 2 * slots[Slot.MODE_COUNT], (late - early) / step / 3
    inputs[corner] = late
    for i in range(slots[Slot.STATE_COUNT]):
        first, leaving = _cubic(work, i, (early - t) / step)
        last, arriving = _cubic(work, i, (late - t) / step)
        second, third = first + reach * leaving, last - reach * arriving
        work[SPARE, i] = min(min(first, second), min(third, last))
        inputs[corner + 1 + i] = max(max(first, second), max(third, last))
    call(slots[Slot.MAY_CHANGE], early, work[SPARE], inputs, work[ESTIMATE])
    return work[ESTIMATE, 0] != 0


@compiled
def first_change(slots: Ints, work: Floats, inputs: Floats, t: float, end: float) -> float:
    """A time just past the first change of a mode in the step from `t` to `end`, or infinity."""
    step = width = end - t
    blur, shortest = ROUNDING * max(max(abs(t), abs(end)), step), FINEST
    early, stop, found = t, end, np.inf
    while early < stop:
        late, least = min(early + width, stop), max(shortest * step, blur)
        if _changed(slots, work, inputs, t, step, late):
            before, middle = early, max(late - LAST_BLURS * blur, early)
            while late - before > blur:
                if _changed(slots, work, inputs, t, step, middle):
                    late = middle
                else:
                    before = middle
                middle = (before + late) / 2
            stop, found = before - least, min(late + blur, end)
        elif not _may_change(slots, work, inputs, t, step, early, late):
            early, width = late, 2 * width
        elif width > least:
            width /= 2
        else:
            early, width, shortest = late, 2 * width, 2 * shortest
        shortest = min(shortest * COARSENING, COARSEST)
    return found


@compiled
def cross(slots: Ints, work: Floats, inputs: Floats, t: float, end: float, at: float) -> None:
    """Move to a change that lies very near one end of the step, and take on its modes.

    Where a change comes later by `delay`, the old rates act for that much longer in place of the new ones.
    """
    size, share = slots[Slot.STATE_COUNT], (at - t) / (end - t)
    _changed(slots, work, inputs, t, end - t, at)
    for i in range(work.shape[1]):
        work[STATE, i] = work[SPARE, i] if i < size else work[STATE, i] + share * (work[NEXT, i] - work[STATE, i])
    delays, modes = work[ESTIMATE], doubles(slots[Slot.MODES], (2, slots[Slot.MODE_COUNT]))
    if slots[Slot.DIRECTION_COUNT]:
        call(slots[Slot.DELAYS], at, work[STATE], inputs, delays)
    call(slots[Slot.RATES], at, work[STATE], inputs, work[LAST])
    for k in range(modes.shape[1]):
        modes[IN_FORCE, k] = modes[FOLLOWING, k]
    call(slots[Slot.RATES], at, work[STATE], inputs, work[FIRST])
    for direction in range(slots[Slot.DIRECTION_COUNT]):
        for i in range(size):
            if work[LAST, i] != work[FIRST, i]:
                work[STATE, (direction + 1) * size + i] += delays[direction] * (work[LAST, i] - work[FIRST, i])
    call(slots[Slot.RATES], at, work[STATE], inputs, work[FIRST])


@compiled
def reset_modes(slots: Ints, work: Floats, inputs: Floats, t: float) -> None:
    """Read the modes off a state that did not get there by its rates: an initial one, or one just dosed."""
    modes = doubles(slots[Slot.MODES], (2, slots[Slot.MODE_COUNT]))
    for k in range(modes.shape[1]):
        modes[IN_FORCE, k] = NO_MODE
    call(slots[Slot.NEXT_MODES], t, work[STATE], inputs, modes[FOLLOWING])
    for k in range(modes.shape[1]):
        modes[IN_FORCE, k] = modes[FOLLOWING, k]
