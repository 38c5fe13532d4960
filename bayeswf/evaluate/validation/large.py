"""PSIS-LOO of a large matrix, in a third of the time that `elpd.leave_out` takes and with the same scores and k.

Every unit's tail is fitted, but from its sorted values alone. Finding which draws they are, and putting the smoothed
weights back among the others, is the larger part of the work. It changes only the Monte Carlo error, and is spent only
on the units where it can.
"""

import math

import numpy as np

from bayeswf.compiler import sweep
from bayeswf.compiler.graph import Depends, apply, exp, leaf, log, where
from bayeswf.compiler.log_sums import GROUP, sum_of_logs
from bayeswf.core.arrays import Floats, Ints, members
from bayeswf.stats import elpd, psis

# The raw ratios tell a score's Monte Carlo error if smoothing moves the normalised weights by less than this distance,
# or by less than this share of their distance from even weights. That distance is about the error itself.
SLIGHT, SLIGHT_SHARE = 0.003, 0.1
WIDEST_SPREAD = 1e50  # of a unit's likelihoods; within it, their squares neither overflow nor vanish

_CELLS = leaf("cells", depends=sweep.CELL)
_RANK = leaf("rank", depends=Depends.UNKNOWN)
_FIRST, _LENGTH, _CUTOFF, _LARGEST, _K, _SCALE = (leaf("unit", at, Depends.ROW) for at in range(6))

_LIKELIHOOD = exp(_CELLS - _FIRST)
_RATIO = 1 / _LIKELIHOOD
_LOG_SURVIVAL = log(_RANK + 0.5) - log(_LENGTH)
_QUANTILE = _CUTOFF + _SCALE / _K * apply("expm1", -_K * _LOG_SURVIVAL)
_SMOOTHED = where(_RANK < _LENGTH, apply("min", _QUANTILE, _LARGEST), _CELLS)


def leave_out(log_lik: Floats, chains: int, whole: int) -> elpd.Estimates:
    """From a block of log-likelihoods, units by draws, in a job of `whole` cells. No weights come back."""
    if sweep.repays(whole, *log_lik.shape):
        return _compiled(log_lik, chains)
    return elpd.leave_out(log_lik, chains)[0]


@np.errstate(all="ignore")
def _compiled(log_lik: Floats, chains: int) -> elpd.Estimates:
    units, draws = log_lik.shape
    first = log_lik[:, :1]
    likelihoods, ratios = sweep.on_arrays([_LIKELIHOOD, _RATIO], {_CELLS: log_lik, _FIRST: first}, units, draws)
    mean_likelihood, r_eff = likelihoods @ np.full(draws, 1 / draws), elpd.relative_efficiency(likelihoods, chains)
    del likelihoods
    batches, squares, least = elpd.batch_sums(ratios), np.vecdot(ratios, ratios), ratios.min(axis=1)
    total = batches.sum(axis=1)
    influence = elpd.batch_sums(np.full((1, draws), 1 / draws)) - batches / total[:, None]

    lengths = psis.tail_lengths(draws, r_eff)
    tail = _largest(ratios, int(lengths.max()) + 1)
    del ratios
    k, smoothed = _smooth(tail, lengths)
    is_flat = least > psis.FLAT * tail[:, 0]
    smoothed[is_flat] = tail[is_flat]
    k = np.where(is_flat, np.fmin(k, 0), k)

    moves = smoothed - tail
    moved = np.vecdot(moves, moves)
    total += moves.sum(axis=1)
    squares += moved + 2 * np.vecdot(moves, tail)
    weighted = draws + (moves / tail).sum(axis=1)  # a likelihood times its raw ratio is 1
    estimates = elpd.Estimates(
        elpd=first[:, 0] + np.log(weighted / total),
        lpd=first[:, 0] + np.log(mean_likelihood),
        k=k,
        ess=r_eff * total**2 / squares,
        influence=influence.astype(np.float32),
    )
    allowed = np.maximum(SLIGHT, SLIGHT_SHARE * np.sqrt(np.abs(squares / total**2 - 1 / draws)))
    is_slight = np.sqrt(moved) < allowed * total
    is_sound = is_slight & (k <= psis.threshold(draws)) & (tail[:, 0] < WIDEST_SPREAD * least)
    hard = np.flatnonzero(~is_sound)
    return estimates.put(hard, [elpd.leave_out(log_lik[hard], chains)[0]]) if len(hard) else estimates


def _largest(ratios: Floats, count: int) -> Floats:
    """So many of each unit's values, in falling order. It shuffles `ratios`."""
    ratios.partition(-count, axis=1)
    return np.ascontiguousarray(np.sort(ratios[:, -count:], axis=1)[:, ::-1])


def _smooth(tail: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Each unit's k, and its tail with the fitted quantiles in place of the first `lengths` values.

    An autocorrelated unit has a tail up to four times as long, for which the others do not pay.
    """
    k, smoothed = np.empty(len(tail)), tail.copy()
    for units in members(lengths // GROUP):
        width = lengths[units].max() + 1
        k[units], smoothed[units, :width] = _smooth_alike(tail[units, :width], lengths[units])
    return k, smoothed


def _smooth_alike(tail: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    cutoff = np.take_along_axis(tail, lengths[:, None], axis=1)
    k, scale = psis.fit_pareto(np.maximum(tail - cutoff, 0), lengths, sum_of_logs)
    arrays = {_CELLS: tail, _RANK: np.arange(tail.shape[1], dtype=float)[None], _LENGTH: lengths[:, None].astype(float)}
    arrays |= {_CUTOFF: cutoff, _LARGEST: tail[:, :1], _K: k[:, None], _SCALE: scale[:, None]}
    return np.where(np.isfinite(k), k, math.inf), sweep.on_arrays([_SMOOTHED], arrays, *tail.shape)[0]
