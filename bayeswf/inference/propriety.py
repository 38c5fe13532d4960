"""Signs that a posterior is improper, though its draws have settled: they stay near a peak, with the mass beyond."""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.inference.convergence import MOST_NAMED
from bayeswf.inference.density import Density
from bayeswf.inference.tails import heavy_tails

IMPROPER = "the posterior seems improper"
MOST_FOLLOWED = 200  # coordinates, up to which each is followed outwards
DISTANCES = 4.0 ** np.arange(1, 100)  # from a draw, in posterior SDs
DEEP = 100.0  # a fall in log density after which a direction is given up, before it asks a solver for absurd values
LEVEL = 1e-6  # a smaller fall is rounding
EXTREME = 1e30  # or its inverse. A value that stays within them has met a wall, or goes round as an angle does
ENDLESS_SHAPE = 5  # from this Pareto k on, each tripling of the distance adds at least four fifths as much as the last


@np.errstate(all="ignore")
def level_fault(density: Density, position: Floats) -> str | None:
    """A fault if the density stops falling along some coordinate, however far that goes."""
    if density.is_regression or density.size > MOST_FOLLOWED:
        return None
    entry, draw, sd = density.entry(), position[:, :1], np.diag(position.std(axis=1))
    directions, top = np.hstack([sd, -sd]), entry.evaluate(draw, gradients=False)[0]
    followed, heights = np.arange(2 * density.size), np.repeat(top, 2 * density.size)
    level_until = np.zeros(len(followed))  # 0 where the last step that had a density went down
    for distance in DISTANCES:
        logp = entry.evaluate(draw + distance * directions[:, followed], gradients=False)[0]
        defined = np.isfinite(logp)
        level_until[followed[defined]] = np.where(logp > heights[followed] - LEVEL, distance, 0)[defined]
        heights[followed] = logp
        followed = followed[logp > top - DEEP]
        if not len(followed):
            break
    if not level_until.any():
        return None
    ends = draw + (level_until * directions)[:, level_until > 0]
    names = []
    for name, values in density.values(np.hstack([draw, ends])).items():
        extreme = (np.abs(values) > EXTREME) | (np.abs(values) < 1 / EXTREME)
        if extreme[1:].any() and not extreme[0]:
            names.append(name)
    return f"{IMPROPER}: its density stops falling along {listing(names, MOST_NAMED)}" if names else None


def tail_fault(density: Density, position: Floats) -> str | None:
    """A fault if a tail keeps its mass by widening as it falls. Particles stop part of the way, and seem settled."""
    shapes = heavy_tails(density, position, density.values(position))
    names = [name for name, shape in shapes.items() if shape > ENDLESS_SHAPE]
    return f"{IMPROPER}: the tail of {listing(names, MOST_NAMED)} has no end in sight" if names else None
