"""R-hat, effective sample sizes and Monte Carlo errors (Vehtari et al. 2021), for many quantities at once.

`x` is quantities by draws, chain by chain. A quantity that never changes, or is not finite, gives NaN.
"""

from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bayeswf.core.arrays import Bools, Floats, blocks

MAD_TO_SD = 1.482602218505602  # 1 over the upper quartile of the standard normal
FEW_LAGS = 20  # summed directly; only a quantity still correlated beyond them pays for an FFT


def _split(x: Floats, chains: int) -> Floats:
    """Quantities by half-chains by draws; the middle draw of an odd chain is left out."""
    x = x.reshape(len(x), chains, -1)
    half = x.shape[2] // 2
    return np.concatenate([x[:, :, :half], x[:, :, x.shape[2] - half :]], axis=1)


@lru_cache(maxsize=8)
def _scores(size: int) -> Floats:
    """The normal score of each whole and half rank, from 1 to `size`, with the offsets of Blom (1958)."""
    ranks = np.arange(2, 2 * size + 1) / 2
    return np.fromiter(map(NormalDist().inv_cdf, ((ranks - 0.375) / (size + 0.25)).tolist()), float)


def _rank_normalise(split: Floats) -> Floats:
    """Each draw replaced by the normal score of its rank among all draws of its quantity."""
    flat = split.reshape(len(split), -1)
    size, order = flat.shape[1], np.argsort(flat, axis=1)
    order += np.arange(0, flat.size, size)[:, None]
    ordered = flat.ravel()[order]
    tied = ordered[:, 1:] == ordered[:, :-1]
    sorted_scores = np.tile(_scores(size)[::2], len(flat))
    if tied.any():  # a run of equal values takes the score of its mean rank
        edges = np.flatnonzero(np.diff(np.pad(tied, ((0, 0), (0, 1))).ravel(), prepend=False))
        first, last = edges[::2], edges[1::2]
        lengths = last - first + 1
        cells = np.arange(lengths.sum()) + np.repeat(last + 1 - lengths.cumsum(), lengths)
        sorted_scores[cells] = np.repeat(_scores(size)[first % size + last % size], lengths)
    scores = np.empty(flat.size)
    scores[order.ravel()] = sorted_scores
    return scores.reshape(split.shape)


def _rhat(split: Floats) -> Floats:
    length = split.shape[2]
    between, within = split.mean(axis=2).var(axis=1, ddof=1), split.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (length - 1) / length)


def _ess(split: Floats) -> Floats:
    """Geyer's initial monotone sequence over the chains' combined autocorrelation.

    For most of NUTS's quantities that sequence ends within a few lags, which cost far less than all of them.
    """
    length = split.shape[2]
    if length < 4:
        return np.full(len(split), np.nan)
    means = split.mean(axis=2, keepdims=True)
    centred = split - means
    lags = range(min(FEW_LAGS, length))
    sums = np.column_stack([np.vecdot(centred[:, :, lag:], centred[:, :, : length - lag]).mean(axis=1) for lag in lags])
    ess, ended = _geyer(sums / length, means, length)
    if not ended.all():
        padded = 1 << (2 * length - 1).bit_length()
        spectrum = np.fft.rfft(centred[~ended], padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        ess[~ended] = _geyer(np.fft.irfft(power, padded)[:, :length] / length, means[~ended], length)[0]
    return ess


def _geyer(covariance: Floats, means: Floats, length: int) -> tuple[Floats, Bools]:
    """From the autocovariances, quantities by lags: the ESS, and whether the sequence ended within those lags."""
    count, chains, _ = means.shape
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1
    lags = rho.shape[1]
    evens = rho[:, 0 : lags - 2 : 2]
    pairs = evens + rho[:, 1 : lags - 1 : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    ended = ~kept[:, -1]
    kept[:, -1] = False
    following = evens[np.arange(count), kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(following, 0)
    size = chains * length
    return np.where(variance[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), np.nan), ended


def _usable(x: Floats, values: Floats) -> Floats:
    """The values, but NaN for a quantity that is constant or not finite."""
    return np.where(np.isfinite(x).all(axis=1) & (x.max(axis=1) > x.min(axis=1)), values, np.nan)


@np.errstate(all="ignore")
def ess_mean(x: Floats, chains: int) -> Floats:
    """For each quantity, how many independent draws would give its mean as precisely. It may exceed their number."""
    return _usable(x, _ess(_split(x, chains)))


@np.errstate(all="ignore")
def ess_bulk(x: Floats, chains: int) -> Floats:
    """The same for the normal scores of the ranks, which exist even where the mean does not."""
    return _usable(x, _ess(_rank_normalise(_split(x, chains))))


def rhat(x: Floats, chains: int) -> Floats:
    """For each quantity, the larger of the rank-normalised and the folded split R-hat: 1 if the chains agree."""
    return convergence(x, chains)["rhat"]


@np.errstate(all="ignore")
def _convergence(x: Floats, ordered: Floats, chains: int) -> dict[str, Floats]:
    q5, median, q95 = (_quantile(ordered, p) for p in (0.05, 0.5, 0.95))
    split = _split(x, chains)
    scores = _rank_normalise(split)
    folded = _rhat(_rank_normalise(np.abs(split - median[:, None, None])))
    tails = [_ess((split <= edge[:, None, None]).astype(float)) for edge in (q5, q95)]
    return {
        "rhat": _usable(x, np.fmax(_rhat(scores), folded)),
        "ess_bulk": _usable(x, _ess(scores)),
        "ess_tail": _usable(x, np.fmin(*tails)),
    }


@np.errstate(all="ignore")
def _summarise(x: Floats, ordered: Floats, chains: int) -> dict[str, Floats]:
    q5, median, q95 = (_quantile(ordered, p) for p in (0.05, 0.5, 0.95))
    sd = x.std(axis=1, ddof=min(1, x.shape[1] - 1))
    return {
        "mean": x.mean(axis=1),
        "sd": sd,
        "median": median,
        "mad": MAD_TO_SD * _quantile(np.sort(np.abs(x - median[:, None]), axis=1), 0.5),
        "q5": q5,
        "q95": q95,
        "mcse": np.where(ordered[:, 0] == ordered[:, -1], 0, sd / np.sqrt(_ess(_split(x, chains)))),
        **_convergence(x, ordered, chains),
    }


def _quantile(ordered: Floats, p: float) -> Floats:
    """NumPy's linear quantile of each row, from rows that are already sorted."""
    whole, share = divmod(p * (ordered.shape[1] - 1), 1)
    below, above = ordered[:, int(whole)], ordered[:, min(int(whole) + 1, ordered.shape[1] - 1)]
    return np.where(np.isnan(ordered[:, -1]), np.nan, np.where(below == above, below, below + share * (above - below)))


def _in_blocks(measure: Callable[..., dict[str, Floats]], x: Floats, chains: int) -> dict[str, Floats]:
    parts = [measure(x[block], np.sort(x[block], axis=1), chains) for block in blocks(len(x), 4 * x.shape[1])]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def convergence(x: Floats, chains: int) -> dict[str, Floats]:
    """`rhat`, `ess_bulk` and `ess_tail`, each with a value for every quantity."""
    return _in_blocks(_convergence, x, chains)


def summarise(x: Floats, chains: int) -> dict[str, Floats]:
    """The fields of `results.Summary`, each with a value for every quantity."""
    return _in_blocks(_summarise, x, chains)


def ebfmi(energy: Floats, chains: int) -> Floats:
    """Each chain's estimated fraction of missing information (Betancourt 2016); under 0.3 is poor."""
    by_chain = energy.reshape(chains, -1)
    with np.errstate(all="ignore"):
        return (np.diff(by_chain, axis=1) ** 2).mean(axis=1) / by_chain.var(axis=1, ddof=1)
