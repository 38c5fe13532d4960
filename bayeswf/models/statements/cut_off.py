"""Priors whose range ends before the values that the data want, as `sigma ~ uniform(0, 10)` does for errors of 40.

A flat prior moves no mean when it is raised to a power, so only a look beyond its edge shows the conflict. An edge
that the model needs, such as 0 for a scale, is never at fault: beyond it the density is undefined.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.stats.walls import presses

GAIN = 6  # in log density beyond the edge: a normal likelihood whose top is 3.5 SDs out
STEP = 2 * GAIN  # in mean distances of the draws from the edge, which is where that top would be
DRAWS = 50  # probed at the edge; each costs the whole density, and a wall shows in a few


def cut_off(sample: StatementDraws) -> dict[str, int]:
    """As `Posterior.cut_off`."""
    parameters = {name: each for name, each in sample.design.structure.parameters.items() if not each.law.discrete}
    scalars, found = [name for name, parameter in parameters.items() if not parameter.index], {}
    for name in scalars:
        for side, edge in _fixed_edges(sample, name):
            if not presses(gaps := np.abs(sample.known[name].values - edge)):
                continue
            # The draws already lie one mean distance, and so one unit of log density, short of the edge.
            move = side * (STEP + 1) * gaps.mean()
            # Effects must follow a scale that multiplies them, but the noise in very many would hide any gain.
            if any(_gain(sample, name, move, moved) > GAIN + 1 for moved in {tuple(scalars), tuple(parameters)}):
                found[name] = side
    return found


def _fixed_edges(sample: StatementDraws, name: str) -> Iterator[tuple[int, float]]:
    """The side and place of each end of a top-level prior that reads neither data nor parameters."""
    structure = sample.design.structure
    parameter = structure.parameters[name]
    low, high = parameter.law.support()
    for side, edge in ((-1, parameter.law.lower or low), (1, parameter.law.upper or high)):
        if parameter.top_level and edge and not structure.facts(edge).unknowns and not structure.facts(edge).read:
            yield side, float(sample.design.column(edge, sample.rows[:1])[0])


@np.errstate(all="ignore")
def _gain(sample: StatementDraws, name: str, move: float, moved: Sequence[str]) -> float:
    """The median rise in the rest of the log density when a scalar moves, and `moved` follow their regression on it."""
    centred = sample.known[name].values[0] - sample.known[name].values.mean()
    discrete = sample.design.structure.discrete  # their prior is part of the likelihood that sums them out
    levels, picks = {}, evenly_spaced(sample.size, DRAWS)
    for other in moved:
        known = sample.known[other]
        slopes = known.values @ centred / (centred @ centred)
        levels[other] = replace(known, values=known.values[:, picks] + move * slopes[:, None])

    def log_density(few: StatementDraws) -> Floats:
        priors = (density for other, density in few.log_prior().items() if other not in (name, *discrete))
        return sum(priors, summed_log_lik(POINTWISE.of(few), few.rows))

    gains = log_density(sample.select(picks).with_levels(levels)) - log_density(sample.select(picks))
    return float(np.median(np.where(np.isfinite(gains), gains, -np.inf)))
