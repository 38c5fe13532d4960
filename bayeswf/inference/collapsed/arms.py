"""Thin arms of the scales' density, which run out from where a proposal ends.

Where the data tell little but the sum of two variances, either scale may shrink while the other is pinned. A proposal
that was fitted to one such arm draws next to no points in the other, so no weight shows that it is missing.
"""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.inference.collapsed.proposal import Proposal
from bayeswf.inference.collapsed.summit import LogDensity, derivatives, root_of

STEPS = np.sinh(0.3 * np.r_[-8:0, 1:9])  # along each axis, in units of the prior: from 0.3 out to 5.5
SHRUNK = 0.6  # by which a coordinate is lowered, to get round the bend between two arms
ACROSS = 0.1, 0.01  # times the steps, to close in on the ridge there
PROBE = 1e-3  # the step of a difference
SNUG = 3  # times the mean weight. If none is larger, the proposal ends where the density does, and no arm is looked for
EDGES = 4  # the heaviest points, from which arms are looked for
LOWEST = 0.002  # the share of the mass whose density is too low for an arm to matter
ARM_SHARE = 0.1  # of a proposal, for the components that are added


def missed_arms(
    log_density: LogDensity, proposal: Proposal, points: Floats, log_ratios: Floats, heaviest: float
) -> Proposal | None:
    """Components for places where a point would have had over `heaviest` times the mean weight of these `points`."""
    weights = np.exp(log_ratios - log_ratios.max())
    if not 1 / weights.mean() >= SNUG:
        return None
    heights = log_ratios + proposal.log_density(points)
    floor = float(np.quantile(heights, LOWEST, weights=weights, method="inverted_cdf"))
    bar = log_ratios.max() + np.log(weights.mean() * heaviest)
    edges = points[:, np.argsort(-weights)[:EDGES]].T
    lines = np.vstack([*_lines(edges, STEPS), _along_ridges(log_density, edges[0])])
    return _over_arms(log_density, proposal, lines, floor, bar)


def _lines(starts: Floats, steps: Floats) -> Floats:
    """Starts by axes by steps by coordinates."""
    return np.asarray(starts[:, None, None] + np.eye(starts.shape[1])[:, None] * steps[:, None])


@np.errstate(all="ignore")
def _along_ridges(log_density: LogDensity, edge: Floats) -> Floats:
    """A line along each axis, through where the density is highest once that coordinate is lowered.

    An edge may lie in the bend between two arms, from which every straight line passes beside them.
    """
    size, axes = len(edge), np.arange(len(edge))
    tops = edge - SHRUNK * np.eye(size)
    for width in ACROSS:
        across = _lines(tops, width * STEPS)
        across[axes, axes] = tops[:, None]  # the lowered coordinate is held
        points = across.reshape(size, -1, size)
        heights = np.nan_to_num(log_density(points.reshape(-1, size).T), nan=-np.inf)
        tops = points[axes, heights.reshape(size, -1).argmax(axis=1)]
    return np.asarray(_lines(tops, STEPS)[axes, axes])


@np.errstate(all="ignore")
def _over_arms(log_density: LogDensity, proposal: Proposal, lines: Floats, floor: float, bar: float) -> Proposal | None:
    """Components for what lies on these `lines`, if the proposal is too thin there.

    That is where the log density is above `floor`, and above the proposal's by more than `bar`.
    """
    size = lines.shape[-1]
    points = lines.reshape(-1, size)
    heights = log_density(points.T)
    log_ratios = np.where(heights > floor, heights - proposal.log_density(points.T), -np.inf)
    thinnest = log_ratios.reshape(-1, len(STEPS)).argmax(axis=1) + np.arange(0, len(points), len(STEPS))
    if not len(thin := thinnest[log_ratios[thinnest] > bar]):
        return None
    roots, _ = root_of(derivatives(log_density, points[thin], heights[thin], np.full((len(thin), size), PROBE))[1])
    return Proposal(np.full(len(thin), 1 / len(thin)), points[thin], roots)
