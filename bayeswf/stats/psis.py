"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), for many units at once."""

import math

import numpy as np

from bayeswf.arrays import Floats, Ints

SHORTEST_TAIL = 5
FLAT = 0.01
"""Log ratios that span less than this reweight nothing, whatever the shape of their tail."""


def threshold(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 10)), 0.7)


def smooth(log_ratios: Floats, r_eff: Floats | float = 1) -> tuple[Floats, Floats]:
    """Normalised log weights (units by draws) and each unit's Pareto k, from log ratios of units by draws.

    k is infinite where the tail is too short, too tied or too heavy to fit, NaN where a ratio is undefined or
    infinite, and at most 0 where the ratios are flat. The ratios of all such units are left unsmoothed.
    """
    log_weights, k = smooth_tails(log_ratios, r_eff)
    log_weights -= np.log(np.exp(log_weights).sum(axis=-1, keepdims=True))
    return log_weights, k


def pareto_k(log_values: Floats, r_eff: Floats | float = 1) -> Floats:
    """The shape of the right tail of `exp(log_values)` along the last axis. Their mean is unsafe above `threshold`."""
    return smooth_tails(log_values, r_eff)[1]


def smooth_tails(log_ratios: Floats, r_eff: Floats | float = 1) -> tuple[Floats, Floats]:
    """As `smooth`, but the log weights are only shifted so that none exceeds 0."""
    shape, draws = log_ratios.shape[:-1], log_ratios.shape[-1]
    with np.errstate(all="ignore"):
        shifted = np.subtract(log_ratios, log_ratios.max(axis=-1, keepdims=True), order="C", dtype=np.float64)
        shifted = shifted.reshape(-1, draws)
        lengths = np.ceil(np.fmin(0.2 * draws, 3 * np.sqrt(draws / np.broadcast_to(r_eff, shape).ravel())))
        lowest = shifted.min(axis=1)
        k = np.full(len(shifted), np.inf)
        if len(shifted) and lengths.max() >= SHORTEST_TAIL:
            k = _replace_tails(shifted, lengths.astype(np.int64), lowest)
    k = np.where(lowest > -FLAT, np.fmin(k, 0), np.where(np.isnan(lowest), np.nan, k))
    return shifted.reshape(log_ratios.shape), k.reshape(shape)


def _replace_tails(shifted: Floats, lengths: Ints, lowest: Floats) -> Floats:
    """Put the fitted quantiles in place of each unit's `lengths` largest values, and return the shapes."""
    units, longest = np.arange(len(shifted))[:, None], int(lengths.max())
    where = np.argpartition(shifted, -longest - 1, axis=1)[:, -longest - 1 :]
    where = where[units, np.argsort(shifted[units, where], axis=1)[:, ::-1]]
    tail = shifted[units, where]
    cutoff = np.exp(tail[units, lengths[:, None]])
    k, scale = _fit_pareto(np.maximum(np.exp(tail) - cutoff, 0), lengths)

    survival = (np.arange(longest + 1) + 0.5) / lengths[:, None]
    quantiles = cutoff + (scale / k)[:, None] * np.expm1(-k[:, None] * np.log(survival))
    fitted = np.isfinite(k) & (lengths >= SHORTEST_TAIL)
    replaced = (fitted & (lowest <= -FLAT))[:, None] & (survival < 1)
    shifted[units, where] = np.where(replaced, np.minimum(np.log(quantiles), 0), tail)
    return np.where(fitted, k, np.inf)


def _fit_pareto(excess: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Shape and scale of a generalised Pareto distribution (Zhang and Stephens 2009), the shape shrunk towards 0.5.

    Each row of `excess` holds `lengths` values in falling order and then zeros, which add nothing to the sums.
    """
    count, grid_size = lengths[:, None], 30 + np.sqrt(lengths).astype(np.int64)[:, None]
    quartile = np.take_along_axis(excess, count - np.maximum((count + 2) // 4, 1), axis=1)
    steps = np.arange(grid_size.max()) + 0.5
    theta = 1 / excess[:, :1] + (1 - np.sqrt(grid_size / steps)) / (3 * quartile)

    terms = np.einsum("ug,ut->ugt", -theta, excess)
    shapes = np.log1p(terms, out=terms).sum(axis=2) / count
    profile = np.where(steps < grid_size, count * (np.log(-theta / shapes) - shapes - 1), -np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (weights * theta).sum(axis=1) / weights.sum(axis=1)

    k = np.log1p(-best[:, None] * excess).sum(axis=1) / lengths
    return (lengths * k + 5) / (lengths + 10), -k / best
