"""Walls: edges of a posterior's support that single units put there, as the largest value does for `uniform(0, top)`.

Without such a unit the posterior reaches where no draw of the full fit lies. Importance sampling then overstates the
unit's score by minus the log of the mass that it does cover, and the Pareto k shows nothing.
"""

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, evenly_spaced

STRETCH = 1.5  # a wall matters if draws would cross it when moved this many times as far from their mean
SPACED_PROBES = 128  # over a quarter of these cross a wall against which the posterior is piled
EXTREME_COORDINATES = 32  # only the farthest draws come near a wall at which the density fades to 0


def probes(position: Floats) -> Floats:
    """Points a little outside the draws, coordinates by probes, from `position` of coordinates by draws."""
    leading = position[:EXTREME_COORDINATES]
    spaced = evenly_spaced(position.shape[1], SPACED_PROBES)
    chosen = np.unique(np.concatenate([spaced, leading.argmin(axis=1), leading.argmax(axis=1)]))
    centre = position.mean(axis=1, keepdims=True)
    return centre + STRETCH * (position[:, chosen] - centre)


def presses(gaps: Floats) -> bool:
    """Whether any quantity comes near its bound. `gaps` are the distances from it, quantities by draws."""
    typical = np.median(gaps, axis=1)
    return bool((STRETCH * (typical - gaps.min(axis=1)) > typical).any())


def nearest(impossible: Bools) -> Ints:
    """The units whose walls are not hidden behind another unit's, from units by probes.

    One unit hides another if it is impossible at every probe at which the other is. Equal units hide each other.
    """
    walled = np.flatnonzero(impossible.any(axis=1))
    patterns, first, copies = np.unique(impossible[walled], axis=0, return_index=True, return_counts=True)
    kept: list[int] = []
    for at in np.argsort(-patterns.sum(axis=1)).tolist():
        if not (patterns[kept] >= patterns[at]).all(axis=1).any():
            kept.append(at)
    return np.sort(walled[first[kept][copies[kept] == 1]])
