"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), for many units at once."""

import math
from collections.abc import Callable
from functools import reduce
from operator import imul

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints

MAX_PARETO_K = 0.7  # above this no practical number of draws gives a reliable estimate, as the paper shows
SHORTEST_TAIL = 5  # the fewest ratios to which the two parameters of a tail are fitted
FLAT = 0.99  # ratios whose least exceeds this share of the largest reweight nothing, whatever the shape of their tail
PRIOR_K, PRIOR_WEIGHT = 0.5, 10  # the paper's weak prior on k, and the number of ratios that it is worth
FACTORS_IN_A_LOG = 6  # logs are slow, so each is taken of a product of so many factors


def threshold(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 10)), MAX_PARETO_K)


@np.errstate(all="ignore")
def smooth(log_ratios: Floats, r_eff: Floats | float = 1) -> tuple[Floats, Floats]:
    """Normalised log weights (units by draws) and each unit's Pareto k, from log ratios of units by draws.

    k is infinite where the tail is too short, too tied or too heavy to fit, NaN where a ratio is undefined or
    infinite, and at most 0 where the ratios are flat. The ratios of all such units are left unsmoothed.
    """
    shifted = np.subtract(log_ratios, log_ratios.max(axis=-1, keepdims=True), order="C", dtype=np.float64)
    ratios = np.exp(shifted)
    smoothed = ratios.copy()
    k = smooth_in_place(smoothed, r_eff)
    np.log(smoothed, out=shifted, where=smoothed != ratios)
    return shifted - np.log(smoothed.sum(axis=-1, keepdims=True)), k


def pareto_k(log_values: Floats, r_eff: Floats | float = 1) -> Floats:
    """The shape of the right tail of `exp(log_values)` along the last axis. Their mean is unsafe above `threshold`."""
    return smooth(log_values, r_eff)[1]


@np.errstate(all="ignore")
def smooth_in_place(ratios: Floats, r_eff: Floats | float = 1) -> Floats:
    """As `smooth`, on C-ordered ratios that are not logs and whose largest is 1 in each unit. Returns k."""
    shape, draws = ratios.shape[:-1], ratios.shape[-1]
    ratios = ratios.reshape(-1, draws)
    lengths = tail_lengths(draws, np.broadcast_to(r_eff, shape).ravel())
    lowest, k = ratios.min(axis=1), np.full(len(ratios), np.inf)
    if len(ratios) and lengths.max() >= SHORTEST_TAIL:
        k = _replace_tails(ratios, lengths, lowest > FLAT)
    k = np.where(np.isnan(lowest), np.nan, k)
    return np.where(lowest > FLAT, np.fmin(k, 0), k).reshape(shape)


def tail_lengths(draws: int, r_eff: Floats) -> Ints:
    """How many of each unit's largest ratios make up its tail, by the paper's rule."""
    return np.ceil(np.fmin(0.2 * draws, 3 * np.sqrt(draws / r_eff))).astype(np.int64)


def _replace_tails(ratios: Floats, lengths: Ints, flat: Bools) -> Floats:
    """Put the fitted quantiles in place of each unit's `lengths` largest values, and return the shapes."""
    cells, longest = ratios.reshape(-1), int(lengths.max())
    where = np.argpartition(ratios, -longest - 1, axis=1)[:, -longest - 1 :]
    where = where + ratios.shape[1] * np.arange(len(ratios))[:, None]
    where = np.take_along_axis(where, np.argsort(-cells[where], axis=1), axis=1)
    tail = cells[where]
    cutoff = np.take_along_axis(tail, lengths[:, None], axis=1)
    k, scale = fit_pareto(np.maximum(tail - cutoff, 0), lengths, _sum_of_logs)

    log_survival = np.log(np.arange(longest + 1) + 0.5) - np.log(lengths)[:, None]
    quantiles = cutoff + (scale / k)[:, None] * np.expm1(-k[:, None] * log_survival)
    fitted = np.isfinite(k) & (lengths >= SHORTEST_TAIL)
    cells[where] = np.where((fitted & ~flat)[:, None] & (log_survival < 0), np.minimum(quantiles, 1), tail)
    return np.where(fitted, k, np.inf)


def fit_pareto(excess: Floats, lengths: Ints, sum_of_logs: Callable[[Floats, Floats], Floats]) -> tuple[Floats, Floats]:
    """Shape and scale of a generalised Pareto distribution (Zhang and Stephens 2009), the shape shrunk towards 0.5.

    Each row of `excess` holds `lengths` values in falling order and then zeros, which add nothing to the sums.
    `sum_of_logs(theta, excess)` gives the sum of `log(1 - theta * excess)` for each unit and each of its thetas.
    """
    count, grid_size = lengths[:, None], 30 + np.sqrt(lengths).astype(np.int64)[:, None]
    quartile = np.take_along_axis(excess, count - np.maximum((count + 2) // 4, 1), axis=1)
    steps = np.arange(grid_size.max()) + 0.5
    theta = 1 / excess[:, :1] + (1 - np.sqrt(grid_size / steps)) / (3 * quartile)

    shapes = sum_of_logs(theta, excess) / count
    profile = np.where(steps < grid_size, count * (np.log(-theta / shapes) - shapes - 1), -np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (weights * theta).sum(axis=1) / weights.sum(axis=1)

    k = sum_of_logs(best[:, None], excess)[:, 0] / lengths
    return (lengths * k + PRIOR_WEIGHT * PRIOR_K) / (lengths + PRIOR_WEIGHT), -k / best


def _sum_of_logs(theta: Floats, excess: Floats) -> Floats:
    padded = np.pad(excess, ((0, 0), (0, -excess.shape[1] % FACTORS_IN_A_LOG)))
    lines = np.stack([np.ones_like(theta), -theta], axis=2)
    points = np.stack([np.ones_like(padded), padded], axis=1)
    factors = (lines @ part for part in np.split(points, FACTORS_IN_A_LOG, axis=2))
    product = reduce(imul, factors)
    return np.log(product, out=product).sum(axis=2)
