"""Sensitivity to raising the prior or the likelihood to a power (Kallioinen, Paananen, Bürkner and Vehtari 2023)."""

import math

import numpy as np

from bayeswf.core.arrays import Floats, blocks
from bayeswf.stats import psis

POWERS = (0.99, 1.01)  # the paper's: near enough to 1 for a derivative, and for stable weights
THRESHOLD = 0.05  # the paper's: about a move of 0.3 SD in a normal posterior's mean for a doubled power


def made_finite(log_prior: Floats) -> Floats:
    """One parameter's log prior by draw, with the most extreme finite value in place of any that is not finite.

    A prior that piles up at a bound, as dirichlet(0.2) does, has draws that round onto it. There the density is
    infinite or 0/0, and one such draw would leave every weight undefined.
    """
    finite = log_prior[np.isfinite(log_prior)]
    if not finite.size:
        return log_prior
    return np.nan_to_num(log_prior, nan=finite.max(), posinf=finite.max(), neginf=finite.min())


def scaled_weights(log_density: Floats, power: float) -> tuple[Floats, float]:
    """Normalised weights of the draws with this part of the density raised to `power`, and their Pareto k."""
    log_weights, k = psis.smooth((power - 1) * log_density[None])
    return np.exp(log_weights[0]), float(k[0])


@np.errstate(all="ignore")
def sensitivity(x: Floats, log_density: Floats) -> Floats:
    """For each quantity (`x` is quantities by draws), how far its posterior moves for each doubling of the power.

    The distance is the cumulative Jensen-Shannon one, from 0 to 1. A quantity that never changes gives NaN.
    """
    weights = {power: scaled_weights(log_density, power)[0] for power in POWERS}
    found = np.zeros(len(x))
    for block in blocks(len(x), 4 * x.shape[1]):
        order = np.argsort(x[block], axis=1)
        gaps = np.diff(np.take_along_axis(x[block], order, axis=1), axis=1)
        for power, weight in weights.items():
            rising, falling = _distance(gaps, weight[order]), _distance(gaps[:, ::-1], weight[order[:, ::-1]])
            found[block] += np.maximum(rising, falling) / abs(math.log2(power)) / len(POWERS)
    return found


def _distance(gaps: Floats, weights: Floats) -> Floats:
    """Between the ECDF of ordered draws with these gaps and their weighted ECDF."""
    plain, weighted = np.arange(1, weights.shape[1]) / weights.shape[1], np.cumsum(weights, axis=1)[:, :-1]
    middle = (plain + weighted) / 2
    divergence = plain * np.log2(plain / middle) + np.where(weighted > 0, weighted * np.log2(weighted / middle), 0)
    return np.sqrt(np.maximum(np.vecdot(gaps, divergence), 0) / np.vecdot(gaps, 2 * middle))
