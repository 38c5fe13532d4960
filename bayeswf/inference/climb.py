"""Many local optimisations at once, by L-BFGS with backtracking (Nocedal and Wright 2006, chapters 3 and 7).

All climbs take their steps together, so a step is one call of the density however many there are.
"""

import threading
from dataclasses import dataclass, replace

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats
from bayeswf.inference.geometry import precondition
from bayeswf.inference.sparsity import Sparsity
from bayeswf.inference.threads import Stopped

MEMORY = 5  # the steps from which curvature is estimated
SMALL_GAIN = 1e-3  # in log density: what is left to gain 0.05 SDs from the top of a normal density
STEEP = 30.0  # a slope that is left at a top only if that is 500 times narrower than the unit of the coordinates
SUFFICIENT_GAIN = 1e-4  # of what the slope promised: Armijo's condition, with the book's constant
PATIENCE = 3  # a climb ends after this many steps in a row that promise less, at a smooth top or at a kink


@dataclass(frozen=True)
class Climbs:
    """Where each climb ended, as coordinates by climbs, and the log density there."""

    position: Floats
    logp: Floats
    arrived: Bools  # false where the steps ran out first
    smooth: Bools  # it arrived at a rounded top, and did not stall at a kink, at a wall or in a funnel
    gradients: int  # the cost of them all


@np.errstate(all="ignore")
def climb(entry: Entry, starts: Floats, steps: int, stop: threading.Event) -> Climbs:
    """Go uphill from each column of `starts`. A first step has a length of at most 1, so as to find the nearest top."""
    position, count = starts.T.copy(), starts.shape[1]
    logp, gradient = _evaluate(entry, position)
    active = np.arange(count)
    memory = np.zeros((MEMORY, 2, *position.shape))  # the active climbs' moves and falls of gradient, newest first
    scale = 1 / np.maximum(np.linalg.norm(gradient, axis=1), 1)  # the inverse curvature, where memory has none
    length, idle, gradients = np.ones(count), np.zeros(count, dtype=np.int64), count
    for _ in range(steps):
        if stop.is_set():
            raise Stopped
        goes_on = (np.isfinite(logp) & (idle < PATIENCE))[active]
        if not goes_on.all():
            active, memory = active[goes_on], memory.compress(goes_on, axis=2)
        if not len(active):
            break
        slope = gradient[active]
        move = length[active, None] * _direction(slope, memory[:, 0], memory[:, 1], scale[active])
        promised = np.vecdot(move, slope)
        new_logp, new_slope = _evaluate(entry, position[active] + move)
        gained, turn = new_logp - logp[active], slope - new_slope
        gradients += len(active)
        idle[active] = np.where(promised > 2 * SMALL_GAIN, 0, idle[active] + 1)

        better = gained > SUFFICIENT_GAIN * np.abs(promised)
        top_of_parabola = promised / (2 * (promised - gained))
        shrinkage = np.fmin(np.fmax(top_of_parabola, 0.1), 0.5)  # the usual safeguards, which also absorb a NaN
        length[active] = np.where(better, 1, length[active] * shrinkage)
        moved = active[better]
        position[moved] += move[better]
        logp[moved], gradient[moved] = new_logp[better], new_slope[better]

        bend = np.vecdot(move, turn)
        concave = better & (bend > 0)
        scale[active[concave]] = (bend / np.vecdot(turn, turn))[concave]
        unchanged = memory[:, :, ~concave]
        memory = np.concatenate([np.array([[move, turn]]) / np.sqrt(bend[:, None]), memory[:-1]])
        memory[:, :, ~concave] = unchanged
        convex = better & ~concave  # the slope grows, so forget the curvature and take a longer step
        if convex.any():
            memory[:, :, convex] = 0
            scale[active[convex]] = 3 * np.sqrt(np.vecdot(move, move) / np.vecdot(new_slope, new_slope))[convex]
    arrived = idle >= PATIENCE
    return Climbs(position.T, logp, arrived, arrived & (np.vecdot(gradient, gradient) < STEEP**2), gradients)


def climb_holding(entry: Entry, sparsity: Sparsity, point: Floats, coordinate: int, steps: int) -> Climbs:
    """One climb from `point`, in which this coordinate stays as it is."""
    held = precondition(entry, sparsity, point[:, None]).holding(coordinate)
    end = climb(held.wrap(entry), np.zeros((len(point), 1)), steps, threading.Event())
    return replace(end, position=held.apply(end.position))


def _evaluate(entry: Entry, position: Floats) -> tuple[Floats, Floats]:
    logp, gradient = entry.evaluate(position.T)
    return np.where(np.isfinite(gradient).all(axis=0), logp, -np.inf), gradient.T


def _direction(slope: Floats, moves: Floats, turns: Floats, scale: Floats) -> Floats:
    """The two-loop recursion. Each move and its turn are scaled so that their product is 1, or are both 0."""
    direction, weights = slope.copy(), []
    for move, turn in zip(moves, turns, strict=True):
        weights.append(np.vecdot(move, direction))
        direction -= weights[-1][:, None] * turn
    direction *= scale[:, None]
    for move, turn, weight in zip(moves[::-1], turns[::-1], weights[::-1], strict=True):
        direction += (weight - np.vecdot(turn, direction))[:, None] * move
    return direction
