"""Local optimisations of a density, from many starts."""

import threading
from dataclasses import replace

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.lbfgs import climber
from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.records import record
from bayeswf.inference.geometry import precondition
from bayeswf.inference.sparsity import Sparsity
from bayeswf.inference.threads import Stopped

STEEP = 30.0  # a slope that is left at a top only if that is 500 times narrower than the unit of the coordinates


@record
class Climbs:
    """Where each climb ended, as coordinates by climbs, and the log density there."""

    position: Floats
    logp: Floats
    arrived: Bools  # false where the steps ran out first
    smooth: Bools  # it arrived at a rounded top, and did not stall at a kink, at a wall or in a funnel
    gradients: int  # the cost of them all


def climb(entry: Entry, starts: Floats, steps: int, stop: threading.Event) -> Climbs:
    """Go uphill from each column of `starts`. A first step has a length of at most 1, so as to find the nearest top."""
    one_climb, ends = climber(entry, steps), []
    for start in starts.T:
        if stop.is_set():
            raise Stopped
        ends.append(one_climb(start))
    position, logp, steepness, arrived, gradients = map(np.array, zip(*ends, strict=True))
    return Climbs(position.T, logp, arrived, arrived & (steepness < STEEP**2), int(gradients.sum()))


def climb_holding(entry: Entry, sparsity: Sparsity, point: Floats, coordinate: int, steps: int) -> Climbs:
    """One climb from `point`, in which this coordinate stays as it is."""
    held = precondition(entry, sparsity, point[:, None]).holding(coordinate)
    end = climb(held.wrap(entry), np.zeros((len(point), 1)), steps, threading.Event())
    return replace(end, position=held.apply(end.position))
