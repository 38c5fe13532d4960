"""Thin arms of the scales' density, which run out from where a proposal ends.

Where the data tell little but the sum of two variances, either scale may shrink while the other is pinned. A proposal
that was fitted to one such arm draws next to no points in the other, so no weight shows that it is missing.
"""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.inference.collapsed.proposal import Proposal
from bayeswf.inference.collapsed.summit import LogDensity, derivatives, root_of

STEPS = np.sinh(0.3 * np.r_[-8:0, 1:9])  # along each axis, in units of the prior: from 0.3 out to 5.5
PROBE = 1e-3  # the step of a difference


@np.errstate(all="ignore")
def over_arms(log_density: LogDensity, proposal: Proposal, edges: Floats, floor: float, bar: float) -> Proposal | None:
    """Components for what lies along the axes from these `edges`, if the proposal is too thin there.

    That is where the log density is above `floor`, and above the proposal's by more than `bar`.
    """
    size = len(edges)
    points = (edges.T[:, None, None] + np.eye(size)[:, None] * STEPS[:, None]).reshape(-1, size)
    heights = log_density(points.T)
    log_ratios = np.where(heights > floor, heights - proposal.log_density(points.T), -np.inf)
    thinnest = log_ratios.reshape(-1, len(STEPS)).argmax(axis=1) + np.arange(0, len(points), len(STEPS))
    if not len(thin := thinnest[log_ratios[thinnest] > bar]):
        return None
    roots, _ = root_of(derivatives(log_density, points[thin], heights[thin], np.full((len(thin), size), PROBE))[1])
    return Proposal(np.full(len(thin), 1 / len(thin)), points[thin], roots)
