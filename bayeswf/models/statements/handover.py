"""Other modes of a multilevel model, in which a gap between its priors and the data is taken up elsewhere.

A coefficient whose prior is far from the data leaves the rest to one of the effects that are added to it, whose scale
grows to suit. Each such effect makes a mode. Chains stay in the one that they meet first, and a climb from the prior
seldom finds another. But the gap can be handed from one parameter to the next without changing the fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from bayeswf.compiler.graph import Node, in_order
from bayeswf.core.arrays import Bools, Floats, Ints, thinned
from bayeswf.inference.collapsed.summit import climb
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.values import Levels

FAR = 4  # SDs by which a parameter must miss the middle of its prior, for it to hold a gap
TRIED_ROWS = 200  # on which a handover must leave the likelihood as it was...
UNCHANGED = 1e-3  # ...to within this, in each row's log density

type Shifts = Mapping[str, float]


@np.errstate(all="ignore")
def handovers(coordinates: Coordinates, point: Floats) -> list[Floats]:
    """This point, with a gap handed over in each way that there is. Most points have no gap."""
    layout = coordinates.layout
    if layout.design.structure.discrete:
        return []
    priors, read = layout.model.program.priors, _parameters_in(layout.model.program.log_lik) - set(layout.fields)
    free = [name for name, prior in priors.items() if name in read and prior.value is prior.unbounded]
    names = [name for name in free if len(layout.levels[name])]
    effects = [name for name in names if priors[name].adaptive and len(layout.levels[name]) > 1]
    if not effects:
        return []
    sample = coordinates.unfold(point[:, None])
    trials = [
        {giver: -gap, taker: gap}
        for giver in names
        if (gap := _gap(sample, giver, layout.levels[giver], giver in effects))
        for taker in (names if giver in effects else effects)
        if taker != giver
    ]
    kept = compress(trials, _leave_the_fit(sample, trials)) if trials else ()
    found = [_settled(coordinates, point[:, None], shifts) for shifts in kept]
    return [each for each in found if np.isfinite(each).all()]


def _gap(sample: StatementDraws, name: str, rows: Ints, is_effect: bool) -> float:
    """How far the parameter's levels lie from the middle of their prior in this one draw; 0 unless that is far.

    An effect's scale has grown to suit, so it is judged by the likelihood ratio of a prior at its levels' own mean.
    """
    prior = sample.model.program.priors[name]
    location, scale = sample.compute([prior.location, prior.scale], rows)
    misses = sample.known[name].values - location
    gap = misses.mean()
    surprise = len(misses) * np.log1p(gap**2 / misses.var()) if is_effect else (gap / scale.mean()) ** 2
    return float(gap) if surprise > FAR**2 else 0


def _leave_the_fit(sample: StatementDraws, trials: Sequence[Shifts]) -> Bools:
    """Whether each trial leaves the likelihood of this one draw as it was. They are all worked out in one pass."""
    log_lik, rows = sample.model.program.log_lik, thinned(sample.rows, TRIED_ROWS)
    leaves = [node for node in in_order([log_lik]) if node.op == "value"]
    before, *values = sample.compute([log_lik, *leaves], rows)
    ones = {name: 1.0 for shifts in trials for name in shifts}
    raised = sample.with_levels(_shifted(sample, ones)).compute(leaves, rows)  # a baseline level stays at 0
    shifted = {
        leaf: value + (higher - value) * [shifts.get(leaf.tag[0], 0) for shifts in trials]
        for leaf, value, higher in zip(leaves, values, raised, strict=True)
    }
    return np.abs(sample.compute([log_lik], rows, shifted)[0] - before).max(axis=0) < UNCHANGED


def _shifted(sample: StatementDraws, shifts: Shifts) -> dict[str, Levels]:
    return {name: replace(sample.known[name], values=sample.known[name].values + by) for name, by in shifts.items()}


def _parameters_in(*roots: Node) -> set[str]:
    return {node.tag[0] for node in in_order(roots) if node.op == "value"}


def _settled(coordinates: Coordinates, draw: Floats, shifts: Shifts) -> Floats:
    """The point with these shifts, and with the scalars that only their priors read at their likeliest."""
    layout, before = coordinates.layout, coordinates.unfold(draw)
    shifted = _shifted(before, shifts)
    program, index_of = layout.model.program, layout.design.structure.index_of
    parents = _parameters_in(*(program.priors[name].log_prior for name in shifted)) - _parameters_in(program.log_lik)
    scales = [name for name in layout.priors if name in parents and not index_of(name) and name not in shifted]
    places = [layout.spans[name].start for name in scales]

    def at(points: Floats) -> tuple[StatementDraws, Floats]:
        count, known = points.shape[1], dict[str, Levels]()
        sample, position = replace(before, size=count, known=known), draw.repeat(count, axis=1)
        position[places] = points
        for name, own in {**before.known, **shifted}.items():
            known[name] = replace(own, values=own.values.repeat(count, axis=1))
        for name in scales:
            known[name] = coordinates.levels(name, sample, position)
        return sample, position

    def log_prior(points: Floats) -> Floats:
        total = np.sum(list(at(points)[0].log_prior().values()), axis=0)
        return np.where(np.isfinite(total), total, -np.inf)

    summit = climb(log_prior, draw[places]) if scales else None
    after, position = at(summit.point[:, None] if summit else draw[places])
    unbounded = coordinates.unbounded(before, draw) | {name: own.values for name, own in shifted.items()}
    unbounded |= {name: values for name, values in coordinates.unbounded(after, position).items() if name in scales}
    return coordinates.position_of(after, unbounded)[:, 0]
